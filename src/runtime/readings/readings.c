/* All readings take turns, and the holder of a turn never takes runtime_lock(). The thread that reads at
 * intervals gives up its turn as soon as another wants it. */
#include "runtime/readings/readings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "runtime/cuda/context.h"
#include "runtime/graphs/capture.h"
#include "runtime/readings/post.h"
#include "runtime/session.h"
#include "runtime/table.h"

enum { INTERVAL_MS = 1000, SOON_MS = 20, BRIEF_PATIENCE_MS = 250, LAST_PATIENCE_MS = 5000 };

static struct readings {
	atomic_bool is_over;
	atomic_uint rivals; /* that wait for their turn */
	struct sum_key key;
} state;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void forget_parent(void)
{
	state = (struct readings){.is_over = false};
	turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

CALL_IN_FORKED_CHILD(forget_parent)

static void take_turn(void)
{
	state.rivals++;
	(void)pthread_mutex_lock(&turn);
	state.rivals--;
}

static void end_turn(void)
{
	(void)pthread_mutex_unlock(&turn);
}

static struct residence **residences_of(struct post *post)
{
	for (struct residence *new = atomic_exchange(&post->arrivals, NULL), *next; new; new = next) {
		next = new->next;
		new->next = post->residences;
		post->residences = new;
	}
	return &post->residences;
}

/* Here and below, a NULL image stands for all. */
static struct residence *next_of(struct residence *residence, const struct image *image)
{
	while (residence && image && residence->image != image)
		residence = residence->next;
	return residence;
}

/* Gives DRIVER_NOT_READY if patience ran out. */
static CUresult read_back(struct post *post, const struct image *image, const struct patience *patience)
{
	struct residence *first = next_of(*residences_of(post), image);
	struct context_visit visit;
	CUresult result = DRIVER_OK;
	read_jobs jobs = {0};

	if (!first || post->pauses || post->state != POST_OPEN)
		return result;
	visit = context_enter(post->context);
	for (enum reading_step step = 0; result == DRIVER_OK && step < STEP_COUNT; step++) {
		jobs.count = 0;
		for (struct residence *each = first; each; each = next_of(each->next, image))
			residence_ask(each, step, &jobs);
		result = reader_run(&post->reader, &state.key, jobs.items, jobs.count, patience);
		const struct read_job *done = jobs.items;

		for (struct residence *each = first; result == DRIVER_OK && each;
		     each = next_of(each->next, image))
			done = residence_take(each, step, &state.key, done);
	}
	context_leave(&visit);
	free(jobs.items);
	session_memory()->code.readings += result == DRIVER_OK && jobs.count;
	if (result != DRIVER_OK && result != DRIVER_NOT_READY) {
		post->state = POST_BROKEN;
		post_miss("run the kernel that reads code", result);
	}
	return result;
}

/* A ring of the bell is followed by a short wait, so that images that arrive together are read together. */
static void *read_at_intervals(void *unused)
{
	struct doorbell *bell = &session_memory()->code.bell;
	const struct patience patience = {INT64_MAX, &state.rivals};

	(void)pthread_setname_np(pthread_self(), "warpguard-read");
	for (uint32_t rung = 0; !session_is_over();) {
		doorbell_wait(bell, rung, INTERVAL_MS * INT64_C(1000));
		if (bell->rung != rung)
			doorbell_wait(&(struct doorbell){0}, 0, SOON_MS * INT64_C(1000));
		rung = bell->rung;
		for (struct post *post = posts_first(); post; post = post->next) {
			(void)pthread_mutex_lock(&turn);
			if (!state.is_over && read_back(post, NULL, &patience) == DRIVER_NOT_READY)
				readings_hasten();
			end_turn();
		}
	}
	return unused;
}

void readings_hasten(void)
{
	int cause = errno;

	doorbell_ring(&session_memory()->code.bell);
	errno = cause;
}

void readings_begin(void)
{
	runtime_lock();
	if (!state.key.along) {
		if (getrandom(&state.key, sizeof(state.key), 0) != sizeof(state.key))
			session_fail("cannot draw a key: %s", strerror(errno));
		state.key.along &= SUM_PRIME;
		state.key.across &= SUM_PRIME;
		session_start_thread(read_at_intervals);
	}
	runtime_unlock();
}

static bool holds(struct post *post, const struct image *image)
{
	bool found;

	take_turn();
	found = !post->pauses && next_of(*residences_of(post), image);
	end_turn();
	return found;
}

static void drop_residences(struct post *post, const struct image *image)
{
	for (struct residence **link = residences_of(post), *each; (each = *link);) {
		if (image && each->image != image) {
			link = &each->next;
			continue;
		}
		*link = each->next;
		residence_free(each);
	}
}

/* It leaves out what other threads have launched since the residences were last gathered. */
static bool has_unread(const struct post *post, const struct image *image)
{
	for (struct residence *each = next_of(post->residences, image); each;
	     each = next_of(each->next, image))
		if (!each->was_read)
			return true;
	return false;
}

/* Code that has been read before has only missed the last moments, as that of a killed process does. A broken
 * reader has been told of. The caller has the turn. */
static void miss_last(const struct post *post, const struct image *image, const char *cause)
{
	if (post->state == POST_BROKEN)
		return;
	if (has_unread(post, image))
		session_tell(REQUEST_GAP, NOT_READ "%s", cause);
	else
		session_tell(REQUEST_CODE_MISSED, "%s", cause);
}

/* Even an idle context takes a moment to say so. Another thread may be loading the reader. */
static void open_and_take_turn(struct post *post, int64_t deadline)
{
	post_open(post, false, milliseconds_now() + BRIEF_PATIENCE_MS);
	while (post->state == POST_OPENING && context_pause_before(deadline))
		continue;
	take_turn();
}

/* An image that is about to go is dropped in the same turn, so that no later batch is aimed at it. */
static void read_last(struct post *post, const struct image *image, bool is_settled, int64_t deadline)
{
	open_and_take_turn(post, deadline);
	if (read_back(post, image, &(struct patience){deadline, NULL}) != DRIVER_OK || !is_settled ||
	    has_unread(post, image))
		miss_last(post, image, "the GPU was too busy for a last reading");
	if (image)
		drop_residences(post, image);
	end_turn();
}

/* For a call that may end the context against the odds. */
static void read_once(struct post *post, int64_t deadline)
{
	open_and_take_turn(post, deadline);
	if (has_unread(post, NULL))
		(void)read_back(post, NULL, &(struct patience){deadline, NULL});
	end_turn();
}

/* A driver that cannot poll waits with no deadline, as its unload is about to. */
static bool await_work(CUcontext context)
{
	struct context_visit visit = context_enter(context);
	CUresult result = context_can_poll()
	                          ? context_poll_gently(context, milliseconds_now() + LAST_PATIENCE_MS)
	                  : capture_is_active() ? DRIVER_NOT_PERMITTED
	                                        : DRIVER(cuCtxSynchronize)();

	context_leave(&visit);
	return result == DRIVER_OK || context_is_lost(result);
}

void readings_before_unload(const struct image *image, bool is_busy)
{
	for (struct post *post = posts_first(); post; post = post->next) {
		if (!holds(post, image))
			continue;
		bool is_settled = !is_busy || await_work(post->context);

		read_last(post, image, is_settled, milliseconds_now() + LAST_PATIENCE_MS);
	}
}

void readings_forget_image(const struct image *image)
{
	if (!image || !image->has_places)
		return;
	take_turn();
	for (struct post *post = posts_first(); post; post = post->next)
		drop_residences(post, image);
	end_turn();
	posts_forget_load(image->load);
}

void readings_before_end(CUcontext context, bool likely)
{
	struct post *post = context ? post_find(context) : NULL;

	if (!post)
		return;
	if (holds(post, NULL)) {
		if (likely)
			read_last(post, NULL, true, milliseconds_now() + LAST_PATIENCE_MS);
		else
			read_once(post, milliseconds_now() + BRIEF_PATIENCE_MS);
	}
	take_turn();
	post->pauses++;
	post->was_read = likely;
	end_turn();
}

void readings_after_end(CUcontext context, bool has_ended)
{
	struct post *post = context ? post_find(context) : NULL;

	if (has_ended)
		table_sweep(TABLE_POSTS, NULL, NULL);
	if (!post)
		return;
	take_turn();
	post->pauses -= post->pauses != 0;
	if (has_ended) {
		if (*residences_of(post) && !post->was_read)
			miss_last(post, NULL, "a context ended with no warning, and so had no last reading");
		drop_residences(post, NULL);
		post_forget_loads(post);
		post->pauses = 0;
		post->context = NULL;
	}
	end_turn();
}

void readings_before_exit(int64_t deadline, bool is_last)
{
	if (is_last)
		state.is_over = true;
	for (struct post *post = posts_first(); post; post = post->next)
		if (holds(post, NULL))
			read_last(post, NULL, true, deadline);
}

#include "base/crew.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

enum { LONGEST_VIGIL_US = 3000 };

struct crew {
	pthread_mutex_t lock; /* only for sleeping and waking */
	pthread_cond_t posted;
	pthread_cond_t finished;
	pthread_t helpers[CREW_MOST_THREADS];
	unsigned wanted;
	unsigned started;
	atomic_uint openings; /* helpers that may still join the loop at hand */
	atomic_uint working;
	atomic_bool stopping;

	size_t turns;
	atomic_size_t next;
	void (*work)(void *context, size_t turn);
	void *context;
};

struct crew *crew_new(unsigned threads)
{
	struct crew *crew = calloc(1, sizeof(*crew));
	cpu_set_t cores;

	if (!crew)
		return NULL;
	if (!threads)
		threads = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (unsigned)CPU_COUNT(&cores) : 1;
	crew->wanted = (threads < CREW_MOST_THREADS ? threads : CREW_MOST_THREADS) - 1;
	(void)pthread_mutex_init(&crew->lock, NULL);
	(void)pthread_cond_init(&crew->posted, NULL);
	(void)pthread_cond_init(&crew->finished, NULL);
	return crew;
}

static void announce(struct crew *crew, pthread_cond_t *condition)
{
	(void)pthread_mutex_lock(&crew->lock);
	(void)pthread_cond_broadcast(condition);
	(void)pthread_mutex_unlock(&crew->lock);
}

void crew_free(struct crew *crew)
{
	if (!crew)
		return;
	crew->stopping = true;
	announce(crew, &crew->posted);
	for (unsigned i = 0; i < crew->started; i++)
		(void)pthread_join(crew->helpers[i], NULL);
	free(crew);
}

unsigned crew_size(const struct crew *crew)
{
	return crew ? crew->wanted + 1 : 1;
}

unsigned crew_member(const struct crew *crew)
{
	unsigned member = crew ? crew->started : 0;

	while (member && !pthread_equal(crew->helpers[member - 1], pthread_self()))
		member--;
	return member;
}

/* Gives the microseconds that they took. */
static int64_t take_turns(struct crew *crew)
{
	int64_t start = microseconds_now();

	for (size_t turn; (turn = atomic_fetch_add(&crew->next, 1)) < crew->turns;)
		crew->work(crew->context, turn);
	return microseconds_now() - start;
}

static bool is_posted(const struct crew *crew)
{
	return crew->openings || crew->stopping;
}

static bool is_finished(const struct crew *crew)
{
	return !crew->working;
}

/* A thread that sleeps between loops is often woken on a core that is busy, while others idle. So it first
 * stays awake, for up to twice as long as it has just worked. */
static void await(struct crew *crew, bool (*holds)(const struct crew *), pthread_cond_t *condition,
                  int64_t worked)
{
	int64_t end = microseconds_now() + MIN(2 * worked, LONGEST_VIGIL_US);

	while (!holds(crew) && microseconds_now() < end)
		(void)sched_yield();
	if (holds(crew))
		return;
	(void)pthread_mutex_lock(&crew->lock);
	while (!holds(crew))
		(void)pthread_cond_wait(condition, &crew->lock);
	(void)pthread_mutex_unlock(&crew->lock);
}

/* A helper counts as working before it takes an opening, so the caller cannot miss it. */
static void *help(void *argument)
{
	struct crew *crew = argument;

	for (int64_t worked = 0; !crew->stopping; await(crew, is_posted, &crew->posted, worked)) {
		crew->working++;
		unsigned openings = crew->openings;

		while (openings && !atomic_compare_exchange_weak(&crew->openings, &openings, openings - 1))
			continue;
		worked = worked / 2 + (openings ? take_turns(crew) : 0);
		if (--crew->working == 0)
			announce(crew, &crew->finished);
	}
	return NULL;
}

/* If a thread cannot be started, those that there are do its share. */
static void start_helpers(struct crew *crew, size_t count)
{
	sigset_t all;
	sigset_t before;

	if (crew->started >= count || crew->started >= crew->wanted)
		return;
	(void)sigfillset(&all);
	(void)pthread_sigmask(SIG_SETMASK, &all, &before);
	while (crew->started < count && crew->started < crew->wanted) {
		if (pthread_create(&crew->helpers[crew->started], NULL, help, crew) == 0)
			crew->started++;
		else
			crew->wanted = crew->started;
	}
	(void)pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void crew_run(struct crew *crew, size_t turns, void (*work)(void *context, size_t turn), void *context)
{
	if (!crew || turns < 2) {
		for (size_t turn = 0; turn < turns; turn++)
			work(context, turn);
		return;
	}
	start_helpers(crew, turns - 1);
	crew->turns = turns;
	crew->next = 0;
	crew->work = work;
	crew->context = context;
	crew->openings = turns - 1 < crew->started ? (unsigned)turns - 1 : crew->started;
	announce(crew, &crew->posted);
	int64_t worked = take_turns(crew);

	crew->openings = 0;
	await(crew, is_finished, &crew->finished, worked);
}

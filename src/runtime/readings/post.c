/* A launch only pushes a new residence on its post's arrivals, so it never waits for a reading.
 *
 * Loading the reader waits for every running kernel, and a kernel may spin until a later launch. So the
 * reader is loaded only at a moment when nothing runs: see runtime/cuda/stack_limit.c. */
#include "runtime/readings/post.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/driver.h"
#include "runtime/readings/readings.h"
#include "runtime/session.h"
#include "runtime/table.h"
#include "runtime/way/filter.h"

enum { IDLE_PATIENCE_MS = 2, RETRY_MS = 100, NO_SUCH_CALL = 1000 };

static _Atomic(struct post *) posts;
static atomic_bool is_needed;

static void forget_parent(void)
{
	posts = NULL;
	is_needed = false;
}

CALL_IN_FORKED_CHILD(forget_parent)

struct post *posts_first(void)
{
	return posts;
}

/* The program hears of a lost context itself, and the verifier of its crash. */
void post_miss(const char *what, CUresult result)
{
	if (!context_is_lost(result))
		session_tell(REQUEST_GAP, NOT_READ "the driver cannot %s (CUDA error %u)", what, result);
}

void readings_expect(void)
{
	is_needed = true;
}

struct post *post_find(CUcontext context)
{
	struct post *post = posts;

	while (post && post->context != context)
		post = post->next;
	return post;
}

/* The caller holds runtime_lock(). */
static struct post *add_post(CUcontext context)
{
	struct post *post = post_find(NULL);

	if (!post) {
		post = session_must_have(calloc(1, sizeof(*post)));
		post->next = posts;
		post->number = post->next ? post->next->number + 1 : 0;
		posts = post;
	}
	post->state = POST_CLOSED;
	post->retry_at = 0;
	post->context = context;
	return post;
}

/* A green context shares the post of the context that holds its code. */
static struct post *post_of(CUcontext context)
{
	struct post *post = table_find_pointer(TABLE_POSTS, context);
	CUcontext owner;

	if (post)
		return post;
	runtime_lock();
	owner = context_owner(context);
	post = post_find(owner);
	post = post ? post : add_post(owner);
	table_put(TABLE_POSTS, context, (uintptr_t)post);
	runtime_unlock();
	return post;
}

/* The driver's compiler makes system calls that we cannot all foresee, and a filter may kill the process for
 * one. So the filters must allow what they do not name, and must not name a call for files, memory or
 * threads. */
static bool may_compile(void)
{
	/* clang-format off */
	static const long calls[] = {
		NO_SUCH_CALL, SYS_openat, SYS_close, SYS_read, SYS_write, SYS_lseek, SYS_fstat, SYS_newfstatat,
		SYS_fcntl, SYS_flock, SYS_ftruncate, SYS_getdents64, SYS_mkdirat, SYS_unlinkat, SYS_fchmodat,
		SYS_munmap, SYS_madvise, SYS_brk, SYS_ioctl, SYS_futex, SYS_clone, SYS_prctl,
#ifdef SYS_open
		SYS_open, SYS_stat, SYS_mkdir, SYS_unlink, SYS_rename, SYS_chmod,
#endif
	};
	/* clang-format on */

	for (size_t i = 0; i < COUNT_OF(calls); i++)
		if (!filter_allows_any(calls[i]))
			return false;
	return filter_allows(NULL, SYS_mmap,
	                     (const long[6]){0, FILTER_ANY, PROT_READ | PROT_EXEC, MAP_PRIVATE});
}

static bool load_reader(struct post *post)
{
	CUresult result;

	if (!may_compile()) {
		session_tell(REQUEST_GAP, NOT_READ "the process's filter of system calls may not allow the "
		                                   "driver to compile our reader");
		return false;
	}
	result = reader_open(&post->reader);
	if (result != DRIVER_OK) {
		post_miss("load the kernel that reads code", result);
		return false;
	}
	readings_begin();
	return true;
}

void post_open(struct post *post, bool has_waited, int64_t deadline)
{
	enum post_state closed = POST_CLOSED;
	struct context_visit visit;

	if (post->state != POST_CLOSED)
		return;
	visit = context_enter(post->context);
	if ((has_waited || context_poll_gently(post->context, deadline) == DRIVER_OK) &&
	    atomic_compare_exchange_strong(&post->state, &closed, POST_OPENING))
		post->state = load_reader(post) ? POST_OPEN : POST_BROKEN;
	context_leave(&visit);
}

void readings_catch_up(CUcontext context, bool has_waited)
{
	if (context && is_needed)
		post_open(post_of(context), has_waited, milliseconds_now() + IDLE_PATIENCE_MS);
}

/* Asking a library for its variable puts it into the context, as the launch is about to. */
static void arrive(struct post *post, const struct image *image)
{
	struct residence *new = session_must_have(calloc(1, sizeof(*new)));
	struct context_visit visit = context_enter(post->context);
	CUresult result =
		image->is_library
			? DRIVER(cuLibraryGetGlobal)(&new->table, NULL, image->handle, CODE_PLACES_NAME)
			: DRIVER(cuModuleGetGlobal_v2)(&new->table, NULL, image->handle, CODE_PLACES_NAME);

	context_leave(&visit);
	if (result != DRIVER_OK) {
		post_miss("find an image's table of places", result);
		new->table = 0;
	}
	new->image = image;
	new->next = post->arrivals;
	while (!atomic_compare_exchange_weak(&post->arrivals, &new->next, new))
		continue;
	readings_catch_up(post->context, !context_can_poll() && image_note_use(image->handle, post->context));
	readings_hasten();
}

static const void *residence_key(const struct post *post, uint32_t load)
{
	return (const void *)(uintptr_t)((uint64_t)post->number << 32 | load);
}

void readings_note_launch(uint32_t load, CUcontext context)
{
	struct post *post = context ? post_of(context) : NULL;
	const struct image *image = NULL;
	uint64_t unused;

	if (!post)
		return;
	if (!table_peek(TABLE_RESIDENCES, residence_key(post, load), &unused)) {
		runtime_lock();
		if (!table_get(TABLE_RESIDENCES, residence_key(post, load), &unused))
			image = image_of_load(load);
		if (image)
			table_put(TABLE_RESIDENCES, residence_key(post, load),
			          (uintptr_t)residence_key(post, load));
		runtime_unlock();
	}
	if (image) {
		arrive(post, image);
	} else if (post->state == POST_CLOSED && milliseconds_now() >= post->retry_at) {
		post->retry_at = milliseconds_now() + RETRY_MS;
		post_open(post, false, 0);
	}
}

static bool is_of_load(uint64_t key, void *load)
{
	return (uint32_t)key == *(const uint32_t *)load;
}

void posts_forget_load(uint32_t load)
{
	runtime_lock();
	table_sweep(TABLE_RESIDENCES, is_of_load, &load);
	runtime_unlock();
}

static bool is_of_post(uint64_t key, void *post)
{
	return key >> 32 == ((const struct post *)post)->number;
}

void post_forget_loads(const struct post *post)
{
	table_sweep(TABLE_RESIDENCES, is_of_post, (void *)post);
}

/* A launch only pushes a new residence on its post's arrivals, so it never waits for a reading.
 *
 * Loading the reader waits for every running kernel, and a kernel may spin until a later launch. So the
 * reader is loaded only at a moment when nothing runs: see runtime/cuda/stack_limit.c. */
#include "runtime/readings/post.h"

#include <stdlib.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/driver.h"
#include "runtime/readings/readings.h"
#include "runtime/session.h"
#include "runtime/table.h"
#include "runtime/way/filter.h"

enum { IDLE_PATIENCE_MS = 2, RETRY_MS = 100, SYSTEM_CALLS = 512 };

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

static bool is_needless(long call)
{
	/* clang-format off */
	static const long calls[] = {
		SYS_socket, SYS_socketpair, SYS_connect, SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_shutdown,
		SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg,
		SYS_execve, SYS_execveat, SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev,
		SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_unshare, SYS_setns, SYS_setuid, SYS_setgid,
		SYS_reboot, SYS_kexec_load, SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_swapon,
		SYS_swapoff, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_keyctl, SYS_add_key, SYS_request_key,
	};
	/* clang-format on */

	for (size_t i = 0; i < COUNT_OF(calls); i++)
		if (calls[i] == call)
			return true;
	return false;
}

/* The driver's compiler and a new thread make system calls that we cannot foresee, and a filter may kill the
 * process for one. So the filters must allow every call, with ordinary arguments and with all flags, but
 * those for the network, for other programs and for running the machine. */
static bool may_compile(void)
{
	for (long call = 0; call < SYSTEM_CALLS; call++)
		if (!is_needless(call) &&
		    !(filter_allows_any(call) &&
		      filter_allows(NULL, call, (const long[]){-1, -1, -1, -1, -1, -1})))
			return false;
	return true;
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

static void retry(struct post *post)
{
	if (post->state != POST_CLOSED || milliseconds_now() < post->retry_at)
		return;
	post->retry_at = milliseconds_now() + RETRY_MS;
	post_open(post, false, milliseconds_now() + IDLE_PATIENCE_MS);
}

void readings_after_wait(CUcontext context, bool is_for_all)
{
	struct post *post = context ? post_find(context) : NULL;

	if (post && is_for_all)
		post_open(post, false, milliseconds_now() + IDLE_PATIENCE_MS);
	else if (post)
		retry(post);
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
	if (image)
		arrive(post, image);
	else
		retry(post);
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

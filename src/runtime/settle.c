/* Each context counts the launches begun in it, and how many of them a synchronisation has seen finish. When
 * the two are equal everywhere, all is settled.
 *
 * A process may exit from a signal handler that interrupted the driver, so then a thread of ours asks the
 * driver, and the exiting one only waits for it. */
#include "runtime/settle.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/context.h"
#include "runtime/driver.h"
#include "runtime/session.h"

enum { EXIT_PATIENCE_MS = 5000, END_PATIENCE_MS = 30000, CALL_PATIENCE_MS = 250, PAUSE_NS = 100 * 1000 };

/* Reused once its context has ended in good order, and never freed. */
struct watch {
	struct watch *next;
	_Atomic(CUcontext) context;
	_Atomic uint64_t begun;
	_Atomic uint64_t submitted;
	_Atomic uint64_t finished;
	atomic_bool faulted;
};

static struct settling {
	_Atomic(struct watch *) watches;
	_Atomic pid_t owner;    /* 0 until something is launched */
	_Atomic uint64_t told;  /* the launches that had begun at the last LAUNCH_SETTLED */
	atomic_bool unwatched;  /* something ran in a context that we could not name */
	atomic_bool exiting;    /* our exit handler has run */
	atomic_bool gave_up;    /* waiting again would be no use */
	_Atomic uint64_t asked; /* of our thread */
	_Atomic uint64_t answered;
	sem_t wake;
} state;

/* Keeps a context from ending while we use it. */
static pthread_mutex_t ending = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void forget_parent(void)
{
	state = (struct settling){.owner = 0};
	ending = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void start(void)
{
	(void)pthread_atfork(NULL, NULL, forget_parent);
}

/* False once the deadline has passed. */
static bool pause_before(int64_t deadline)
{
	(void)nanosleep(&(struct timespec){0, PAUSE_NS}, NULL);
	return milliseconds_now() < deadline;
}

static void tell(enum launch_kind kind, uint64_t subject)
{
	(void)launch_ring_write(&session_recording()->launches,
	                        &(struct launch){.kind = kind, .subject = subject});
}

static bool is_busy(const struct watch *watch)
{
	return watch->finished != watch->begun;
}

/* A launch is counted before it claims a number, so none below `claimed` is missed. */
static void tell_if_settled(void)
{
	uint64_t claimed = session_recording()->launches.claimed;
	uint64_t total = 0;

	for (const struct watch *watch = state.watches; watch; watch = watch->next) {
		total += watch->finished;
		if (is_busy(watch))
			return;
	}
	if (!state.unwatched && state.told != total) {
		tell(LAUNCH_SETTLED, claimed);
		state.told = total;
	}
}

/* The launches that a synchronisation from now on covers. False if one has yet to reach the driver. */
static bool count_submitted(const struct watch *watch, uint64_t *count)
{
	*count = watch->submitted;
	return *count == watch->begun;
}

static void note_result(struct watch *watch, uint64_t count, CUresult result)
{
	uint64_t before = watch->finished;

	if (context_has_crashed(result) && !atomic_exchange(&watch->faulted, true))
		tell(LAUNCH_FAULTED, result);
	if (result != DRIVER_OK || watch->faulted)
		return;
	while (before < count && !atomic_compare_exchange_weak(&watch->finished, &before, count))
		continue;
	tell_if_settled();
}

/* Unlike cuCtxSynchronize(), this can be given up. Where the driver lacks it, we wait in that. */
static bool outlasts(CUcontext context, int64_t deadline)
{
	CUevent event;
	CUresult result;

	if (DRIVER(cuEventCreate)(&event, EVENT_DISABLE_TIMING) != DRIVER_OK)
		return false;
	result = DRIVER(cuCtxRecordEvent)(context, event);
	if (result == DRIVER_OK)
		do
			result = DRIVER(cuEventQuery)(event);
		while (result == DRIVER_NOT_READY && pause_before(deadline));
	(void)DRIVER(cuEventDestroy_v2)(event);
	return result == DRIVER_NOT_READY;
}

/* Needs `ending`. */
static void wait_for(struct watch *watch, int64_t deadline)
{
	int64_t call_deadline = milliseconds_now() + CALL_PATIENCE_MS;
	CUcontext context = watch->context;
	struct context_visit visit;
	uint64_t count;

	if (!context || !is_busy(watch) || watch->faulted)
		return;
	while (!count_submitted(watch, &count))
		if (!pause_before(call_deadline))
			return;
	visit = context_enter(context);
	if (context_of(NULL) == context && !outlasts(context, deadline))
		note_result(watch, count, DRIVER(cuCtxSynchronize)());
	context_leave(&visit);
}

static void *serve_exits(void *unused)
{
	(void)pthread_setname_np(pthread_self(), "warpguard-exit");
	for (;;) {
		uint64_t asked;
		int64_t deadline;

		if (sem_wait(&state.wake) != 0)
			continue;
		asked = state.asked;
		deadline = milliseconds_now() + EXIT_PATIENCE_MS;
		(void)pthread_mutex_lock(&ending);
		for (struct watch *watch = state.watches; watch; watch = watch->next)
			wait_for(watch, deadline);
		(void)pthread_mutex_unlock(&ending);
		tell_if_settled();
		if (milliseconds_now() >= deadline)
			state.gave_up = true;
		state.answered = asked;
	}
	return unused;
}

void settle_process(void)
{
	int cause = errno;
	int64_t deadline;
	uint64_t asked;

	if (!state.owner || state.owner != getpid() || state.gave_up)
		return;
	deadline = milliseconds_now() + EXIT_PATIENCE_MS + 2 * CALL_PATIENCE_MS;
	asked = ++state.asked;
	(void)sem_post(&state.wake);
	while (state.answered < asked && !state.gave_up)
		if (!pause_before(deadline))
			state.gave_up = true;
	errno = cause;
}

static void settle_at_exit(void)
{
	state.exiting = true;
	settle_process();
}

/* Exit handlers run in reverse, and by the first launch the driver and cudart have put in theirs. */
static void begin_watching(void)
{
	(void)sem_init(&state.wake, 0, 0);
	session_start_thread(serve_exits);
	if (atexit(settle_at_exit) != 0 || at_quick_exit(settle_at_exit) != 0)
		state.exiting = true;
	state.owner = getpid();
}

/* Needs runtime_lock(). */
static struct watch *add_watch(CUcontext context)
{
	struct watch *watch = state.watches;

	if (!state.owner)
		begin_watching();
	while (watch && (watch->context || is_busy(watch) || watch->faulted))
		watch = watch->next;
	if (!watch) {
		watch = session_must_have(calloc(1, sizeof(*watch)));
		watch->next = state.watches;
		state.watches = watch;
	}
	watch->context = context;
	return watch;
}

static struct watch *find_watch(CUcontext context)
{
	struct watch *watch = context ? state.watches : NULL;

	while (watch && watch->context != context)
		watch = watch->next;
	return watch;
}

struct watch *settle_before_launch(CUcontext context)
{
	struct watch *watch = find_watch(context);

	if (!watch && context) {
		runtime_lock();
		watch = find_watch(context);
		watch = watch ? watch : add_watch(context);
		runtime_unlock();
	}
	if (watch)
		watch->begun++;
	return watch;
}

void settle_after_launch(struct watch *watch, bool launched)
{
	if (watch)
		watch->submitted++;
	else if (launched)
		state.unwatched = true;
	/* From a later exit handler, or a destructor. */
	if (state.exiting)
		settle_process();
}

void settle_before_end(CUcontext context, bool likely)
{
	struct watch *watch;

	(void)pthread_mutex_lock(&ending);
	watch = find_watch(context);
	if (watch && likely && !state.gave_up)
		wait_for(watch, milliseconds_now() + END_PATIENCE_MS);
}

/* If it is still busy it stays so, and nothing is ever settled again. */
void settle_after_end(CUcontext ended)
{
	struct watch *watch = find_watch(ended);

	if (watch)
		watch->context = NULL;
	(void)pthread_mutex_unlock(&ending);
}

/* The program's own waiting costs us nothing, and lets a process pass that a signal ends later. */
static CUresult synchronize(CUcontext context, bool names_context)
{
	struct watch *watch = state.owner ? find_watch(context ? context : context_of(NULL)) : NULL;
	uint64_t count = 0;
	CUresult result;

	if (watch && !count_submitted(watch, &count))
		count = 0;
	result = names_context ? DRIVER(cuCtxSynchronize_v2)(context) : DRIVER(cuCtxSynchronize)();
	if (watch)
		note_result(watch, count, result);
	return result;
}

CUresult cuCtxSynchronize(void)
{
	return synchronize(NULL, false);
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
	return synchronize(context, true);
}

/* Each context that launches has a ward, which counts its launches stream by stream (watch.h). A wait that
 * succeeds marks as finished the launches that had reached the driver when it began. When no ward has an
 * unfinished launch, we record LAUNCH_SETTLED. A wait that tells of a crash records LAUNCH_FAULTED.
 *
 * Most waits are the program's own, which this file wraps. We add one only before a context or the process
 * ends. A process may exit from a signal handler that interrupted the driver, so a thread of ours makes that
 * wait, and the exiting thread only waits for ours. */
#include "runtime/cuda/settle.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/cuda/checkpoint.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/witness.h"
#include "runtime/graphs/capture.h"
#include "runtime/quiet.h"
#include "runtime/readings/readings.h"
#include "runtime/session.h"

enum { EXIT_PATIENCE_MS = 5000, END_PATIENCE_MS = 30000, CALL_PATIENCE_MS = 250 };

/* The launches of one context. A ward is reused once its context has ended in good order. It is never freed,
 * so the list is read with no lock. */
struct ward {
	struct ward *next;
	_Atomic(CUcontext) context;
	struct watches watches;
	atomic_bool faulted;
};

static struct settling {
	_Atomic(struct ward *) wards;
	uint32_t ward_count;
	_Atomic(struct watch *) tracing; /* of the last kernel that may write traces */
	_Atomic pid_t owner;             /* 0 until something is launched */
	_Atomic uint64_t told;           /* the records so far, if the last is a LAUNCH_SETTLED for all */
	atomic_bool unwatched;           /* something ran in a context that we could not name */
	atomic_bool exiting;             /* our exit handler has run */
	atomic_bool gave_up;             /* waiting again would be no use */
	_Atomic uint64_t asked;          /* how often the exit thread was asked to wait */
	_Atomic uint64_t answered;
	bool has_thread;
	sem_t wake;
} state;

/* This lock keeps a context from ending while we wait for it. It is taken before runtime_lock(). */
static pthread_mutex_t ending = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void forget_parent(void)
{
	state = (struct settling){.owner = 0};
	ending = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

CALL_IN_FORKED_CHILD(forget_parent)

static uint64_t tell(enum launch_kind kind, uint64_t subject)
{
	return witness_write(&(struct launch){.kind = kind, .subject = subject});
}

/* A launch is counted in its ward before its record claims a number, so no launch below `claimed` is
 * missed. */
static void tell_if_settled(void)
{
	struct recording_memory *memory = session_recording();
	uint64_t claimed = memory->launches.claimed;
	uint64_t overlaps = memory->marks.overlaps;

	for (const struct ward *ward = state.wards; ward; ward = ward->next)
		if (watches_are_busy(&ward->watches))
			return;
	if (state.unwatched)
		return;
	memory->marks.past_overlaps = overlaps;
	if (state.told != claimed && tell(LAUNCH_SETTLED, claimed) == claimed)
		state.told = claimed + 1;
}

static void note_result(struct ward *ward, const struct watch_counts *counts, CUresult result)
{
	if (context_has_crashed(result) && !atomic_exchange(&ward->faulted, true))
		(void)tell(LAUNCH_FAULTED, result);
	if (result != DRIVER_OK || ward->faulted)
		return;
	watches_finish(&ward->watches, counts);
	tell_if_settled();
}

/* Waits for the context's work. Where the driver cannot poll, we wait in cuCtxSynchronize(), with no
 * deadline. The caller holds `ending`. */
static void wait_for(struct ward *ward, int64_t deadline)
{
	int64_t call_deadline = milliseconds_now() + CALL_PATIENCE_MS;
	CUcontext context = ward->context;
	struct context_visit visit;
	struct watch_counts counts;

	if (!context || !watches_are_busy(&ward->watches) || ward->faulted)
		return;
	while (!watches_count(&ward->watches, ANY_STREAM, &counts))
		if (!context_pause_before(call_deadline))
			return;
	visit = context_enter(context);
	if (context_of(NULL) == context && context_poll(context, deadline) != DRIVER_NOT_READY)
		note_result(ward, &counts, DRIVER(cuCtxSynchronize)());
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
		for (struct ward *ward = state.wards; ward; ward = ward->next)
			wait_for(ward, deadline);
		readings_before_exit(deadline + CALL_PATIENCE_MS, state.exiting);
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

	if (!state.owner || state.owner != quiet_pid() || state.gave_up)
		return;
	deadline = milliseconds_now() + EXIT_PATIENCE_MS + 2 * CALL_PATIENCE_MS;
	asked = ++state.asked;
	(void)sem_post(&state.wake);
	while (state.answered < asked && !state.gave_up)
		if (!context_pause_before(deadline))
			state.gave_up = true;
	errno = cause;
}

void settle_prepare(void)
{
	runtime_lock();
	if (!state.has_thread) {
		(void)sem_init(&state.wake, 0, 0);
		session_start_thread(serve_exits);
	}
	state.has_thread = true;
	runtime_unlock();
}

static void settle_at_exit(void)
{
	state.exiting = true;
	settle_process();
}

/* Exit handlers run in reverse order. By the first launch the driver and cudart have registered theirs, so
 * ours runs while CUDA still works. */
static void begin_watching(void)
{
	settle_prepare();
	if (atexit(settle_at_exit) != 0 || at_quick_exit(settle_at_exit) != 0)
		state.exiting = true;
	state.owner = quiet_pid();
}

/* The caller holds runtime_lock(). */
static struct ward *add_ward(CUcontext context)
{
	struct ward *ward = state.wards;

	if (!state.owner)
		begin_watching();
	while (ward && (ward->context || watches_are_busy(&ward->watches) || ward->faulted))
		ward = ward->next;
	if (!ward) {
		ward = session_must_have(calloc(1, sizeof(*ward)));
		watches_number(&ward->watches, state.ward_count++);
		ward->next = state.wards;
		state.wards = ward;
	}
	watches_retire(&ward->watches, ANY_STREAM);
	ward->context = context;
	return ward;
}

static struct ward *find_ward(CUcontext context)
{
	struct ward *ward = context ? state.wards : NULL;

	while (ward && ward->context != context)
		ward = ward->next;
	return ward;
}

struct watch *settle_before_launch(CUcontext context, CUstream stream)
{
	struct ward *ward = find_ward(context);
	struct watch *watch;

	if (!ward && context) {
		runtime_lock();
		ward = find_ward(context);
		ward = ward ? ward : add_ward(context);
		runtime_unlock();
	}
	watch = ward ? watches_take(&ward->watches, stream) : NULL;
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
	else
		tell_if_settled();
	/* This launch comes from a later exit handler or from a destructor, so nothing else would wait for
	 * it. */
	if (state.exiting)
		settle_process();
}

void settle_note_traced(struct watch *watch)
{
	const struct watch *last;

	if (watch_stream(watch) && watch == state.tracing)
		return;
	last = atomic_exchange(&state.tracing, watch);
	if (!watch_stream(watch) || (last && last != watch && watch_is_busy(last)))
		session_recording()->marks.overlaps++;
}

size_t settle_count_contexts(CUcontext *one)
{
	size_t count = 0;

	for (const struct ward *ward = state.wards; ward; ward = ward->next) {
		CUcontext context = ward->context;

		count += context != NULL;
		*one = context ? context : *one;
	}
	return count;
}

void settle_before_end(CUcontext context, bool likely)
{
	struct ward *ward;

	(void)pthread_mutex_lock(&ending);
	ward = find_ward(context);
	if (ward && likely && !state.gave_up)
		wait_for(ward, milliseconds_now() + END_PATIENCE_MS);
}

/* A ward that is still busy stays so, and then nothing is ever settled again. */
void settle_after_end(CUcontext ended)
{
	struct ward *ward = find_ward(ended);

	if (ward)
		ward->context = NULL;
	(void)pthread_mutex_unlock(&ending);
}

/* After our exit handler, each launch is followed by a reading of its own. */
void settle_before_unload(const struct image *image)
{
	bool is_busy = false;

	if (!image || !image->has_places || state.exiting)
		return;
	(void)pthread_mutex_lock(&ending);
	for (const struct ward *ward = state.wards; ward; ward = ward->next)
		is_busy |= watches_are_busy(&ward->watches);
	readings_before_unload(image, is_busy);
	(void)pthread_mutex_unlock(&ending);
}

/* One of the program's own waits. Following these costs no extra call, and lets a process pass even if a
 * signal ends it later. */
struct wait {
	struct ward *ward;
	struct watch_counts counts;
	uint32_t stream;  /* its number; 0 for a whole context */
	uint64_t records; /* the count of launch records when the wait began */
};

static void begin_wait(struct wait *wait, CUcontext context, CUstream stream)
{
	wait->ward = NULL;
	wait->stream = 0;
	wait->records = 0;
	if (state.owner)
		wait->ward = find_ward(context ? context : context_of(stream == ANY_STREAM ? NULL : stream));
	if (!wait->ward)
		return;
	(void)watches_count(&wait->ward->watches, stream, &wait->counts);
	wait->records = session_recording()->launches.claimed;
	wait->stream = watches_stream(&wait->ward->watches, stream);
}

/* Most lower errors, such as a bad handle, say nothing of the context's kernels. */
static CUresult end_wait(const struct wait *wait, CUresult result)
{
	if (wait->ward &&
	    (result == DRIVER_OK || result >= DRIVER_ILLEGAL_ADDRESS || context_is_stuck(result)))
		note_result(wait->ward, &wait->counts, result);
	if (result == DRIVER_OK)
		checkpoint_after_wait(wait->stream, wait->records);
	if (result == DRIVER_OK && wait->ward)
		readings_after_wait(wait->ward->context, !wait->stream);
	return result;
}

CUresult cuCtxSynchronize(void)
{
	struct wait wait;

	begin_wait(&wait, NULL, ANY_STREAM);
	return end_wait(&wait, DRIVER(cuCtxSynchronize)());
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
	struct wait wait;

	begin_wait(&wait, context, ANY_STREAM);
	return end_wait(&wait, DRIVER(cuCtxSynchronize_v2)(context));
}

CUresult cuStreamSynchronize(CUstream stream)
{
	struct wait wait;

	begin_wait(&wait, NULL, stream);
	return end_wait(&wait, DRIVER(cuStreamSynchronize)(stream));
}

CUresult cuStreamSynchronize_ptsz(CUstream stream)
{
	struct wait wait;

	begin_wait(&wait, NULL, per_thread(stream));
	return end_wait(&wait, DRIVER(cuStreamSynchronize_ptsz)(stream));
}

/* We do not know which launches the event follows. */
CUresult cuEventSynchronize(CUevent event)
{
	CUresult result = DRIVER(cuEventSynchronize)(event);

	if (result == DRIVER_OK)
		checkpoint_after_wait(0, 0);
	return result;
}

static CUresult destroy_stream(cuStreamDestroy_function function, CUstream stream)
{
	for (struct ward *ward = state.wards; ward; ward = ward->next)
		watches_retire(&ward->watches, stream);
	return capture_destroy_stream(function, stream);
}

CUresult cuStreamDestroy(CUstream stream)
{
	return destroy_stream(DRIVER(cuStreamDestroy), stream);
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
	return destroy_stream(DRIVER(cuStreamDestroy_v2), stream);
}

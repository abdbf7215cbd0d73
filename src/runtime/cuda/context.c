/* The driver's registration of host memory dies with the context that made it, though other contexts use it
 * too. So when any context ends, all the others are prepared anew. */
#include "runtime/cuda/context.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/pinned.h"
#include "runtime/cuda/trace_counters.h"
#include "runtime/graphs/capture.h"
#include "runtime/session.h"
#include "runtime/table.h"

enum { PAUSE_NS = 100 * 1000 };

struct context {
	CUcontext handle;
	bool has_ring;
	bool has_traces;
	bool has_words;
};

CUcontext context_of(CUstream stream)
{
	CUcontext handle = NULL;

	if ((uintptr_t)stream <= STREAM_PER_THREAD || DRIVER(cuStreamGetCtx)(stream, &handle) != DRIVER_OK)
		(void)DRIVER(cuCtxGetCurrent)(&handle);
	return handle;
}

struct context_visit context_enter(CUcontext handle)
{
	struct context_visit visit = {.mode = CAPTURE_MODE_RELAXED};

	visit.relaxed = DRIVER(cuThreadExchangeStreamCaptureMode)(&visit.mode) == DRIVER_OK;
	visit.pushed =
		handle && handle != context_of(NULL) && DRIVER(cuCtxPushCurrent_v2)(handle) == DRIVER_OK;
	return visit;
}

void context_leave(struct context_visit *visit)
{
	CUcontext handle;

	if (visit->pushed)
		(void)DRIVER(cuCtxPopCurrent_v2)(&handle);
	if (visit->relaxed)
		(void)DRIVER(cuThreadExchangeStreamCaptureMode)(&visit->mode);
}

bool context_primary_is_active(CUdevice device)
{
	unsigned flags;
	int active = 0;

	return DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &active) == DRIVER_OK && active;
}

CUcontext context_primary_of(CUdevice device)
{
	CUcontext handle = NULL;

	runtime_lock();
	if (context_primary_is_active(device) &&
	    DRIVER(cuDevicePrimaryCtxRetain)(&handle, device) == DRIVER_OK)
		(void)DRIVER(cuDevicePrimaryCtxRelease_v2)(device);
	runtime_unlock();
	return handle;
}

bool context_device(CUcontext handle, CUdevice *device)
{
	struct context_visit visit = context_enter(handle);
	bool found = context_of(NULL) == handle && DRIVER(cuCtxGetDevice)(device) == DRIVER_OK;

	context_leave(&visit);
	return found;
}

/* To ask about the legacy stream would break a capture. */
CUcontext context_owner(CUcontext handle)
{
	struct context_visit visit = context_enter(handle);
	CUgreenCtx green = NULL;
	CUdevice device;
	bool is_green = DRIVER(cuStreamGetGreenCtx)(per_thread(NULL), &green) == DRIVER_OK && green &&
	                DRIVER(cuCtxGetDevice)(&device) == DRIVER_OK;
	CUcontext primary = is_green ? context_primary_of(device) : NULL;

	context_leave(&visit);
	return primary ? primary : handle;
}

static struct context *find_or_add(CUcontext handle)
{
	struct context *context = table_get_pointer(TABLE_CONTEXTS, handle);

	if (!context) {
		context = session_must_have(calloc(1, sizeof(*context)));
		context->handle = handle;
		table_put(TABLE_CONTEXTS, handle, (uintptr_t)context);
	}
	return context;
}

static bool is_gone(CUresult result)
{
	return result == DRIVER_NOT_INITIALIZED || result == DRIVER_DEINITIALIZED ||
	       result == DRIVER_INVALID_CONTEXT || result == DRIVER_CONTEXT_DESTROYED;
}

bool context_is_stuck(CUresult result)
{
	switch (result) {
	case DRIVER_ECC_ERROR:
	case DRIVER_NVLINK_ERROR:
	case DRIVER_CONTAINED:
	case DRIVER_ILLEGAL_ADDRESS:
	case DRIVER_LAUNCH_TIMEOUT:
	case DRIVER_ASSERT:
	case DRIVER_TENSOR_MEMORY_LEAK:
	case DRIVER_MPS_TERMINATED:
	case DRIVER_EXTERNAL_DEVICE:
		return true;
	default:
		return result >= DRIVER_STACK_ERROR && result <= DRIVER_LAUNCH_FAILED;
	}
}

bool context_is_lost(CUresult result)
{
	return is_gone(result) || context_is_stuck(result);
}

/* Errors from DRIVER_NOT_PERMITTED on mostly mean that the wait itself was refused, as in a callback or in a
 * capture. */
bool context_has_crashed(CUresult result)
{
	return context_is_stuck(result) || (result > DRIVER_INVALID_VALUE && result < DRIVER_NOT_PERMITTED &&
	                                    !is_gone(result) && result != DRIVER_NOT_FOUND);
}

bool context_can_poll(void)
{
	return driver_has(INDEX_cuCtxRecordEvent);
}

static CUresult record_gently(CUcontext handle, CUevent event)
{
	CUresult result;

	runtime_lock();
	result = capture_is_active() ? DRIVER_NOT_PERMITTED : DRIVER(cuCtxRecordEvent)(handle, event);
	runtime_unlock();
	return result;
}

/* Polling an event, unlike cuCtxSynchronize(), can be given up at a deadline. */
static CUresult poll_with(cuCtxRecordEvent_function record, CUcontext handle, int64_t deadline)
{
	CUevent event;
	CUresult result = DRIVER(cuEventCreate)(&event, EVENT_DISABLE_TIMING);

	if (result != DRIVER_OK)
		return result;
	result = record(handle, event);
	if (result == DRIVER_OK)
		do
			result = DRIVER(cuEventQuery)(event);
		while (result == DRIVER_NOT_READY && context_pause_before(deadline));
	(void)DRIVER(cuEventDestroy_v2)(event);
	return result;
}

CUresult context_poll(CUcontext handle, int64_t deadline)
{
	return poll_with(DRIVER(cuCtxRecordEvent), handle, deadline);
}

CUresult context_poll_gently(CUcontext handle, int64_t deadline)
{
	return poll_with(record_gently, handle, deadline);
}

bool context_pause_before(int64_t deadline)
{
	if (milliseconds_now() >= deadline)
		return false;
	(void)syscall(SYS_nanosleep, &(struct timespec){0, PAUSE_NS}, NULL);
	return true;
}

/* A ready context's value in its table says whether it is ready for traces too. */
static void prepare(CUcontext handle, bool with_traces, bool required)
{
	struct context_visit visit;
	struct context *context;
	uint64_t traces;

	if (!handle || (table_peek(TABLE_READY_CONTEXTS, handle, &traces) && (traces || !with_traces)))
		return;
	runtime_lock();
	context = find_or_add(handle);
	visit = context_enter(handle);
	context->has_ring = context->has_ring || pinned_reach(PINNED_VIOLATIONS, required);
	context->has_traces = context->has_traces || (with_traces && pinned_reach(PINNED_TRACES, required));
	if (context->has_ring)
		table_put(TABLE_READY_CONTEXTS, handle,
		          context->has_traces && trace_counters_reach(required && with_traces));
	context_leave(&visit);
	runtime_unlock();
}

void context_prepare(CUcontext handle, bool with_traces)
{
	prepare(handle, with_traces, true);
}

void context_prepare_early(CUcontext handle, bool with_traces)
{
	prepare(handle, with_traces, false);
}

CUdeviceptr context_mark_words(CUcontext handle)
{
	struct context_visit visit;
	CUdeviceptr address = 0;
	uint64_t known;
	bool pinned;

	if (table_peek(TABLE_MARK_WORDS, handle, &known))
		return known;
	runtime_lock();
	visit = context_enter(handle);
	pinned = pinned_register(session_recording()->mark_page, SHARED_PAGE, &address) == DRIVER_OK;
	context_leave(&visit);
	find_or_add(handle)->has_words = pinned;
	if (pinned)
		table_put(TABLE_MARK_WORDS, handle, address);
	runtime_unlock();
	return pinned ? address : 0;
}

/* This cannot wait for the context's next launch, because its kernels may be running now. */
static bool register_again(uint64_t value, void *unused)
{
	struct context *context = (struct context *)(uintptr_t)value;

	(void)unused;
	if (context->has_ring) {
		bool had_traces = context->has_traces;

		context->has_ring = context->has_traces = false;
		context_prepare_early(context->handle, had_traces);
	}
	if (context->has_words)
		(void)context_mark_words(context->handle);
	return false;
}

void context_forget(CUcontext ended)
{
	free(table_get_pointer(TABLE_CONTEXTS, ended));
	table_remove(TABLE_CONTEXTS, ended);
	table_sweep(TABLE_READY_CONTEXTS, NULL, NULL);
	table_sweep(TABLE_MARK_WORDS, NULL, NULL);
	table_sweep(TABLE_CONTEXTS, register_again, NULL);
}

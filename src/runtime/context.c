/* The ring's address is written into images before any context exists, so it must be the same on host and
 * device. One portable registration serves every context, and dies with the context that made it.
 *
 * Checks in recursive code use stack. A cubin asks for enough under the driver's default limit, so only a
 * limit that the program set is raised, and the program goes on seeing its own. Setting a limit waits for
 * the device, which would break a capture: it is put off until none is active.
 */
#include "runtime/context.h"

#include <stdlib.h>

#include "runtime/capture.h"
#include "runtime/driver.h"
#include "runtime/image.h"
#include "runtime/session.h"
#include "runtime/table.h"

struct context {
	CUcontext handle;
	bool has_ring;
	bool has_own_limit;
	size_t own_limit;
	size_t real_limit; /* or what we last tried for */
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

/* A context that is destroyed, or stuck on an error, fails every call, the launch among them. */
static bool is_lost(CUresult result)
{
	return result == DRIVER_DEINITIALIZED || result == DRIVER_INVALID_CONTEXT ||
	       result == DRIVER_ILLEGAL_ADDRESS || result == DRIVER_CONTEXT_DESTROYED ||
	       result == DRIVER_ASSERT || (result >= DRIVER_STACK_ERROR && result <= DRIVER_LAUNCH_FAILED);
}

static bool register_ring(bool required)
{
	struct ring *ring = &session_memory()->ring;
	unsigned long long address = 0;
	CUresult result =
		DRIVER(cuMemHostRegister_v2)(ring, SHARED_RING_SIZE, REGISTER_PORTABLE | REGISTER_DEVICE_MAP);

	if (result == DRIVER_OK || result == DRIVER_ALREADY_REGISTERED)
		result = DRIVER(cuMemHostGetDevicePointer_v2)(&address, ring, 0);
	if (result != DRIVER_OK && required && !is_lost(result))
		session_fail("the driver cannot share memory with the GPU (CUDA error %u)", result);
	if (result == DRIVER_OK && address != (uintptr_t)ring && required)
		session_fail("this GPU sees shared memory at another address than the host does");
	return result == DRIVER_OK && address == (uintptr_t)ring;
}

/* False if it has to wait. */
static bool raise_stack_limit(struct context *context)
{
	size_t needed = context->has_own_limit ? image_stack_limit(context->handle, context->own_limit) : 0;
	CUresult result;

	if (needed <= context->real_limit)
		return true;
	if (capture_is_active())
		return false;
	context->real_limit = needed;
	result = DRIVER(cuCtxSetLimit)(LIMIT_STACK_SIZE, needed);
	if (result != DRIVER_OK)
		session_tell(REQUEST_WARNING,
		             "cannot raise the GPU's stack limit from %zu to %zu bytes (CUDA error %u): "
		             "deep recursion may overflow it",
		             context->own_limit, needed, result);
	return true;
}

static void prepare(CUcontext handle, bool required)
{
	struct context_visit visit;
	struct context *context;
	uint64_t unused;

	if (!handle || table_peek(TABLE_READY_CONTEXTS, handle, &unused))
		return;
	runtime_lock();
	context = find_or_add(handle);
	visit = context_enter(handle);
	context->has_ring = context->has_ring || register_ring(required);
	if (context->has_ring && raise_stack_limit(context))
		table_put(TABLE_READY_CONTEXTS, handle, 0);
	context_leave(&visit);
	runtime_unlock();
}

void context_prepare(CUcontext handle)
{
	prepare(handle, true);
}

void context_prepare_early(CUcontext handle)
{
	prepare(handle, false);
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value)
{
	CUresult result = DRIVER(cuCtxSetLimit)(limit, value);
	struct context *context;

	if (result != DRIVER_OK || limit != LIMIT_STACK_SIZE)
		return result;
	runtime_lock();
	context = find_or_add(context_of(NULL));
	(void)DRIVER(cuCtxGetLimit)(&value, limit); /* as the driver rounded it */
	context->has_own_limit = true;
	context->own_limit = context->real_limit = value;
	if (!raise_stack_limit(context))
		table_remove(TABLE_READY_CONTEXTS, context->handle);
	runtime_unlock();
	return result;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit)
{
	CUresult result = DRIVER(cuCtxGetLimit)(value, limit);
	const struct context *context;

	if (result != DRIVER_OK || limit != LIMIT_STACK_SIZE)
		return result;
	runtime_lock();
	context = table_get_pointer(TABLE_CONTEXTS, context_of(NULL));
	if (context && context->real_limit != context->own_limit)
		*value = context->own_limit;
	runtime_unlock();
	return result;
}

/* Launches wait while a context may be ending: its handles can be reused the moment it has. */
static void begin_ending(void)
{
	runtime_lock();
	table_pause(TABLE_KERNELS);
	table_pause(TABLE_READY_CONTEXTS);
}

/* At once, for the kernels of other contexts may be running. */
static bool register_again(uint64_t value, void *unused)
{
	struct context *context = (struct context *)(uintptr_t)value;

	(void)unused;
	if (context->has_ring) {
		context->has_ring = false;
		context_prepare_early(context->handle);
	}
	return false;
}

/* `ended` is NULL if the context lives on. */
static CUresult finish_ending(CUcontext ended, CUresult result)
{
	if (ended && result == DRIVER_OK) {
		free(table_get_pointer(TABLE_CONTEXTS, ended));
		table_remove(TABLE_CONTEXTS, ended);
		table_sweep(TABLE_READY_CONTEXTS, NULL, NULL);
		table_sweep(TABLE_CONTEXTS, register_again, NULL);
		table_sweep(TABLE_KERNELS, NULL, NULL);
		image_free_modules_of(ended);
	}
	table_resume(TABLE_READY_CONTEXTS);
	table_resume(TABLE_KERNELS);
	runtime_unlock();
	return result;
}

static CUresult destroy(cuCtxDestroy_function function, CUcontext handle)
{
	begin_ending();
	return finish_ending(handle, function(handle));
}

CUresult cuCtxDestroy(CUcontext context)
{
	return destroy(DRIVER(cuCtxDestroy), context);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
	return destroy(DRIVER(cuCtxDestroy_v2), context);
}

/* It ends the context only if that was the last reference, and then the context is no longer current. */
CUresult cuCtxDetach(CUcontext context)
{
	CUresult result;

	begin_ending();
	result = DRIVER(cuCtxDetach)(context);
	return finish_ending(context_of(NULL) == context ? NULL : context, result);
}

/* Its modules belong to the primary context, and outlive it. */
CUresult cuGreenCtxDestroy(CUgreenCtx green)
{
	CUcontext handle = NULL;
	CUresult result;

	begin_ending();
	(void)DRIVER(cuCtxFromGreenCtx)(&handle, green);
	result = DRIVER(cuGreenCtxDestroy)(green);
	if (handle && result == DRIVER_OK)
		image_keep_modules_of(handle);
	return finish_ending(handle, result);
}

static bool primary_is_active(CUdevice device)
{
	unsigned flags;
	int active = 0;

	return DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &active) == DRIVER_OK && active;
}

static CUresult end_primary(cuDevicePrimaryCtxReset_function function, CUdevice device, bool is_reset)
{
	CUcontext handle = NULL;
	CUresult result;

	begin_ending();
	if (primary_is_active(device) && DRIVER(cuDevicePrimaryCtxRetain)(&handle, device) == DRIVER_OK)
		(void)DRIVER(cuDevicePrimaryCtxRelease_v2)(device);
	result = function(device);
	return finish_ending(is_reset || !primary_is_active(device) ? handle : NULL, result);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
	return end_primary(DRIVER(cuDevicePrimaryCtxRelease), device, false);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
	return end_primary(DRIVER(cuDevicePrimaryCtxRelease_v2), device, false);
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
	return end_primary(DRIVER(cuDevicePrimaryCtxReset), device, true);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
	return end_primary(DRIVER(cuDevicePrimaryCtxReset_v2), device, true);
}

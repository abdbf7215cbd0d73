/* Waiting for a context's work, which may have crashed or may never end. */
#include <unistd.h>

#include "fake.h"

static unsigned waits;
static _Thread_local unsigned long queries; /* since an event was recorded */

CUresult fake_set_outcome(CUresult outcome)
{
	current_context()->outcome = outcome;
	return DRIVER_OK;
}

CUresult fake_count_waits(size_t *count)
{
	*count = waits;
	return DRIVER_OK;
}

static CUresult outcome_of(const struct object *context)
{
	if (is_torn_down())
		return DRIVER_DEINITIALIZED;
	return context ? context->outcome : DRIVER_INVALID_CONTEXT;
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
	const struct object *object = context ? object_of(context, CONTEXT) : current_context();

	waits++;
	wait_for_kernels();
	if (!outside_captures())
		return CAPTURE_UNSUPPORTED;
	while (outcome_of(object) == DRIVER_NOT_READY)
		(void)pause();
	return outcome_of(object);
}

CUresult cuCtxSynchronize(void)
{
	return cuCtxSynchronize_v2(NULL);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
	if (!current_context() || flags != EVENT_DISABLE_TIMING)
		return DRIVER_INVALID_VALUE;
	*event = (CUevent)object_new(EVENT, current_context());
	return DRIVER_OK;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
	queries = 0;
	if (!outside_captures())
		return CAPTURE_UNSUPPORTED;
	return object_of(event, EVENT)->owner == object_of(context, CONTEXT) ? DRIVER_OK : INVALID_HANDLE;
}

CUresult cuEventQuery(CUevent event)
{
	const struct object *context = object_of(event, EVENT)->owner;

	return context->spins || queries++ < setting("FAKE_SLOW_EVENTS", 0) ? DRIVER_NOT_READY
	                                                                    : outcome_of(context);
}

CUresult cuEventSynchronize(CUevent event)
{
	return object_of(event, EVENT) ? cuEventQuery(event) : INVALID_HANDLE;
}

CUresult cuEventDestroy_v2(CUevent event)
{
	return object_free(object_of(event, EVENT));
}

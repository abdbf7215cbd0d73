/* Counting captures spares each ordinary launch a call to the driver. */
#include "runtime/capture.h"

#include "runtime/context.h"
#include "runtime/session.h"
#include "runtime/table.h"

static atomic_long captures;
static atomic_bool used;

bool capture_was_used(void)
{
	return used;
}

bool capture_is_active(void)
{
	return captures > 0;
}

bool capture_holds(CUstream stream)
{
	CUstreamCaptureStatus status = CAPTURE_STATUS_NONE;

	return capture_is_active() && stream && DRIVER(cuStreamIsCapturing)(stream, &status) == DRIVER_OK &&
	       status != CAPTURE_STATUS_NONE;
}

static void will_begin(void)
{
	runtime_lock();
	captures++;
	used = true;
	runtime_unlock();
}

static const void *key_of(CUstream stream)
{
	static _Thread_local char own;

	return (uintptr_t)stream == STREAM_PER_THREAD ? (const void *)&own : stream;
}

static CUresult began(CUstream stream, CUresult result)
{
	runtime_lock();
	if (result == DRIVER_OK)
		table_put(TABLE_CAPTURES, key_of(stream), (uintptr_t)context_of(stream));
	else
		captures--;
	runtime_unlock();
	return result;
}

static void ended_on(CUstream stream)
{
	runtime_lock();
	table_remove(TABLE_CAPTURES, key_of(stream));
	captures--;
	runtime_unlock();
}

CUresult cuStreamBeginCapture(CUstream stream)
{
	will_begin();
	return began(stream, DRIVER(cuStreamBeginCapture)(stream));
}

CUresult cuStreamBeginCapture_ptsz(CUstream stream)
{
	will_begin();
	return began(per_thread(stream), DRIVER(cuStreamBeginCapture_ptsz)(stream));
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
	will_begin();
	return began(stream, DRIVER(cuStreamBeginCapture_v2)(stream, mode));
}

CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, CUstreamCaptureMode mode)
{
	will_begin();
	return began(per_thread(stream), DRIVER(cuStreamBeginCapture_v2_ptsz)(stream, mode));
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                     const CUgraphEdgeData *edges, size_t count, CUstreamCaptureMode mode)
{
	will_begin();
	return began(stream, DRIVER(cuStreamBeginCaptureToGraph)(stream, graph, after, edges, count, mode));
}

CUresult cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                          const CUgraphEdgeData *edges, size_t count,
                                          CUstreamCaptureMode mode)
{
	will_begin();
	return began(per_thread(stream),
	             DRIVER(cuStreamBeginCaptureToGraph_ptsz)(stream, graph, after, edges, count, mode));
}

/* A capture that was invalidated ends with an error, so the result does not tell. */
static CUresult end(cuStreamEndCapture_function function, CUstream stream, CUstream meant, CUgraph *graph)
{
	bool held = capture_holds(meant);
	CUresult result = function(stream, graph);

	if (held && !capture_holds(meant))
		ended_on(meant);
	return result;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
	return end(DRIVER(cuStreamEndCapture), stream, stream, graph);
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph)
{
	return end(DRIVER(cuStreamEndCapture_ptsz), stream, per_thread(stream), graph);
}

CUresult capture_destroy_stream(cuStreamDestroy_function function, CUstream stream)
{
	uint64_t context;
	bool began_here = false;
	CUresult result;

	if (capture_is_active()) {
		runtime_lock();
		began_here = table_get(TABLE_CAPTURES, stream, &context);
		runtime_unlock();
	}
	result = function(stream);
	if (began_here && result == DRIVER_OK)
		ended_on(stream);
	return result;
}

static bool end_if_in(uint64_t context, void *ended)
{
	if (context != (uintptr_t)ended)
		return false;
	captures--;
	return true;
}

void capture_forget(CUcontext ended)
{
	table_sweep(TABLE_CAPTURES, end_if_in, ended);
}

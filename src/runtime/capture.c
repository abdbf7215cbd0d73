/* Counting captures spares each ordinary launch a call to the driver. */
#include "runtime/capture.h"

#include "runtime/driver.h"
#include "runtime/session.h"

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

static CUresult began(CUresult result)
{
	if (result != DRIVER_OK)
		captures--;
	return result;
}

CUresult cuStreamBeginCapture(CUstream stream)
{
	will_begin();
	return began(DRIVER(cuStreamBeginCapture)(stream));
}

CUresult cuStreamBeginCapture_ptsz(CUstream stream)
{
	will_begin();
	return began(DRIVER(cuStreamBeginCapture_ptsz)(stream));
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
	will_begin();
	return began(DRIVER(cuStreamBeginCapture_v2)(stream, mode));
}

CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, CUstreamCaptureMode mode)
{
	will_begin();
	return began(DRIVER(cuStreamBeginCapture_v2_ptsz)(stream, mode));
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                     const CUgraphEdgeData *edges, size_t count, CUstreamCaptureMode mode)
{
	will_begin();
	return began(DRIVER(cuStreamBeginCaptureToGraph)(stream, graph, after, edges, count, mode));
}

CUresult cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                          const CUgraphEdgeData *edges, size_t count,
                                          CUstreamCaptureMode mode)
{
	will_begin();
	return began(DRIVER(cuStreamBeginCaptureToGraph_ptsz)(stream, graph, after, edges, count, mode));
}

/* A capture that was invalidated ends with an error, so the result does not tell. */
static CUresult end(cuStreamEndCapture_function function, CUstream stream, CUstream meant, CUgraph *graph)
{
	bool held = capture_holds(meant);
	CUresult result = function(stream, graph);

	if (held && !capture_holds(meant))
		captures--;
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

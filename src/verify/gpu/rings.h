/* Replays a run of GPU frames, each ring on a thread, and then takes what they found, on one. */
#ifndef WARPGUARD_VERIFY_GPU_RINGS_H
#define WARPGUARD_VERIFY_GPU_RINGS_H

#include "verify/batch.h"
#include "verify/gpu/replay.h"

struct seen_ring {
	struct replay *replay; /* NULL until the ring has a record */
	size_t weight;
	uint64_t next; /* the number of the record that is due */
	struct frame_chain chain;
};

/* The rings of one process. */
struct seen_rings {
	struct seen_ring of[TRACE_RINGS];
	bool replaying; /* the process is in the batch that is being replayed */
	bool broken;    /* it has a gap for records that could not be judged */
};

/* The threads that replay the rings of all processes. It starts zeroed. */
struct ring_crew {
	struct knowledge of[CREW_MOST_THREADS];
	size_t weight;
};

/* `processes` holds each struct seen_process that is running. */
bool rings_replay(struct verify_context *context, struct ring_crew *crew, const struct map *processes,
                  const struct evidence_frame *frames, size_t count);
/* Counts the warps that have begun and not ended: those of one route, or with NULL all. */
size_t rings_open_warps(const struct seen_rings *rings, const struct replay_route *route);
void rings_forget(struct verify_context *context, struct seen_rings *rings);
void ring_crew_forget(struct verify_context *context, struct ring_crew *crew);

#endif

/* Replays a run of frames in parallel. Each frame belongs to a source, which is a GPU ring or a host thread.
 * One source's frames are fed in order, one thread at a time, and different sources may be fed at once. */
#ifndef WARPGUARD_VERIFY_BATCH_H
#define WARPGUARD_VERIFY_BATCH_H

#include "verify/context.h"
#include <sys/queue.h>

/* A source embeds this. It lists the source's frames in a batch, and its owner zeroes `first` when it has
 * taken what they showed. */
struct frame_chain {
	void *source;
	size_t first; /* these two are the index of a frame plus one, or 0 */
	size_t last;
	/* While the batch is fed: */
	STAILQ_ENTRY(frame_chain) link;
	size_t next;       /* counted as `first` */
	struct slice rest; /* of the frame before that */
	uint64_t left;     /* bytes */
};

/* A batch with only `frames` and its last three members set is empty. */
struct frame_batch {
	const struct evidence_frame *frames;
	ARRAY_OF(size_t) successors; /* for each frame, the next of its chain, counted as there */
	ARRAY_OF(struct frame_chain *) chains;
	uint64_t bytes;
	void (*feed)(void *context, void *source, struct slice body);
	void *context;
	size_t stride; /* unless it is 0, a frame may be fed in pieces of so many bytes */
};

/* Gives the batch's next frame to the source, whose chain this is. False if memory ran out. */
bool batch_add(struct frame_batch *batch, struct frame_chain *chain, void *source);
/* Feeds all frames. Fewer than `parallel_bytes` are fed on this thread, which is sooner than another wakes.
 */
void batch_feed(struct frame_batch *batch, struct crew *crew, uint64_t parallel_bytes);
void batch_free(struct frame_batch *batch);

#endif

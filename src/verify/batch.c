#include "verify/batch.h"

#include <stdlib.h>

bool batch_add(struct frame_batch *batch, struct frame_chain *chain, void *source)
{
	size_t index = batch->successors.count;

	/* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
	if (!ARRAY_PUSH(&batch->successors, 0) || (!chain->first && !ARRAY_PUSH(&batch->chains, chain)))
		return false;
	*(chain->first ? &batch->successors.items[chain->last - 1] : &chain->first) = index + 1;
	chain->last = index + 1;
	chain->source = source;
	batch->bytes += batch->frames[index].body.size;
	return true;
}

static void feed_chain(void *context, size_t turn)
{
	const struct frame_batch *batch = context;
	const struct frame_chain *chain = batch->chains.items[turn];

	for (size_t next = chain->first; next; next = batch->successors.items[next - 1])
		batch->feed(batch->context, chain->source, batch->frames[next - 1].body);
}

void batch_feed(struct frame_batch *batch, struct crew *crew, uint64_t parallel_bytes)
{
	crew_run(batch->bytes < parallel_bytes ? NULL : crew, batch->chains.count, feed_chain, batch);
}

void batch_free(struct frame_batch *batch)
{
	free(batch->successors.items);
	free((void *)batch->chains.items);
}

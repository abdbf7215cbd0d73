#include "verify/batch.h"

#include <stdlib.h>
#include <sys/param.h>

bool batch_add(struct frame_batch *batch, struct frame_chain *chain, void *source)
{
	size_t index = batch->successors.count;

	/* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
	if (!ARRAY_PUSH(&batch->successors, 0) || (!chain->first && !ARRAY_PUSH(&batch->chains, chain)))
		return false;
	chain->left = (chain->first ? chain->left : 0) + batch->frames[index].body.size;
	*(chain->first ? &batch->successors.items[chain->last - 1] : &chain->first) = index + 1;
	chain->last = index + 1;
	chain->source = source;
	batch->bytes += batch->frames[index].body.size;
	return true;
}

struct rota {
	const struct frame_batch *batch;
	unsigned threads;
	pthread_mutex_t lock; /* of all below */
	STAILQ_HEAD(, frame_chain) waiting;
	uint64_t left; /* bytes, of all chains */
};

static size_t feed_piece(const struct frame_batch *batch, struct frame_chain *chain)
{
	struct slice piece;

	if (!chain->rest.size) {
		chain->rest = batch->frames[chain->next - 1].body;
		chain->next = batch->successors.items[chain->next - 1];
	}
	piece = (struct slice){chain->rest.data,
	                       batch->stride ? MIN(batch->stride, chain->rest.size) : chain->rest.size};
	batch->feed(batch->context, chain->source, piece);
	chain->rest = slice_from(chain->rest, piece.size);
	chain->left -= piece.size;
	return piece.size;
}

/* A thread keeps its chain, whose source is in its cache, until one that waits would be the last to end.
 * Otherwise 32 equal chains would take 15 threads as long as they take 11. */
static struct frame_chain *choose(struct rota *rota, struct frame_chain *own, size_t fed)
{
	struct frame_chain *first;

	own = own && (own->next || own->rest.size) ? own : NULL;
	(void)pthread_mutex_lock(&rota->lock);
	rota->left -= fed;
	first = STAILQ_FIRST(&rota->waiting);
	if (first && (!own || (first->left > own->left && first->left * rota->threads >= rota->left))) {
		STAILQ_REMOVE_HEAD(&rota->waiting, link);
		if (own)
			STAILQ_INSERT_TAIL(&rota->waiting, own, link);
		own = first;
	}
	(void)pthread_mutex_unlock(&rota->lock);
	return own;
}

static void work(void *context, size_t turn)
{
	struct rota *rota = context;

	(void)turn;
	for (struct frame_chain *own = choose(rota, NULL, 0); own;)
		own = choose(rota, own, feed_piece(rota->batch, own));
}

void batch_feed(struct frame_batch *batch, struct crew *crew, uint64_t parallel_bytes)
{
	struct rota rota = {batch, batch->bytes < parallel_bytes ? 1 : crew_size(crew),
	                    PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, STAILQ_HEAD_INITIALIZER(rota.waiting),
	                    batch->bytes};

	for (size_t i = 0; i < batch->chains.count; i++) {
		batch->chains.items[i]->next = batch->chains.items[i]->first;
		STAILQ_INSERT_TAIL(&rota.waiting, batch->chains.items[i], link);
	}
	crew_run(crew, MIN(rota.threads, batch->chains.count), work, &rota);
}

void batch_free(struct frame_batch *batch)
{
	free(batch->successors.items);
	free((void *)batch->chains.items);
}

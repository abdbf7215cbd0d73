/* Has a warp search a sorted list by halves. Branches pass over each half in which no lane's key can lie, so
 * the cost grows with the logarithm of the list's length. They follow votes, and the lanes stay together. */
#ifndef WARPGUARD_GPU_REWRITE_HALVING_H
#define WARPGUARD_GPU_REWRITE_HALVING_H

#include "gpu/analysis/program.h"
#include "gpu/sass/emit.h"

struct halving {
	struct assembler *as;
	uint32_t leaf_size;
	unsigned failed; /* the predicate of the lanes that have found nothing so far */
	unsigned spare;  /* a predicate; if it is the same, the search leaves no result in it */
	/* Only the driver knows in which order it loads a linked image's functions. With a key, which is a
	 * register to spoil, a search that fails is made again with 0 in it, and so passes over nothing. Else
	 * RZ. */
	unsigned doubted_key;
	/* Sets `spare` in the lanes that may find their key at this item or before. */
	void (*emit_is_lower)(const void *context, uint32_t item);
	void (*emit_leaf)(const void *context, struct run items);
	const void *context;
};

void emit_halving(const struct halving *halving, struct run items);

#endif

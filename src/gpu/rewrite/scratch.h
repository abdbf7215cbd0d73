/* The registers and predicates that one stub borrows: dead ones if there are any, else saved ones. */
#ifndef WARPGUARD_GPU_REWRITE_SCRATCH_H
#define WARPGUARD_GPU_REWRITE_SCRATCH_H

#include "gpu/sass/assembler.h"

enum { SCRATCH_PAIRS = 3, SCRATCH_PREDICATES = 4 };

/* Spills lie just under the stack pointer: a check's first, then its report's. */
enum { SPILL_AREA_SIZE = 48 };

struct scratch_request {
	bool quad;
	unsigned pairs;
	unsigned predicates;
	struct registers live;
	struct registers forbidden; /* not to be used, even if saved */
	struct registers preferred; /* of the dead ones */
	unsigned limit;             /* registers from here on do not exist */
	unsigned kept_predicates;   /* a mask of those that the stub itself reads */
	bool may_spill;
	unsigned first_spill; /* words of the spill area that are taken */
};

struct scratch {
	uint8_t quad;
	uint8_t pairs[SCRATCH_PAIRS];
	uint8_t pair_count;
	uint8_t predicates[SCRATCH_PREDICATES];
	uint8_t saved_predicates; /* a mask */
	uint8_t predicate_store;
	uint8_t first_spill;
	uint8_t spill_count;
	struct registers used;
	struct registers spilled;
};

bool scratch_choose(struct scratch *scratch, const struct scratch_request *request);

static inline bool scratch_needs_restoring(const struct scratch *scratch)
{
	return scratch->saved_predicates || scratch->spill_count;
}

void emit_borrow(struct assembler *as, const struct scratch *scratch);
void emit_give_back(struct assembler *as, const struct scratch *scratch);

#endif

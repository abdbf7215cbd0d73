/* Keeps the numbers of a thread's pending calls that no longer fit in their word. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_OLDER_CALLS_H
#define WARPGUARD_GPU_REWRITE_PROBES_OLDER_CALLS_H

#include "gpu/rewrite/plan.h"
#include "gpu/sass/emit.h"

/* to = the word in `calls` has no room for another number */
void emit_calls_are_full(struct assembler *as, unsigned to, unsigned calls, const struct lane_state *state);

/* The sender must be borrowed for these. The first has lanes whose word is full put it away, and begin a new
 * one. The second has lanes whose word is empty take the last one back, and gives the predicate of those. */
void emit_put_calls_away(struct assembler *as, const struct lane_state *state, const struct scratch *sender);
unsigned emit_take_calls_back(struct assembler *as, const struct lane_state *state,
                              const struct scratch *sender);

/* `work` is a pair. */
void emit_forget_calls(struct assembler *as, const struct lane_state *state, unsigned work);

#endif

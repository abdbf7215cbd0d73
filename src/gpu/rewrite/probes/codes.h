/* Chooses the bits that stand in a history for each point that is taken, and for each of its ways. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_CODES_H
#define WARPGUARD_GPU_REWRITE_PROBES_CODES_H

#include "gpu/rewrite/plan.h"

enum { MOST_CODE_BITS = 26 };

/* Sets the `code` of a function's probes, or of their ways where they have those. One that is too long is 0.
 * False when memory ran out. */
bool codes_plan(struct rewrite_plan *plan, uint32_t function);

#endif

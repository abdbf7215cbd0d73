/* Decides how a history writes each point: its choice, and the targets that it can name. See wire/trace.h. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_WAYS_H
#define WARPGUARD_GPU_REWRITE_PROBES_WAYS_H

#include "gpu/rewrite/plan.h"

/* Sets the probes' choices, ways and calls in the traced functions. False when memory ran out. */
bool ways_plan(struct rewrite_plan *plan);

uint32_t way_place(const struct program *program, const struct way *way);

#endif

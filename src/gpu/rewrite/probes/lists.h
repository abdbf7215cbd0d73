/* Writes for each traced kernel the list of codes, as in wire/trace.h, by which a verifier reads its
 * histories. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_LISTS_H
#define WARPGUARD_GPU_REWRITE_PROBES_LISTS_H

#include "gpu/rewrite/plan.h"

/* False when memory ran out. */
bool lists_write(const struct rewrite_plan *plan);

#endif

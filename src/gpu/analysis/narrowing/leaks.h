/* Whether an image's code can take a method's pointer out of a virtual table. */
#ifndef WARPGUARD_GPU_ANALYSIS_NARROWING_LEAKS_H
#define WARPGUARD_GPU_ANALYSIS_NARROWING_LEAKS_H

#include "gpu/analysis/dataflow.h"
#include "gpu/analysis/narrowing/vtables.h"

/* Returns false only if every use is accounted for. The virtual calls must have their narrow sets, and
 * `is_method` says for each function in those whether it is a method. */
bool methods_may_leak(struct dataflow *flow, const struct vtables *vtables, const bool *is_method);

#endif

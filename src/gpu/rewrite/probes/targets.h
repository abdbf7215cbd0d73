/* The code that finds which of a point's ways a lane takes, and that records a target which is none of them.
 */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_TARGETS_H
#define WARPGUARD_GPU_REWRITE_PROBES_TARGETS_H

#include "gpu/rewrite/plan.h"
#include "gpu/rewrite/probes/trace_writer.h"

/* A way that was found is a word with its code at the top, the code's length in the five lowest bits, and
 * this bit if the way pushes. */
enum { FOUND_PUSHES = 1 << 5 };

/* Puts that word in the first register of the second pair of the point's scratch. Sets the scratch's
 * predicate where there is no such way, or where a return's is not that of the pending call. */
void emit_find_way(struct assembler *as, const struct rewrite_plan *plan, uint32_t index);

/* Records each active lane's target in full. The lanes have their tickets, and the sender is borrowed. */
void emit_target_records(struct assembler *as, const struct rewrite_plan *plan, uint32_t index,
                         struct claim *claim);

#endif

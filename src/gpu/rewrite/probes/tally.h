/* The code that counts threads as they end, so that one record tells of all that a ring has of a grid. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_TALLY_H
#define WARPGUARD_GPU_REWRITE_PROBES_TALLY_H

#include "gpu/rewrite/probes/trace_writer.h"

/* Counts the lanes in which the last predicate of the claim's scratch holds, and goes on at `done`, which the
 * caller binds next. It uses all of that scratch but the first register of its third pair. */
void emit_tally(struct assembler *as, struct claim *claim, struct label done);

#endif

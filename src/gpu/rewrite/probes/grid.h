/* The code with which a probe finds its place in the grid. What takes a scratch uses its first two pairs. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_GRID_H
#define WARPGUARD_GPU_REWRITE_PROBES_GRID_H

#include "gpu/rewrite/scratch.h"

void emit_grid_id(struct assembler *as, unsigned to, unsigned work);
/* Puts the warp's ring in the quad's first register. */
void emit_ring(struct assembler *as, const struct scratch *scratch);
/* The same, and puts the warp's number in the second. */
void emit_ring_and_warp(struct assembler *as, const struct scratch *scratch);
/* Counts the grid's threads that write to the ring in the quad's first register, modulo 2^32. */
void emit_ring_share(struct assembler *as, const struct scratch *scratch, unsigned to);

#endif

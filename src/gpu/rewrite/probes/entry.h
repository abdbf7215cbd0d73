/* The probes at a kernel's entry, where all registers are free. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_ENTRY_H
#define WARPGUARD_GPU_REWRITE_PROBES_ENTRY_H

#include "gpu/rewrite/plan.h"
#include "gpu/rewrite/probes/trace_writer.h"

enum { ENTRY_REGISTERS = 12 };

/* Sets up each thread's state. Only the grid's first warp writes records: those of the grid. */
void emit_entry_probe(struct assembler *as, const struct rewrite_plan *plan, uint32_t kernel,
                      struct claim *claim);

/* The only probe of level `check`. It records the grid, and only if that was launched from the device. */
void emit_child_probe(struct assembler *as, const struct rewrite_plan *plan, uint32_t kernel,
                      struct claim *claim);

#endif

/* Carries a plan out: appends the stubs, leads the sites to them, and brings the metadata into line. */
#ifndef WARPGUARD_GPU_REWRITE_PATCH_H
#define WARPGUARD_GPU_REWRITE_PATCH_H

#include "gpu/rewrite/plan.h"

/* A hole that each process fills. */
struct open_hole {
	uint64_t at; /* in the new file */
	uint32_t section;
	struct hole hole;
};

struct granted_stack {
	uint32_t kernel; /* a function */
	uint32_t size;
};

/* An entry of the table of places. */
struct placed_section {
	uint32_t function; /* the section's first */
	uint32_t stubs;    /* the offset at which the program's own code ends */
};

struct patched_cubin {
	struct buffer bytes;
	ARRAY_OF(struct open_hole) holes;
	ARRAY_OF(struct code_patch) patches;
	ARRAY_OF(struct granted_stack) stacks;
	ARRAY_OF(struct placed_section) places;
};

bool patch_cubin(const struct rewrite_plan *plan, struct patched_cubin *patched, struct error *err);
void patched_cubin_free(struct patched_cubin *patched);

#endif

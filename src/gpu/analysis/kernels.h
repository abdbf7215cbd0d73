/* A cubin's kernels as attestation knows them. The list owns all that it points to. */
#ifndef WARPGUARD_GPU_ANALYSIS_KERNELS_H
#define WARPGUARD_GPU_ANALYSIS_KERNELS_H

#include "base/sha256.h"
#include "gpu/analysis/graph.h"
#include "wire/trace.h"

struct kernel_description {
	char *symbol;
	uint32_t function; /* index into the coverage's functions */
	struct sha256 identity;
	struct buffer graph; /* encoded; empty unless it was asked for */
	/* It has probes: at LEVEL_CHECK, the one for a launch from the device. The rest holds only then. */
	bool traced;
	ARRAY_OF(struct section_place) places;
	struct buffer codes; /* as in wire/trace.h */
	struct hint_layout hint;
};

struct kernel_list {
	bool launches_children;
	ARRAY_OF(struct kernel_description) kernels; /* in the order of their functions */
};

/* Every kernel of a cubin, each with its graph. */
bool kernels_of_cubin(struct slice cubin, struct kernel_list *list, struct error *err);
void kernel_list_free(struct kernel_list *list);

#endif

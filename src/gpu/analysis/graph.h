/* A kernel's reference graph: the points at which it, and all that it can call, may leave a straight line.
 * Models store it, so it has a versioned encoding, and says nothing of where its cubin keeps the code. */
#ifndef WARPGUARD_GPU_ANALYSIS_GRAPH_H
#define WARPGUARD_GPU_ANALYSIS_GRAPH_H

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"

#define NO_POINT UINT32_MAX

enum point_kind {
	POINT_BRANCH, /* conditional, or backward */
	POINT_EXIT,
	POINT_CALL,
	POINT_INDIRECT_CALL,
	POINT_JUMP,
	POINT_RETURN,
	POINT_KIND_COUNT
};

struct graph_section {
	uint64_t key; /* from its digest */
	const char *name;
};

struct graph_function {
	const char *name;
	uint32_t section;
	uint32_t begin; /* bytes into its section */
	uint32_t end;
	uint32_t entry; /* the first point that a call meets */
	bool is_driver; /* it has no code that we see, and comes back by itself */
};

/* A call's callee, or a jump's place with the first point from there. */
struct graph_target {
	uint32_t function;
	uint32_t offset;
	uint32_t point;
};

struct graph_point {
	enum point_kind kind;
	bool absolute;        /* its operand is an address, and not an offset less `base` */
	bool records_address; /* a call whose callee returns to an address */
	bool unproven;        /* a write to memory may divert it; the first release's graphs do not say */
	uint32_t function;
	uint32_t offset;
	int32_t base;
	uint32_t passed; /* the next point of a lane that does not take this one; always a later one */
	uint32_t next;   /* of a lane that takes a branch, or that comes back from a call */
	uint32_t first_target;
	uint32_t target_count;
	uint32_t unseen_count; /* those that follow its targets, and that seen.h took out; not encoded */
};

struct kernel_graph {
	bool unproven;          /* it has a site that a write to memory may divert */
	bool launches_children; /* its image can launch kernels from the device */
	const char *uncovered;  /* why no trace can show that it kept to this graph; empty if one can */
	ARRAY_OF(struct graph_section) sections;
	ARRAY_OF(struct graph_function) functions; /* the kernel first */
	ARRAY_OF(struct graph_point) points;
	ARRAY_OF(struct graph_target) targets;
};

/* These two reasons in `uncovered` stand in the way of a trace, and not of checks. */
#define UNTRACEABLE_BRANCH "it branches inside a collective region"
#define UNTRACEABLE_JUMP "it jumps to an address inside a function"

bool kernel_graph_is_checkable(const struct kernel_graph *graph);

/* Where one cubin keeps a graph's section: its place, as in wire/trace.h. */
struct section_place {
	uint64_t key;
	uint32_t place;
};

void kernel_graph_encode(const struct kernel_graph *graph, struct buffer *out);
/* Checks every index. The graph borrows its strings from `bytes`. */
bool kernel_graph_decode(struct kernel_graph *graph, struct slice bytes, struct error *err);
void kernel_graph_free(struct kernel_graph *graph);

#endif

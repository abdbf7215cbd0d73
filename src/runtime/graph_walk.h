/* Lists the kernels of a graph, with those of its child graphs and conditional bodies. */
#ifndef WARPGUARD_RUNTIME_GRAPH_WALK_H
#define WARPGUARD_RUNTIME_GRAPH_WALK_H

#include "base/array.h"
#include "runtime/kernel.h"

struct graph_kernel {
	CUgraphNode node;
	CUgraphNode top; /* the node of the outermost graph that holds it, or is it */
	CUcontext context;
	struct kernel kernel;
	bool disabled;
};

typedef ARRAY_OF(struct graph_kernel) graph_kernels;

/* Appends. What it cannot see into becomes an unknown kernel. `top` is NULL for an outermost graph. */
void graph_walk(CUgraph graph, CUgraphNode top, graph_kernels *kernels);

/* From a kernel node's parameters, as a program gives them. */
struct graph_kernel graph_kernel_of(CUgraphNode node, const struct kernel_node *params);
void graph_kernels_add(graph_kernels *kernels, struct graph_kernel kernel);

#endif

/* Lists the kernels of a graph, with those of its child graphs and conditional bodies. */
#ifndef WARPGUARD_RUNTIME_GRAPH_WALK_H
#define WARPGUARD_RUNTIME_GRAPH_WALK_H

#include "base/array.h"
#include "runtime/graph_layout.h"
#include "runtime/witness.h"

struct graph_kernel {
	CUgraphNode node; /* NULL: it stands for what we could not read */
	CUcontext context;
	struct kernel kernel;
	bool disabled;
	/* The rest only under a model. */
	bool conditional; /* it may run any number of times */
	bool device_updatable;
	struct launch_facts facts;
	/* An update may give a node another cluster, and the driver may accept that and keep the first one,
	 * as 580 does. So the first is judged too. Zeros until there has been an update. */
	unsigned first_cluster[3];
};

static inline bool graph_kernel_changed_cluster(const struct graph_kernel *entry)
{
	return entry->first_cluster[0] && memcmp(entry->first_cluster, &entry->facts.shape.of[SHAPE_CLUSTER],
	                                         sizeof(entry->first_cluster)) != 0;
}

typedef ARRAY_OF(struct graph_kernel) graph_kernels;

/* Appends. What it cannot see into becomes an unknown kernel. `layout` may be NULL. */
void graph_walk(CUgraph graph, graph_kernels *kernels, struct graph_layout *layout);
/* The same nodes, without a look at their kernels, which may have been unloaded. */
void graph_walk_names(CUgraph graph, graph_kernels *kernels);

/* From a kernel node's parameters, as a program gives them. */
struct graph_kernel graph_kernel_of(CUgraphNode node, const struct kernel_node *params);
void graph_kernels_add(graph_kernels *kernels, struct graph_kernel kernel);

#endif

/* The driver can describe any node but a conditional one, so we note its bodies when it is added. */
#include "runtime/graph_walk.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/driver.h"
#include "runtime/session.h"
#include "runtime/table.h"

struct conditional {
	CUgraph root; /* the graph whose end is this node's too */
	unsigned count;
	CUgraph bodies[];
};

struct pending_graph {
	CUgraph graph;
	bool conditional;
};

struct walk {
	ARRAY_OF(struct pending_graph) pending;
	graph_kernels *kernels;
	struct graph_layout *layout;
	bool has_model;
	bool names_only;
};

void graph_kernels_add(graph_kernels *kernels, struct graph_kernel kernel)
{
	if (!ARRAY_PUSH(kernels, kernel))
		session_fail("out of memory");
}

static struct kernel find_in(CUcontext context, CUfunction function)
{
	struct context_visit visit = context_enter(context);
	struct kernel kernel = kernel_find(function, NULL);

	context_leave(&visit);
	return kernel;
}

struct graph_kernel graph_kernel_of(CUgraphNode node, const struct kernel_node *params)
{
	CUcontext context = params->function ? NULL : params->context;
	CUfunction function = params->function ? params->function : (CUfunction)params->kernel;
	struct graph_kernel entry = {node, context, .kernel = find_in(context, function)};

	if (session_has_model())
		entry.facts = witness_facts(&entry.kernel, params->shape, params->arguments, params->extra);
	return entry;
}

/* It reads as zeros where the driver or the GPU has no such attribute. */
static bool read_attribute(CUgraphNode node, unsigned id, union attribute_value *value)
{
	CUresult result;

	*value = (union attribute_value){.all = {0}};
	result = DRIVER(cuGraphKernelNodeGetAttribute)(node, id, value);
	return result == DRIVER_OK || result == DRIVER_INVALID_VALUE || result == DRIVER_NOT_SUPPORTED;
}

static bool add_facts(struct graph_kernel *entry, const struct kernel_node *params)
{
	union attribute_value cluster;
	union attribute_value updates;

	if (!read_attribute(entry->node, ATTRIBUTE_CLUSTER, &cluster) ||
	    !read_attribute(entry->node, ATTRIBUTE_DEVICE_UPDATABLE, &updates))
		return false;
	entry->facts = witness_facts(&entry->kernel, params->shape, params->arguments, params->extra);
	witness_set_cluster(&entry->facts, cluster.cluster);
	entry->device_updatable = updates.device_updatable != 0;
	return true;
}

static bool add_kernel(struct walk *walk, CUgraphNode node, bool conditional)
{
	struct kernel_node params = {0};
	struct graph_kernel entry = {.node = node, .conditional = conditional};

	if (walk->names_only) {
		graph_kernels_add(walk->kernels, entry);
		return true;
	}
	if (DRIVER(cuGraphKernelNodeGetParams_v2)(node, &params) != DRIVER_OK)
		return false;
	entry.context = params.context;
	entry.kernel = find_in(params.context, params.function ? params.function : (CUfunction)params.kernel);
	if (!entry.kernel.load && params.function && params.kernel)
		entry.kernel = find_in(params.context, (CUfunction)params.kernel);
	if (walk->has_model && !add_facts(&entry, &params))
		return false;
	graph_kernels_add(walk->kernels, entry);
	return true;
}

static void add_graph(struct walk *walk, CUgraph graph, bool conditional)
{
	if (!ARRAY_PUSH(&walk->pending, (struct pending_graph){graph, conditional}))
		session_fail("out of memory");
}

static bool add_bodies(struct walk *walk, CUgraphNode node)
{
	const struct conditional *conditional;

	runtime_lock();
	conditional = table_get_pointer(TABLE_CONDITIONALS, node);
	for (unsigned i = 0; conditional && i < conditional->count; i++)
		add_graph(walk, conditional->bodies[i], true);
	runtime_unlock();
	return conditional != NULL;
}

static bool add_node(struct walk *walk, CUgraphNode node, bool conditional)
{
	CUgraphNodeType type;
	CUgraph child;

	if (DRIVER(cuGraphNodeGetType)(node, &type) != DRIVER_OK || type == NODE_CONDITIONAL)
		return add_bodies(walk, node);
	if (type == NODE_KERNEL)
		return add_kernel(walk, node, conditional);
	if (type != NODE_GRAPH)
		return type < NODE_CONDITIONAL;
	if (DRIVER(cuGraphChildGraphNodeGetGraph)(node, &child) != DRIVER_OK)
		return false;
	add_graph(walk, child, conditional);
	return true;
}

static bool add_nodes(struct walk *walk, struct pending_graph graph)
{
	CUgraphNode *nodes;
	size_t count = 0;
	bool complete;

	if (DRIVER(cuGraphGetNodes)(graph.graph, NULL, &count) != DRIVER_OK)
		return false;
	if (!count)
		return true;
	nodes = session_must_have(calloc(count, sizeof(CUgraphNode)));
	complete = DRIVER(cuGraphGetNodes)(graph.graph, nodes, &count) == DRIVER_OK;
	if (complete && walk->layout)
		graph_layout_add(walk->layout, nodes, count);
	for (size_t i = 0; i < count && nodes[i]; i++)
		complete &= add_node(walk, nodes[i], graph.conditional);
	free(nodes);
	return complete;
}

static bool walk_from(CUgraph graph, struct walk walk)
{
	bool complete = true;

	add_graph(&walk, graph, false);
	for (size_t i = 0; i < walk.pending.count; i++)
		complete &= add_nodes(&walk, walk.pending.items[i]);
	free(walk.pending.items);
	return complete;
}

void graph_walk(CUgraph graph, graph_kernels *kernels, struct graph_layout *layout)
{
	if (!walk_from(graph,
	               (struct walk){.kernels = kernels, .layout = layout, .has_model = session_has_model()}))
		graph_kernels_add(kernels,
		                  (struct graph_kernel){.kernel = kernel_unknown("(a node of a graph)")});
}

void graph_walk_names(CUgraph graph, graph_kernels *kernels)
{
	(void)walk_from(graph, (struct walk){.kernels = kernels, .names_only = true});
}

static bool find_root(uint64_t value, void *argument)
{
	const struct conditional *conditional = (const struct conditional *)(uintptr_t)value;
	CUgraph *graph = argument;

	for (unsigned i = 0; i < conditional->count; i++)
		if (conditional->bodies[i] == *graph)
			*graph = conditional->root;
	return false;
}

static CUresult note_node(CUresult result, const CUgraphNode *node, CUgraph graph,
                          const CUgraphNodeParams *params)
{
	struct conditional *conditional;
	size_t size;

	if (result != DRIVER_OK || params->type != NODE_CONDITIONAL)
		return result;
	size = params->conditional.size * sizeof(CUgraph);
	conditional = session_must_have(malloc(sizeof(*conditional) + size));
	conditional->root = graph;
	conditional->count = params->conditional.size;
	memcpy(conditional->bodies, params->conditional.bodies, size);
	runtime_lock();
	free(table_get_pointer(TABLE_CONDITIONALS, *node));
	table_remove(TABLE_CONDITIONALS, *node);
	table_sweep(TABLE_CONDITIONALS, find_root, &conditional->root);
	table_put(TABLE_CONDITIONALS, *node, (uintptr_t)conditional);
	runtime_unlock();
	return result;
}

CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                        CUgraphNodeParams *params)
{
	return note_node(DRIVER(cuGraphAddNode)(node, graph, after, count, params), node, graph, params);
}

CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *params)
{
	return note_node(DRIVER(cuGraphAddNode_v2)(node, graph, after, edges, count, params), node, graph,
	                 params);
}

static bool free_if_under(uint64_t value, void *graph)
{
	struct conditional *conditional = (struct conditional *)(uintptr_t)value;

	if (conditional->root != graph)
		return false;
	free(conditional);
	return true;
}

CUresult cuGraphDestroy(CUgraph graph)
{
	runtime_lock();
	table_sweep(TABLE_CONDITIONALS, free_if_under, graph);
	runtime_unlock();
	return DRIVER(cuGraphDestroy)(graph);
}

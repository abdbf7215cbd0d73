#include "host/analysis/graph.h"

#include <stdlib.h>

void host_graph_free(struct host_graph *graph)
{
	free(graph->bytes);
	free(graph->nodes.items);
	free(graph->functions.items);
	free(graph->imports.items);
	free(graph->exports.items);
	*graph = (struct host_graph){0};
}

static int compare_function(const void *function, const void *offset)
{
	return ((const struct host_function *)function)->end <= *(const uint32_t *)offset ? -1 : 1;
}

const struct host_function *host_function_at(const struct host_graph *graph, uint32_t offset)
{
	const struct host_function *functions = graph->functions.items;
	size_t i = ARRAY_LOWER_BOUND(&graph->functions, &offset, compare_function);

	return i < graph->functions.count && functions[i].begin <= offset ? &functions[i] : NULL;
}

const struct host_node *host_node_from(const struct host_graph *graph, uint32_t offset)
{
	size_t i = ARRAY_LOWER_BOUND(&graph->nodes, &offset, compare_u32);

	return i < graph->nodes.count ? &graph->nodes.items[i] : NULL;
}

const struct host_node *host_node_before(const struct host_graph *graph, uint32_t offset)
{
	size_t i = ARRAY_LOWER_BOUND(&graph->nodes, &offset, compare_u32);
	const struct host_node *node = i ? &graph->nodes.items[i - 1] : NULL;

	return node && node->offset + node->size == offset ? node : NULL;
}

const char *host_node_import(const struct host_graph *graph, const struct host_node *node)
{
	return node && node->import != HOST_NONE ? graph->imports.items[node->import].name : NULL;
}

bool host_node_makes_frame(const struct host_graph *graph, const struct host_node *node)
{
	const struct host_function *callee;

	if (node->kind != NODE_CALL || node->target != node->offset + node->size)
		return node->kind == NODE_CALL;
	callee = host_function_at(graph, node->target);
	return !callee || callee->begin == node->target;
}

/* An unwinder finds a module's tables through one of these. */
bool host_graph_has_unwinder(const struct host_graph *graph)
{
	for (size_t i = 0; i < graph->imports.count; i++)
		if (strcmp(graph->imports.items[i].name, "dl_iterate_phdr") == 0 ||
		    strcmp(graph->imports.items[i].name, "_dl_find_object") == 0)
			return true;
	return false;
}

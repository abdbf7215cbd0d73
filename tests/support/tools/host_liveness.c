/* usage: host_liveness FILE      prints where the x86-64 stubs of level check keep the flags */
#include <stdlib.h>

#include "host/twin/stack_loads.h"
#include "host/twin/x86_64/check/liveness.h"
#include "os/file.h"

static void print_kept(const struct host_graph *graph, const struct x86_liveness *liveness)
{
	if (liveness->through_pointers & LIVE_FLAGS)
		puts("every indirect call");
	for (size_t i = 0; i < graph->functions.count; i++)
		if (liveness->before[graph->functions.items[i].begin] & LIVE_FLAGS)
			printf("start of %s\n", graph->functions.items[i].name);
	for (size_t i = 0; i < graph->nodes.count; i++) {
		const struct host_node *node = &graph->nodes.items[i];
		const struct host_function *function = host_function_at(graph, node->offset);

		if (function && node->kind > NODE_JUMP && liveness->after[i] & LIVE_FLAGS)
			printf("%s in %s\n",
			       node->kind == NODE_RETURN  ? "return"
			       : node_is_call(node->kind) ? "call"
			                                  : "jump",
			       function->name);
	}
}

int main(int argc, char **argv)
{
	struct analysed_module module;
	struct x86_liveness liveness;
	struct slice file;
	struct error err;

	if (argc != 2 || !file_map(argv[1], &file, &err) || !module_analyse(&module, file, &err))
		return 2;
	bool *is_switch = twin_find_switches(&module);

	if (!is_switch || !x86_liveness_find(&liveness, &module, is_switch))
		abort();
	print_kept(&module.graph, &liveness);
	x86_liveness_free(&liveness);
	free(is_switch);
	module_free(&module);
	file_unmap(&file);
	return 0;
}

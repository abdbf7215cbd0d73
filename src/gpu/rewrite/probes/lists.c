/* A function of a linked image may return into thousands of kernels. A kernel's lists have only the ways into
 * code that it can reach, so they are no larger than its graph. */
#include "gpu/rewrite/probes/lists.h"

#include <stdlib.h>

#include "gpu/rewrite/probes/ways.h"

struct lister {
	const struct rewrite_plan *plan;
	uint32_t *reached_by; /* by function: the last kernel that reaches it, plus 1 */
	uint32_t *reached;    /* by the kernel at hand */
	uint32_t count;
	uint32_t stamp;
};

static void reach(struct lister *lister, uint32_t function)
{
	if (lister->reached_by[function] != lister->stamp)
		lister->reached[lister->count++] = function;
	lister->reached_by[function] = lister->stamp;
}

static void find_reached(struct lister *lister, uint32_t kernel)
{
	const struct points *points = lister->plan->points;

	lister->stamp = kernel + 1;
	lister->count = 0;
	reach(lister, kernel);
	for (uint32_t i = 0; i < lister->count; i++) {
		FOR_RUN (p, points->functions[lister->reached[i]].points) {
			const struct graph_point *point = &points->all.items[p];

			for (uint32_t t = 0; t < point->target_count; t++)
				reach(lister, points->targets.items[point->first_target + t].function);
		}
	}
}

static void append_list(const struct lister *lister, uint32_t index, struct buffer *out)
{
	const struct rewrite_plan *plan = lister->plan;
	struct run ways = plan->probes[index].ways;
	struct trace_list list = {point_place(plan->program, &plan->points->all.items[index]), ways.count, 0};
	size_t at = out->size;

	buffer_append(out, &list, sizeof(list));
	FOR_RUN (w, ways) {
		const struct way *way = &plan->ways.items[w];

		if (lister->reached_by[way->function] != lister->stamp)
			continue;
		buffer_append(out, &(struct trace_way){w - ways.first, way_place(plan->program, way)},
		              sizeof(struct trace_way));
		list.listed++;
	}
	buffer_patch(out, at, &list, sizeof(list));
}

bool lists_write(const struct rewrite_plan *plan)
{
	size_t count = plan->program->functions.count;
	struct lister lister = {plan, array_new(count, sizeof(uint32_t)),
	                        .reached = array_new(count, sizeof(uint32_t))};
	bool done = lister.reached_by && lister.reached;

	for (size_t k = 0; done && k < plan->kernels->kernels.count; k++) {
		struct kernel_description *kernel = &plan->kernels->kernels.items[k];

		if (!plan->traced[kernel->function])
			continue;
		find_reached(&lister, kernel->function);
		for (uint32_t i = 0; i < lister.count; i++)
			FOR_RUN (p, plan->points->functions[lister.reached[i]].points)
				if (plan->probes[p].has_ways)
					append_list(&lister, p, &kernel->ways);
		done = !kernel->ways.failed;
	}
	free(lister.reached_by);
	free(lister.reached);
	return done;
}

/* A function of a linked image may return into thousands of kernels. A kernel's list has only the ways into
 * functions that it can reach. */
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

static void append_codes(const struct lister *lister, uint32_t index, struct buffer *out)
{
	const struct rewrite_plan *plan = lister->plan;
	const struct probe *probe = &plan->probes[index];
	uint32_t place = point_place(plan->program, &plan->points->all.items[index]);

	if (probe->code && plan->treatment.trace != LEVEL_BLOCK)
		buffer_append(out, &(struct trace_code){place, probe->code, 0}, sizeof(struct trace_code));
	FOR_RUN (w, probe->ways) {
		const struct way *way = &plan->ways.items[w];

		if (lister->reached_by[way->function] == lister->stamp)
			buffer_append(out,
			              &(struct trace_code){place, way->code, way_place(plan->program, way)},
			              sizeof(struct trace_code));
	}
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
				append_codes(&lister, p, &kernel->codes);
		done = !kernel->codes.failed;
	}
	free(lister.reached_by);
	free(lister.reached);
	return done;
}

/* An indirect call or jump has a way for each target that it is allowed. A function with a return that is not
 * proven is watched: each of its returns has a way for each call of it. Any other return can only go to the
 * pending call, and needs none.
 *
 * A return to the wrong one of its ways must be sent at once, and not wait in a history. So each call of a
 * watched function has a number in its clan, which the thread keeps until the return. */
#include "gpu/rewrite/probes/ways.h"

#include <stdlib.h>

#include "gpu/rewrite/probes/codes.h"
#include "gpu/rewrite/probes/tracing.h"

/* A return's way, before those of one function are put together. */
struct homecoming {
	uint32_t callee;
	struct way way;
};

struct clan_count {
	uint32_t calls; /* that have a number */
	uint32_t watched;
	bool recurses; /* one of those */
};

struct way_planner {
	struct rewrite_plan *plan;
	const struct program *program;
	bool *watched;             /* by function */
	struct clan_count *counts; /* by clan */
	ARRAY_OF(struct homecoming) homecomings;
	bool failed;
};

uint32_t way_place(const struct program *program, const struct way *way)
{
	return section_place_of(program, way->function) + way->index;
}

static void find_watched(struct way_planner *planner, uint32_t function)
{
	const struct rewrite_plan *plan = planner->plan;
	const struct program *program = planner->program;
	struct clan_count *count = &planner->counts[clan_head(plan, function)];

	FOR_RUN (p, plan->points->functions[function].points)
		planner->watched[function] |= plan->points->all.items[p].kind == POINT_RETURN &&
		                              plan->points->all.items[p].unproven;
	count->watched += planner->watched[function];
	count->recurses |= planner->watched[function] &&
	                   program->groups.items[program->functions.items[function].group].recursive;
}

static bool is_unseen(const struct program *program, const struct site *site,
                      const struct graph_target *target)
{
	FOR_RUN (t, site->unseen)
		if (program->targets.items[t] ==
		    (site_is_call(site) ? target->function : target->offset / INSTRUCTION_SIZE))
			return true;
	return false;
}

static void add_forward_ways(struct way_planner *planner, const struct graph_point *point,
                             struct probe *probe)
{
	const struct site *site = point_site(planner->program, point);
	struct rewrite_plan *plan = planner->plan;

	probe->has_ways = true;
	probe->ways.first = (uint32_t)plan->ways.count;
	for (uint32_t t = point->first_target; t < point->first_target + point->target_count; t++) {
		const struct graph_target *target = &plan->points->targets.items[t];
		const struct way way = {target->function, target->offset / INSTRUCTION_SIZE,
		                        .pushes = point->kind != POINT_JUMP &&
		                                  planner->watched[target->function]};

		if (is_unseen(planner->program, site, target))
			continue;
		probe->may_not_push |= !way.pushes;
		planner->failed |= !ARRAY_PUSH(&plan->ways, way);
	}
	probe->ways.count = (uint32_t)plan->ways.count - probe->ways.first;
}

static void number_call(struct way_planner *planner, const struct graph_point *point, struct probe *probe)
{
	const struct rewrite_plan *plan = planner->plan;
	uint32_t *calls = &planner->counts[clan_head(plan, point->function)].calls;

	for (uint32_t t = point->first_target; t < point->first_target + point->target_count; t++) {
		uint32_t callee = plan->points->targets.items[t].function;

		if (!planner->watched[callee])
			continue;
		probe->call = probe->call ? probe->call : ++*calls;
		planner->failed |= !ARRAY_PUSH(
			&planner->homecomings,
			(struct homecoming){callee,
		                            {point->function, point->offset / INSTRUCTION_SIZE + 1,
		                             .call = probe->call}});
	}
}

static void plan_forward(struct way_planner *planner, uint32_t index)
{
	struct rewrite_plan *plan = planner->plan;
	const struct graph_point *point = &plan->points->all.items[index];
	struct probe *probe = &plan->probes[index];

	if (point->kind == POINT_CALL || point->kind == POINT_INDIRECT_CALL)
		number_call(planner, point, probe);
	if (point->kind == POINT_INDIRECT_CALL || point->kind == POINT_JUMP)
		add_forward_ways(planner, point, probe);
}

static int by_callee(const void *a, const void *b)
{
	const struct homecoming *first = a;
	const struct homecoming *second = b;

	return first->callee != second->callee ? COMPARE(first->callee, second->callee)
	                                       : COMPARE(first->way.call, second->way.call);
}

/* `next` is the first homecoming of this function or a later one. */
static void plan_returns(struct way_planner *planner, uint32_t function, size_t *next)
{
	struct rewrite_plan *plan = planner->plan;
	size_t first = *next;

	while (*next < planner->homecomings.count && planner->homecomings.items[*next].callee == function)
		++*next;
	FOR_RUN (p, plan->points->functions[function].points) {
		if (plan->points->all.items[p].kind != POINT_RETURN)
			continue;
		plan->probes[p].has_ways = true;
		plan->probes[p].ways = (struct run){(uint32_t)plan->ways.count, (uint32_t)(*next - first)};
		for (size_t i = first; i < *next; i++)
			planner->failed |= !ARRAY_PUSH(&plan->ways, planner->homecomings.items[i].way);
	}
}

static const char *check_point(const struct way_planner *planner, uint32_t index)
{
	const struct rewrite_plan *plan = planner->plan;
	const struct graph_point *point = &plan->points->all.items[index];
	const struct probe *probe = &plan->probes[index];
	bool is_coded =
		probe->has_ways || probe->code || point->kind == POINT_BRANCH || point->kind == POINT_EXIT;

	FOR_RUN (w, probe->ways)
		is_coded &= plan->ways.items[w].code != 0;
	if (!is_coded)
		return "it has a site with too many targets to trace";
	if (probe->call && point->records_address &&
	    !planner->program->functions.items[point->function].symbol)
		return "a call's address cannot be found";
	return NULL;
}

static void plan_pending_calls(struct lane_state *state, const struct clan_count *count)
{
	enum { WORD_BITS = 32 };

	state->call_bits = (uint8_t)trace_bits_for(count->calls + 1);
	state->has_older_calls = state->call_bits &&
	                         (count->recurses || (uint64_t)count->watched * state->call_bits > WORD_BITS);
}

static void plan_all(struct way_planner *planner)
{
	struct rewrite_plan *plan = planner->plan;
	uint32_t count = planner->program->own_function_count;
	size_t next = 0;

	for (uint32_t i = 0; i < count; i++)
		if (plan->traced[i])
			find_watched(planner, i);
	for (uint32_t p = 0; p < plan->points->all.count; p++)
		if (plan->traced[plan->points->all.items[p].function])
			plan_forward(planner, p);
	array_sort(planner->homecomings.items, planner->homecomings.count, sizeof(struct homecoming),
	           by_callee);
	for (uint32_t i = 0; i < count; i++)
		if (planner->watched[i])
			plan_returns(planner, i, &next);
	for (uint32_t i = 0; i < count && !planner->failed; i++) {
		plan_pending_calls(&plan->tracings[i].state, &planner->counts[i]);
		planner->failed = plan->traced[i] && !codes_plan(plan, i);
	}
	for (uint32_t p = 0; !planner->failed && p < plan->points->all.count; p++)
		if (plan->traced[plan->points->all.items[p].function])
			clan_give_up(plan, plan->points->all.items[p].function, check_point(planner, p));
}

bool ways_plan(struct rewrite_plan *plan)
{
	size_t count = plan->program->functions.count;
	struct way_planner planner = {plan, plan->program, array_new(count, sizeof(bool)),
	                              .counts = array_new(count, sizeof(struct clan_count))};

	planner.failed = !planner.watched || !planner.counts;
	if (!planner.failed)
		plan_all(&planner);
	free(planner.watched);
	free(planner.counts);
	free(planner.homecomings.items);
	return !planner.failed;
}

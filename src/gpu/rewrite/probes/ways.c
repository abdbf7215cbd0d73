/* An indirect call or jump has a way for each target that it is allowed. A function with a return that is not
 * proven is watched: each of its returns has a way for each call of it. Any other return can only go to the
 * pending call, and needs none.
 *
 * A return to the wrong one of its ways must be sent at once, and not wait in a history. So each call of a
 * watched function has a number in its clan, which the thread keeps until the return. */
#include "gpu/rewrite/probes/ways.h"

#include <stdlib.h>

#include "gpu/rewrite/probes/tracing.h"

/* A return's way, before those of one function are put together. */
struct homecoming {
	uint32_t callee;
	struct way way;
};

struct way_planner {
	struct rewrite_plan *plan;
	const struct program *program;
	bool *watched;   /* by function */
	uint32_t *calls; /* by clan: how many have a number */
	ARRAY_OF(struct homecoming) homecomings;
	bool failed;
};

uint32_t way_place(const struct program *program, const struct way *way)
{
	return section_place_of(program, way->function) + way->index;
}

static void plan_choices(struct way_planner *planner, uint32_t function)
{
	const struct rewrite_plan *plan = planner->plan;
	struct run points = plan->points->functions[function].points;
	bool by_block = plan->treatment.trace == LEVEL_BLOCK;
	uint32_t choices = 0;

	FOR_RUN (p, points) {
		const struct graph_point *point = &plan->points->all.items[p];

		plan->probes[p].choice = by_block ? 1 : choices;
		choices += point_is_choice(point);
		planner->watched[function] |= point->kind == POINT_RETURN && point->unproven;
	}
	FOR_RUN (p, points)
		plan->probes[p].choice_bits = (uint8_t)(by_block ? 1 : trace_choice_bits(choices));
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

/* Adds the ways that lead into watched functions, or else the others. */
static void add_forward_ways(struct way_planner *planner, const struct graph_point *point, bool pushing)
{
	const struct site *site = point_site(planner->program, point);
	struct rewrite_plan *plan = planner->plan;

	for (uint32_t t = point->first_target; t < point->first_target + point->target_count; t++) {
		const struct graph_target *target = &plan->points->targets.items[t];

		if ((point->kind != POINT_JUMP && planner->watched[target->function]) == pushing &&
		    !is_unseen(planner->program, site, target))
			planner->failed |=
				!ARRAY_PUSH(&plan->ways, (struct way){target->function,
			                                              target->offset / INSTRUCTION_SIZE, 0});
	}
}

static void number_call(struct way_planner *planner, const struct graph_point *point, struct probe *probe)
{
	const struct rewrite_plan *plan = planner->plan;
	uint32_t *calls = &planner->calls[clan_head(plan, point->function)];

	for (uint32_t t = point->first_target; t < point->first_target + point->target_count; t++) {
		uint32_t callee = plan->points->targets.items[t].function;

		if (!planner->watched[callee])
			continue;
		probe->call = probe->call ? probe->call : ++*calls;
		planner->failed |=
			!ARRAY_PUSH(&planner->homecomings,
		                    (struct homecoming){callee,
		                                        {point->function,
		                                         point->offset / INSTRUCTION_SIZE + 1, probe->call}});
	}
}

static void plan_forward(struct way_planner *planner, uint32_t index)
{
	struct rewrite_plan *plan = planner->plan;
	const struct graph_point *point = &plan->points->all.items[index];
	struct probe *probe = &plan->probes[index];

	if (point->kind == POINT_CALL || point->kind == POINT_INDIRECT_CALL)
		number_call(planner, point, probe);
	if (point->kind != POINT_INDIRECT_CALL && point->kind != POINT_JUMP)
		return;
	probe->has_ways = true;
	probe->ways.first = (uint32_t)plan->ways.count;
	add_forward_ways(planner, point, true);
	probe->pushing_ways = (uint32_t)plan->ways.count - probe->ways.first;
	add_forward_ways(planner, point, false);
	probe->ways.count = (uint32_t)plan->ways.count - probe->ways.first;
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
	struct run ways = {(uint32_t)plan->ways.count, 0};

	for (; *next < planner->homecomings.count && planner->homecomings.items[*next].callee == function;
	     ++*next, ways.count++)
		planner->failed |= !ARRAY_PUSH(&plan->ways, planner->homecomings.items[*next].way);
	FOR_RUN (p, plan->points->functions[function].points) {
		if (plan->points->all.items[p].kind == POINT_RETURN) {
			plan->probes[p].has_ways = true;
			plan->probes[p].ways = ways;
		}
	}
}

static const char *check_point(const struct way_planner *planner, uint32_t index)
{
	const struct program *program = planner->program;
	const struct graph_point *point = &planner->plan->points->all.items[index];
	const struct probe *probe = &planner->plan->probes[index];
	struct lane_state *state = &clan_of(planner->plan, point->function)->state;

	if (probe->choice_bits + trace_bits_for(probe->ways.count) > TRACE_HISTORY_BITS)
		return "it has a site with too many targets to trace";
	state->call_bits =
		(uint8_t)trace_bits_for(planner->calls[clan_head(planner->plan, point->function)] + 1);
	if (probe->call && point->records_address && !program->functions.items[point->function].symbol)
		return "a call's address cannot be found";
	return NULL;
}

static void plan_all(struct way_planner *planner)
{
	const struct rewrite_plan *plan = planner->plan;
	uint32_t count = planner->program->own_function_count;
	size_t next = 0;

	for (uint32_t i = 0; i < count; i++)
		if (plan->traced[i])
			plan_choices(planner, i);
	for (uint32_t p = 0; p < plan->points->all.count; p++)
		if (plan->traced[plan->points->all.items[p].function])
			plan_forward(planner, p);
	array_sort(planner->homecomings.items, planner->homecomings.count, sizeof(struct homecoming),
	           by_callee);
	for (uint32_t i = 0; i < count; i++)
		if (planner->watched[i])
			plan_returns(planner, i, &next);
	for (uint32_t p = 0; p < plan->points->all.count; p++)
		if (plan->traced[plan->points->all.items[p].function])
			clan_give_up(plan, plan->points->all.items[p].function, check_point(planner, p));
}

bool ways_plan(struct rewrite_plan *plan)
{
	size_t count = plan->program->functions.count;
	struct way_planner planner = {plan, plan->program, array_new(count, sizeof(bool)),
	                              .calls = array_new(count, sizeof(uint32_t))};

	planner.failed = !planner.watched || !planner.calls;
	if (!planner.failed)
		plan_all(&planner);
	free(planner.watched);
	free(planner.calls);
	free(planner.homecomings.items);
	return !planner.failed;
}

#include "verify/gpu/party.h"

static bool is_aimed_at(const struct replay_route *route, const struct graph_point *point,
                        const struct taken *taken, const struct graph_target *target)
{
	if (point->kind == POINT_CALL)
		return true;
	if (taken->form == TARGET_NAMED)
		return taken->named == route_place(route, target->function, target->offset);
	return !point->absolute && taken->value != TRACE_FAR_TARGET &&
	       (int64_t)taken->value + point->base == target->offset;
}

const struct graph_target *taken_target(const struct replay_route *route, const struct taken *taken,
                                        uint32_t first, uint32_t count)
{
	const struct graph_point *point = &route->graph->points.items[taken->step->point];

	for (uint32_t i = first; i < first + count; i++)
		if (is_aimed_at(route, point, taken, &route->graph->targets.items[i]))
			return &route->graph->targets.items[i];
	return NULL;
}

static bool returns_to(const struct replay_route *route, const struct taken *taken, const struct call *call)
{
	const struct kernel_graph *graph = route->graph;
	const struct graph_point *ret = &graph->points.items[taken->step->point];
	const struct graph_point *made = route_call(route, call->number);
	uint64_t value = taken->value;

	if (taken->form == TARGET_PROVEN)
		return true;
	if (taken->form == TARGET_NAMED)
		return taken->named == route_place(route, made->function, made->offset) + 1;
	if (ret->absolute)
		return made->records_address && value + (uint64_t)(int64_t)ret->base == call->return_address;
	return graph->functions.items[made->function].section ==
	               graph->functions.items[ret->function].section &&
	       value != TRACE_FAR_TARGET &&
	       (int64_t)value + ret->base == (int64_t)made->offset + INSTRUCTION_SIZE;
}

static bool follow_return(const struct replay_route *route, const struct taken *taken,
                          const struct call_pool *pool, struct party *party)
{
	struct call_stack calls = party->calls;
	struct call call;

	if (!calls_pop(pool, &calls, route->call_bits, &call) || !returns_to(route, taken, &call))
		return false;
	const struct graph_point *made = route_call(route, call.number);

	party->position = route_position(route, made->function, made->next);
	party->calls = calls;
	return true;
}

enum party_fate party_follow(const struct replay_route *route, const struct taken *taken,
                             struct call_pool *pool, struct party *party)
{
	const struct step *step = taken->step;

	if (!step_follows(step, party->position))
		return DIVERTED;
	if (step->kind == POINT_EXIT)
		return EXITS;
	if (step->kind == POINT_RETURN)
		return follow_return(route, taken, pool, party) ? GOES_ON : DIVERTED;
	if (step->kind == POINT_BRANCH) {
		party->position = step->next;
		return GOES_ON;
	}
	const struct graph_point *point = &route->graph->points.items[step->point];
	const struct graph_target *target =
		taken_target(route, taken, point->first_target, point->target_count);
	if (!target)
		return DIVERTED;
	if (route->taken && !route->taken[target - route->graph->targets.items])
		route->taken[target - route->graph->targets.items] = true;
	const struct graph_function *function = &route->graph->functions.items[target->function];
	if (step->kind == POINT_JUMP || function->is_driver) {
		party->position = step->kind == POINT_JUMP
		                          ? route_position(route, target->function, target->point)
		                          : step->next;
		return GOES_ON;
	}
	struct call_stack calls = party->calls;

	if (!calls_push(pool, &calls, route->call_bits,
	                (struct call){step->call, point->records_address ? taken->value : 0}))
		return TOO_DEEP;
	party->position = route_position(route, target->function, function->entry);
	party->calls = calls;
	return GOES_ON;
}

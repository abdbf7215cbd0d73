#include "verify/gpu/party.h"

void calls_release(struct call_pool *pool, uint32_t call)
{
	while (call != NO_CALL && --pool->calls.items[call].users == 0) {
		uint32_t below = pool->calls.items[call].below;

		pool->calls.items[call].below = pool->free;
		pool->free = call;
		call = below;
	}
}

/* The new call takes over the party's hold on the old one. A call that was made lately, on the same stack, is
 * shared, so that equal stacks mostly have one number. */
static bool push(struct call_pool *pool, struct party *party, const struct taken *taken)
{
	const struct call call = {party->call, 1, taken->step->point, taken->value};
	uint32_t *recent =
		&pool->recent[hash_to_bits(call.below * HINT_MULTIPLIER + call.point, RECENT_CALL_BITS)];
	uint32_t index = pool->free;

	if (*recent != NO_CALL && pool->calls.items[*recent].users &&
	    calls_are_same(&pool->calls.items[*recent], &call)) {
		index = *recent;
		calls_hold(pool, index);
		calls_release(pool, party->call);
	} else if (index != NO_CALL) {
		pool->free = pool->calls.items[index].below;
		pool->calls.items[index] = call;
	} else if (pool->calls.count < MOST_CALLS && (pool->calls.count || ARRAY_PUSH(&pool->calls, call)) &&
	           ARRAY_PUSH(&pool->calls, call)) {
		index = (uint32_t)pool->calls.count - 1;
	} else {
		return false;
	}
	party->call = *recent = index;
	return true;
}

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
	const struct graph_point *made = &graph->points.items[call->point];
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

static bool follow_return(const struct replay_route *route, const struct taken *taken, struct call_pool *pool,
                          struct party *party)
{
	const struct kernel_graph *graph = route->graph;

	if (party->call == NO_CALL)
		return false;
	const struct call call = pool->calls.items[party->call];
	if (!returns_to(route, taken, &call))
		return false;
	party->position = route_position(route, graph->points.items[call.point].function,
	                                 graph->points.items[call.point].next);
	calls_hold(pool, call.below);
	calls_release(pool, party->call);
	party->call = call.below;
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
	if (step->kind == POINT_JUMP)
		party->position = route_position(route, target->function, target->point);
	else if (function->is_driver)
		party->position = step->next;
	else if (push(pool, party, taken))
		party->position = route_position(route, target->function, function->entry);
	else
		return TOO_DEEP;
	return GOES_ON;
}

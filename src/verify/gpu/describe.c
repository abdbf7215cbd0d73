#include "verify/gpu/describe.h"

#include <inttypes.h>

#include "result/message.h"

static struct named_place in_words(const char *format, ...) PRINTF_LIKE(1);

static struct named_place in_words(const char *format, ...)
{
	struct named_place place = {.function = NULL};

	FORMAT_MESSAGE(place.text, format);
	return place;
}

static struct named_place in_function(const struct kernel_graph *graph, uint32_t function, uint32_t offset)
{
	const struct graph_function *named = &graph->functions.items[function];

	if (!named->name[0])
		return in_words("offset 0x%" PRIx32, offset);
	return (struct named_place){named->name, .offset = offset - named->begin};
}

/* `beside` is any function of the section. */
static bool find_in_section(const struct kernel_graph *graph, uint32_t beside, uint64_t offset,
                            struct named_place *place)
{
	for (uint32_t i = 0; i < graph->functions.count; i++) {
		const struct graph_function *function = &graph->functions.items[i];

		if (function->section == graph->functions.items[beside].section &&
		    function->begin <= offset && offset < function->end) {
			*place = in_function(graph, i, (uint32_t)offset);
			return true;
		}
	}
	return false;
}

/* Each pending call tells where its own section was loaded. */
static struct named_place name_address(const struct replay_route *route, const struct call_pool *pool,
                                       struct call_stack calls, uint64_t address)
{
	struct named_place place = in_words("address 0x%" PRIx64, address);

	for (struct call call; calls_pop(pool, &calls, route->call_bits, &call);) {
		const struct graph_point *point = route_call(route, call.number);
		uint64_t section = call.return_address - point->offset - INSTRUCTION_SIZE;

		if (call.return_address &&
		    find_in_section(route->graph, point->function, address - section, &place))
			break;
	}
	return place;
}

static struct named_place name_offset(const struct kernel_graph *graph, const struct graph_point *point,
                                      uint64_t value)
{
	uint64_t offset = value + (uint64_t)(int64_t)point->base;
	struct named_place place = in_words("offset 0x%" PRIx64, offset);

	if (value == TRACE_FAR_TARGET)
		return in_words("an offset past 4 GiB");
	(void)find_in_section(graph, point->function, offset, &place);
	return place;
}

static bool find_place(const struct replay_route *route, uint32_t place, struct named_place *found)
{
	const struct kernel_graph *graph = route->graph;

	for (uint32_t i = 0; i < graph->functions.count; i++) {
		const struct graph_function *function = &graph->functions.items[i];
		uint64_t offset = (uint64_t)(place - route->places[function->section]) * INSTRUCTION_SIZE;

		if (offset == function->begin || (function->begin < offset && offset < function->end)) {
			*found = in_function(graph, i, (uint32_t)offset);
			return true;
		}
	}
	return false;
}

static const struct graph_point *pending_call(const struct replay_route *route, const struct call_pool *pool,
                                              struct call_stack calls)
{
	struct call call;

	return calls_pop(pool, &calls, route->call_bits, &call) ? route_call(route, call.number) : NULL;
}

/* A history has no target in full, so what it names is all that is known. */
static bool find_named(const struct replay_route *route, const struct party *party, const struct taken *taken,
                       const struct call_pool *pool, struct named_place *found)
{
	const struct kernel_graph *graph = route->graph;

	if (!(taken->named & TRACE_GUESS_BIT))
		return (taken->named && find_place(route, taken->named, found)) || taken->is_in_history;
	const struct graph_point *call = pending_call(route, pool, party->calls);

	return call && find_in_section(graph, call->function,
	                               (uint64_t)graph->functions.items[call->function].begin +
	                                       (taken->named & ~TRACE_GUESS_BIT),
	                               found);
}

static struct named_place name_target(const struct replay_route *route, const struct party *party,
                                      const struct taken *taken, const struct call_pool *pool)
{
	const struct kernel_graph *graph = route->graph;
	const struct graph_point *point = &graph->points.items[taken->step->point];
	struct named_place place = in_words("code outside the kernel's graph");

	if (taken->form == TARGET_PROVEN)
		return in_words("a return");
	if (taken->form == TARGET_NAMED && find_named(route, party, taken, pool, &place))
		return place;
	return point->absolute ? name_address(route, pool, party->calls, taken->value)
	                       : name_offset(graph, point, taken->value);
}

static struct named_place name_position(const struct replay_route *route, uint32_t position)
{
	const struct kernel_graph *graph = route->graph;

	if (route->level != LEVEL_BLOCK)
		return in_function(graph, position, graph->functions.items[position].begin);
	for (size_t i = 0; i < graph->points.count; i++)
		if (route->positions[i] == position)
			return in_function(graph, graph->points.items[i].function,
			                   graph->points.items[i].offset);
	return in_words("no way on");
}

static void describe_edge(struct diversion *diversion, const struct replay_route *route,
                          const struct party *party, const struct taken *taken, const struct call_pool *pool)
{
	const struct kernel_graph *graph = route->graph;
	const struct graph_point *point = &graph->points.items[taken->step->point];

	diversion->observed = name_target(route, party, taken, pool);
	if (point->kind != POINT_RETURN) {
		diversion->kind = point->kind == POINT_JUMP ? "indirect_jump" : "indirect_call";
		diversion->expected =
			in_words("one of %" PRIu32 " target%s%s", point->target_count,
		                 point->target_count == 1 ? "" : "s", point->unseen_count ? " (seen)" : "");
		diversion->narrowed = point;
		diversion->unseen = taken_target(route, taken, point->first_target + point->target_count,
		                                 point->unseen_count);
		if (diversion->unseen)
			diversion->observed =
				in_function(graph, diversion->unseen->function, diversion->unseen->offset);
		return;
	}
	const struct graph_point *call = pending_call(route, pool, party->calls);

	diversion->kind = "return";
	diversion->expected = call ? in_function(graph, call->function, call->offset + INSTRUCTION_SIZE)
	                           : in_words("no return: no call is pending");
}

void note_diversion(struct replay_findings *findings, const struct warp *warp, const struct party *party,
                    const struct taken *taken, const struct call_pool *pool, bool joins)
{
	const struct kernel_graph *graph = warp->route->graph;
	struct diversion diversion = {warp->kernel, warp->grid, warp->number, party->lanes, .kind = "path"};
	size_t kept = findings->diversions.count;

	if (warp->route->is_excluded) {
		findings->excused_count++;
		return;
	}
	if (joins) {
		if (kept && kept < REPLAY_KEPT_DIVERSIONS)
			findings->diversions.items[kept - 1].lanes |= party->lanes;
		return;
	}
	findings->diversion_count++;
	if (kept >= REPLAY_KEPT_DIVERSIONS)
		return;
	for (size_t i = 0; i < findings->tallies.count; i++)
		if (findings->tallies.items[i].kernel == warp->kernel &&
		    findings->tallies.items[i].grid == warp->grid)
			diversion.earlier += findings->tallies.items[i].threads;
	diversion.observed = in_words("code outside the kernel's graph");
	if (taken->step->point != NO_POINT) {
		const struct graph_point *point = &graph->points.items[taken->step->point];
		const struct graph_function *function = &graph->functions.items[point->function];

		diversion.section = graph->sections.items[function->section].name;
		diversion.site_offset = point->offset;
		diversion.function = function->name;
		diversion.observed = in_function(graph, point->function, point->offset);
	}
	if (!taken->astray && step_follows(taken->step, party->position))
		describe_edge(&diversion, warp->route, party, taken, pool);
	else
		diversion.expected = name_position(warp->route, party->position);
	if (!ARRAY_PUSH(&findings->diversions, diversion))
		findings->broken = "the verifier ran out of memory";
}

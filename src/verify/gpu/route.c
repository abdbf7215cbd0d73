#include "verify/gpu/route.h"

#include <stdlib.h>

enum { STEP_SLOTS = 8 }; /* for each point: a collision costs a mispredicted branch */

static int compare_keys(const void *a, const void *b)
{
	return COMPARE(((const struct section_place *)a)->key, ((const struct section_place *)b)->key);
}

static bool place_sections(struct replay_route *route, const struct section_place *places, size_t count,
                           struct error *err)
{
	struct section_place *sorted = array_new(count, sizeof(*sorted));
	bool done = sorted || FAIL_NO_MEMORY(err);

	for (size_t i = 0; done && i < count; i++)
		sorted[i] = places[i];
	if (done)
		array_sort(sorted, count, sizeof(*sorted), compare_keys);
	for (size_t i = 0; done && i < route->graph->sections.count; i++) {
		const struct graph_section *section = &route->graph->sections.items[i];
		const struct section_place *found =
			array_find(sorted, count, sizeof(*sorted),
		                   &(struct section_place){.key = section->key}, compare_keys);

		if (found)
			route->places[i] = found->place;
		else
			done = FAIL(err, "the prover did not say where section %s lies", section->name);
	}
	free(sorted);
	return done;
}

/* `passed` makes the points a forest, whose roots are the last ones. Numbered depth first, the points that
 * lead to one follow it. `sizes` gets how many those are, with itself. */
static bool number_points(struct replay_route *route, uint32_t *sizes)
{
	const struct graph_point *points = route->graph->points.items;
	size_t count = route->graph->points.count;
	uint32_t *free_below = array_new(count, sizeof(*free_below));
	uint32_t free_root = 0;

	if (!free_below)
		return false;
	for (size_t i = 0; i < count; i++) {
		sizes[i]++;
		if (points[i].passed != NO_POINT)
			sizes[points[i].passed] += sizes[i];
	}
	for (size_t i = count; i-- > 0;) {
		uint32_t *next = points[i].passed == NO_POINT ? &free_root : &free_below[points[i].passed];

		route->positions[i] = *next;
		free_below[i] = *next + 1;
		*next += sizes[i];
	}
	free(free_below);
	return true;
}

static bool add_steps(struct replay_route *route, const uint32_t *sizes, struct error *err)
{
	const struct kernel_graph *graph = route->graph;
	uint32_t calls = 0;

	route->steps[graph->points.count] = (struct step){.first_position = NO_POINT, .point = NO_POINT};
	for (size_t i = 0; i < (size_t)1 << route->index_bits; i++)
		route->index[i] = (uint32_t)graph->points.count;
	for (uint32_t i = 0; i < graph->points.count; i++) {
		const struct graph_point *point = &graph->points.items[i];
		uint32_t place = route_place(route, point->function, point->offset);
		uint32_t *slot = route_slot(route, place);

		if (*slot != graph->points.count)
			return FAIL(err, "the prover said that two sections lie in one place");
		route->steps[i] = (struct step){place,
		                                route_position(route, point->function, i),
		                                route->level == LEVEL_BLOCK ? sizes[i] : 1,
		                                route_position(route, point->function, point->next),
		                                i,
		                                calls,
		                                point->kind};
		if (route->level == LEVEL_BLOCK || point->kind != POINT_BRANCH)
			*slot = i;
		if (point->kind == POINT_CALL || point->kind == POINT_INDIRECT_CALL)
			route->calls[calls++] = i;
	}
	route->call_bits = calls > 1 ? trace_bits_for(calls) : 1;
	route->call_mask = (UINT64_C(1) << route->call_bits) - 1;
	return true;
}

static uint32_t after_bit(const struct replay_route *route, uint32_t position, bool is_taken)
{
	if (position == route_dead_end(route))
		return position;
	const struct graph_point *point = &route->graph->points.items[route->points[position]];
	uint32_t next = !is_taken ? point->passed : point->kind == POINT_BRANCH ? point->next : NO_POINT;

	return next == NO_POINT ? route_dead_end(route) : route->positions[next];
}

static bool list_hops(struct replay_route *route)
{
	uint32_t dead_end = route_dead_end(route);

	route->hops = array_new(dead_end + (size_t)1, HOP_ROWS * sizeof(*route->hops));
	route->points = array_new(dead_end, sizeof(*route->points));
	if (!route->hops || !route->points)
		return false;
	for (uint32_t i = 0; i < dead_end; i++)
		route->points[route->positions[i]] = i;
	for (uint32_t position = 0; position <= dead_end; position++) {
		uint32_t *rows = &route->hops[(size_t)position * HOP_ROWS];
		uint32_t after[HOP_ROWS] = {[TRACE_EMPTY_HISTORY] = position}; /* by a short history */

		for (uint32_t bits = TRACE_EMPTY_HISTORY; bits < HOP_ROWS; bits++) {
			if (bits != TRACE_EMPTY_HISTORY)
				after[bits] = after_bit(route, after[bits / 2], bits % 2);
			rows[bits ^ HOP_ROW] = after[bits] * HOP_ROWS;
		}
		rows[HOP_ROW] = position * HOP_ROWS + HOP_ROW;
	}
	return true;
}

static size_t position_count(const struct replay_route *route)
{
	return route->level == LEVEL_BLOCK ? route->graph->points.count : route->graph->functions.count;
}

static int compare_codes(const void *a, const void *b)
{
	const struct route_code *first = a;
	const struct route_code *second = b;

	return first->position != second->position ? COMPARE(first->position, second->position)
	                                           : COMPARE(first->bits, second->bits);
}

bool route_add_codes(struct replay_route *route, struct slice list, struct error *err)
{
	size_t count = 0;

	route->codes = array_new(list.size / sizeof(struct trace_code), sizeof(*route->codes));
	if (!route->codes)
		return FAIL_NO_MEMORY(err);
	for (uint64_t at = 0; at < list.size; at += sizeof(struct trace_code)) {
		struct trace_code code;

		if (!slice_read(list, at, &code, sizeof(code)) || code.bits <= TRACE_EMPTY_HISTORY)
			return FAIL(err, "the prover's list of its targets is malformed");
		const struct step *step = route_step(route, code.place);
		unsigned length = packed_bits(code.bits);

		if (step->point != NO_POINT && step->kind != POINT_BRANCH && step->kind != POINT_EXIT)
			route->codes[count++] =
				(struct route_code){step->first_position, code.bits << (32 - length), length,
			                            step->point, code.target};
	}
	array_sort(route->codes, count, sizeof(*route->codes), compare_codes);
	for (size_t i = 0; i < count; i++)
		route->first_codes[route->codes[i].position + 1]++;
	for (size_t i = 0; i < position_count(route); i++)
		route->first_codes[i + 1] += route->first_codes[i];
	return true;
}

const struct route_code *route_code(const struct replay_route *route, uint32_t position, uint32_t bits)
{
	size_t count = route->first_codes[position + 1] - route->first_codes[position];

	if (!count)
		return NULL;
	const struct route_code *code = &route->codes[route->first_codes[position]];

	for (; count > 1; count -= count / 2)
		code += code[count / 2].bits <= bits ? count / 2 : 0;
	return (code->bits ^ bits) >> (32 - code->length) ? NULL : code;
}

struct replay_route *route_new(const struct kernel_graph *graph, enum level level,
                               const struct section_place *places, size_t place_count, struct error *err)
{
	static _Atomic uint64_t next_serial;
	struct replay_route *route = calloc(1, sizeof(*route));
	uint32_t *sizes = array_new(graph->points.count, sizeof(*sizes));
	unsigned bits = 2;

	while ((size_t)1 << bits < STEP_SLOTS * graph->points.count)
		bits++;
	if (route)
		*route = (struct replay_route){
			graph,
			.serial =
				atomic_fetch_add(&next_serial, graph->points.count + graph->functions.count),
			.level = level,
			.places = array_new(graph->sections.count, sizeof(uint32_t)),
			.positions = array_new(graph->points.count, sizeof(uint32_t)),
			.steps = array_new(graph->points.count + 1, sizeof(struct step)),
			.index = array_new((size_t)1 << bits, sizeof(uint32_t)),
			.index_bits = bits,
			.calls = array_new(graph->points.count, sizeof(uint32_t))};
	bool done = (route && sizes && route->places && route->positions && route->steps && route->index &&
	             route->calls && number_points(route, sizes) &&
	             (route->first_codes = array_new(position_count(route) + 1, sizeof(uint32_t)))) ||
	            FAIL_NO_MEMORY(err);
	done = done && place_sections(route, places, place_count, err) && add_steps(route, sizes, err) &&
	       (level != LEVEL_BLOCK || list_hops(route) || FAIL_NO_MEMORY(err));
	free(sizes);
	if (done)
		return route;
	route_free(route);
	return NULL;
}

size_t route_weight(const struct replay_route *route)
{
	return (sizeof(*route->index) << route->index_bits) +
	       route->graph->points.count *
	               (sizeof(struct step) + (route->hops ? HOP_ROWS * sizeof(*route->hops) : 0));
}

void route_free(struct replay_route *route)
{
	if (!route)
		return;
	free(route->places);
	free(route->positions);
	free(route->steps);
	free(route->index);
	free(route->codes);
	free(route->first_codes);
	free(route->points);
	free(route->calls);
	free(route->hops);
	free(route->taken);
	free(route);
}

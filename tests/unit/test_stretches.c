/* Histories of random walks through random graphs, at both levels. A kernel loops for ever, and calls
 * functions that call one another. Every other function has a return that is not proven. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mix.h"
#include "verify/gpu/replay.h"

enum { FUNCTIONS = 5, POINTS_EACH = 7, POINTS = FUNCTIONS * POINTS_EACH, SECTION = 100, LANES = 32 };
enum { MOST_DEPTH = 200, WAY_BITS = 6, WIDEST_STEP = POINTS_EACH + WAY_BITS };

#define AT(point) ((point)*2 * INSTRUCTION_SIZE)
#define PLACE(point) (SECTION + (point)*2)

static struct knowledge knowledge;

static struct graph_point points[POINTS];
static struct replay_route *route;
static uint64_t seed;

struct walker {
	uint32_t point; /* the next that it meets */
	unsigned depth;
	unsigned wanted_depth;
	uint32_t calls[MOST_DEPTH];
};

static uint32_t below(uint32_t bound)
{
	return (uint32_t)((seed = mix(seed, 1)) % bound);
}

/* Each function begins with a call. The one branch that goes back ends the kernel. */
static struct graph_point random_point(uint32_t index)
{
	uint32_t function = index / POINTS_EACH;
	uint32_t later = POINTS_EACH - 1 - index % POINTS_EACH;
	struct graph_point point = {POINT_CALL, .function = function, .offset = AT(index),
	                            .passed = index + 1, .next = index + 1};

	if (!later) {
		point.kind = function ? POINT_RETURN : POINT_BRANCH;
		point.unproven = function % 2;
		point.passed = NO_POINT;
		point.next = function ? NO_POINT : 0;
	} else if (index % POINTS_EACH && below(3)) {
		point.kind = POINT_BRANCH;
		point.next += below(later);
	} else {
		point.first_target = 1 + below(FUNCTIONS - 1);
		point.target_count = 1;
	}
	return point;
}

/* At function level, a point's bits are a 1 for each later point of its function, and a 0. */
static uint32_t with_choice(uint32_t history, uint32_t index, bool is_taken)
{
	if (route->level == LEVEL_BLOCK)
		return history << 1 | is_taken;
	if (!is_taken || points[index].kind == POINT_BRANCH)
		return history;
	for (uint32_t later = index + 1; later % POINTS_EACH; later++)
		history = history << 1 | 1;
	return history << 1;
}

/* A return's way adds the number of the call's point. */
static void add_codes(void)
{
	static struct trace_code codes[POINTS * POINTS];
	size_t count = 0;
	struct error err;

	for (uint32_t i = 0; i < POINTS; i++) {
		uint32_t choice = with_choice(TRACE_EMPTY_HISTORY, i, true);

		for (uint32_t way = 0; points[i].kind == POINT_RETURN && points[i].unproven && way < POINTS;
		     way++)
			codes[count++] =
				(struct trace_code){PLACE(i), choice << WAY_BITS | way, PLACE(way) + 1};
		if (route->level != LEVEL_BLOCK && points[i].kind != POINT_BRANCH && !points[i].unproven)
			codes[count++] = (struct trace_code){PLACE(i), choice, 0};
	}
	assert_true(
		route_add_codes(route, (struct slice){(const uint8_t *)codes, count * sizeof(*codes)}, &err));
}

static void make_route(enum level level)
{
	static struct graph_section section = {1, ".text.all"};
	static struct graph_function functions[FUNCTIONS];
	static struct graph_target targets[FUNCTIONS];
	static struct kernel_graph graph = {true,
	                                    false,
	                                    "",
	                                    {&section, 1, 1},
	                                    {functions, FUNCTIONS, FUNCTIONS},
	                                    {points, POINTS, POINTS},
	                                    {targets, FUNCTIONS, FUNCTIONS}};
	struct error err;

	for (uint32_t i = 0; i < FUNCTIONS; i++) {
		uint32_t first = i * POINTS_EACH;

		functions[i] =
			(struct graph_function){"any", 0, AT(first), AT(first + POINTS_EACH), .entry = first};
		targets[i] = (struct graph_target){i, AT(first), NO_POINT};
	}
	for (uint32_t i = 0; i < POINTS; i++)
		points[i] = random_point(i);
	route = route_new(&graph, level, &(struct section_place){1, SECTION}, 1, &err);
	assert_non_null(route);
	add_codes();
}

static const struct replay_route *find_route(void *context, uint32_t kernel)
{
	(void)context;
	(void)kernel;
	return route;
}

static struct replay *enter_warp(struct path_watcher watcher)
{
	struct replay *replay = replay_new((struct route_finder){find_route, NULL}, 0);

	assert_non_null(replay);
	replay_watch(replay, watcher);
	replay_feed(replay, &knowledge, &(struct trace_record){TRACE_ENTER, 0, UINT32_MAX, 1}, 1);
	return replay;
}

static uint32_t take_step(struct walker *walker, uint32_t history)
{
	uint32_t index = walker->point;
	const struct graph_point *point = &points[index];
	bool is_taken =
		point->passed == NO_POINT ||
		(point->kind == POINT_BRANCH ? below(2) : walker->depth < walker->wanted_depth && below(3));

	history = with_choice(history, index, is_taken);
	walker->point = is_taken ? point->next : point->passed;
	if (is_taken && point->kind == POINT_CALL) {
		walker->calls[walker->depth++] = index;
		walker->point = point->first_target * POINTS_EACH;
	} else if (point->kind == POINT_RETURN) {
		uint32_t call = walker->calls[--walker->depth];

		walker->point = points[call].next;
		history = point->unproven ? history << WAY_BITS | call : history;
	}
	return history;
}

static struct trace_record stretch_of(const struct walker *walker, uint32_t lanes, uint32_t history)
{
	uint32_t point =
		route->level == LEVEL_BLOCK ? walker->point : walker->point - walker->point % POINTS_EACH;

	return (struct trace_record){(uint32_t)TRACE_STRETCH << TRACE_KIND_SHIFT | PLACE(point), 0, lanes,
	                             history};
}

/* Gives a history of good steps, which may be short. The walker heads for a depth of at most `depth`. */
static struct trace_record walk(struct walker *walker, uint32_t lanes, unsigned depth)
{
	uint32_t history = TRACE_EMPTY_HISTORY;

	if (!below(16))
		walker->wanted_depth = below(depth);
	for (unsigned steps = 1 + below(40); steps && history <= UINT32_MAX >> WIDEST_STEP; steps--)
		history = take_step(walker, history);
	return stretch_of(walker, lanes, history);
}

/* The walker returns as far as the next return that has ways, and there names another call. False if it comes
 * back to the kernel first. */
static bool return_astray(struct walker *walker, struct replay *replay, uint32_t lanes)
{
	walker->wanted_depth = 0;
	while (walker->depth) {
		bool has_ways = points[walker->point].kind == POINT_RETURN && points[walker->point].unproven;
		uint32_t history = take_step(walker, TRACE_EMPTY_HISTORY);
		struct trace_record record = stretch_of(walker, lanes, history ^ has_ways);

		replay_feed(replay, &knowledge, &record, 1);
		if (has_ways)
			return true;
	}
	return false;
}

/* The walks meet far more stacks of calls than are kept. */
static void walk_far(enum level level)
{
	make_route(level);
	struct replay *replay = enter_warp((struct path_watcher){0});
	const struct replay_findings *findings = replay_findings(replay);
	struct walker walkers[LANES] = {0};
	uint64_t strays = 0;

	for (unsigned i = 0; i < 10000 * LANES; i++) {
		struct trace_record record = walk(&walkers[i % LANES], 1U << i % LANES, MOST_DEPTH);

		replay_feed(replay, &knowledge, &record, 1);
		assert_true(replay_weight(replay) < 2 << 20);
	}
	assert_int_equal(findings->diversion_count, 0);
	for (unsigned lane = 0; lane < LANES; lane++) {
		strays += return_astray(&walkers[lane], replay, 1U << lane);
		assert_int_equal(findings->diversion_count, strays);
	}
	for (size_t i = 0; i < strays; i++)
		assert_string_equal(findings->diversions.items[i].kind, "return");
	assert_true(strays > LANES / 4);
	assert_null(findings->broken);
	replay_free(replay);
	route_free(route);
}

static void long_walks_pass_in_bounded_memory_and_keep_their_calls(void **state __attribute__((unused)))
{
	walk_far(LEVEL_FUNCTION);
	walk_far(LEVEL_BLOCK);
}

static void ignore_step(void *context, uint32_t place, uint32_t lanes)
{
	(void)context;
	(void)place;
	(void)lanes;
}

/* Now and then a record has another history, place or set of lanes. */
static struct trace_record perhaps_spoiled(struct trace_record record)
{
	switch (below(2000)) {
	case 0:
		record.value ^= 1U << below(LANES);
		break;
	case 1:
		record.tag = (uint32_t)TRACE_STRETCH << TRACE_KIND_SHIFT | PLACE(below(POINTS));
		break;
	case 2:
		record.lanes |= 1U << below(LANES);
		break;
	default:
		break;
	}
	return record;
}

static void expect_same_findings(const struct replay_findings *quick, const struct replay_findings *stepwise)
{
	assert_int_equal(quick->diversion_count, stepwise->diversion_count);
	assert_ptr_equal(quick->broken, stepwise->broken);
	for (size_t i = 0; i < quick->diversions.count; i++) {
		const struct diversion *found = &quick->diversions.items[i];
		const struct diversion *wanted = &stepwise->diversions.items[i];

		assert_string_equal(found->kind, wanted->kind);
		assert_int_equal(found->lanes, wanted->lanes);
		assert_int_equal(found->site_offset, wanted->site_offset);
		assert_int_equal(found->expected.offset, wanted->expected.offset);
	}
}

/* A watched replay takes every step. Lanes walk in eight groups, each of which sends a history in two
 * records.
 */
static void short_cuts_change_no_finding(void **state __attribute__((unused)))
{
	size_t grids[2] = {0};
	uint64_t total = 0;

	for (unsigned round = 0; round < 200; round++) {
		make_route(round % 2 ? LEVEL_BLOCK : LEVEL_FUNCTION);
		struct replay *replays[] = {enter_warp((struct path_watcher){0}),
		                            enter_warp((struct path_watcher){ignore_step, NULL})};
		struct walker walkers[8] = {0};

		for (unsigned i = 0; i < 4000; i++) {
			unsigned group = below(COUNT_OF(walkers));
			struct trace_record first =
				walk(&walkers[group], (1 + below(7)) << 4 * group, 2 + round / 8);
			struct trace_record second = {first.tag, 0, first.lanes ^ 15U << 4 * group,
			                              first.value};
			const struct trace_record records[] = {perhaps_spoiled(first),
			                                       perhaps_spoiled(second)};

			for (size_t r = 0; r < COUNT_OF(replays); r++)
				replay_feed(replays[r], &knowledge, records, COUNT_OF(records));
		}
		const struct trace_record parted[] = {{TRACE_GRID << TRACE_KIND_SHIFT, 1, 1, 1},
		                                      walk(walkers, 1, 2),
		                                      {TRACE_BLOCK << TRACE_KIND_SHIFT, 1, 1, 1}};

		for (size_t r = 0; r < COUNT_OF(replays); r++) {
			replay_feed(replays[r], &knowledge, parted, COUNT_OF(parted));
			grids[r] += replay_findings(replays[r])->grids.count;
		}
		assert_int_equal(grids[0], grids[1]);
		expect_same_findings(replay_findings(replays[0]), replay_findings(replays[1]));
		total += replay_findings(replays[0])->diversion_count;
		replay_free(replays[0]);
		replay_free(replays[1]);
		route_free(route);
	}
	assert_true(total > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(long_walks_pass_in_bounded_memory_and_keep_their_calls),
		cmocka_unit_test(short_cuts_change_no_finding),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

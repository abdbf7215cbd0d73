/* Histories of a kernel that calls one function for ever. That function calls itself from two sites. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mix.h"
#include "verify/gpu/replay.h"

enum { ROOT_CALL = 1, FIRST_CALL = 17, SECOND_CALL = 19, RETURN = 21, CALLEE = 16, END = 32, SECTION = 100 };
enum { LANES = 32, MOST_DEPTH = 40, RETURN_CHOICE = 2, WAYS = 3, WIDEST_STEP = 4 };

#define AT(index) ((index)*INSTRUCTION_SIZE)

static struct replay_route *route;
static uint64_t seed;

struct walker {
	unsigned depth;
	uint32_t ways[MOST_DEPTH + 1]; /* by which each pending call is to return */
};

static uint32_t below(uint32_t bound)
{
	return (uint32_t)((seed = mix(seed, 1)) % bound);
}

static const struct replay_route *find_route(void *context, uint32_t kernel)
{
	(void)context;
	(void)kernel;
	return route;
}

static int make_route(void **state __attribute__((unused)))
{
	static struct graph_section section = {1, ".text.outer"};
	static struct graph_function functions[] = {{"outer", .end = AT(CALLEE)},
	                                            {"inner", 0, AT(CALLEE), AT(END), .entry = 1}};
	static struct graph_point points[] = {
		{POINT_CALL, .offset = AT(ROOT_CALL), .passed = NO_POINT, .target_count = 1},
		{POINT_CALL, .function = 1, .offset = AT(FIRST_CALL), .passed = NO_POINT, .target_count = 1},
		{POINT_CALL, .function = 1, .offset = AT(SECOND_CALL), .passed = NO_POINT, .target_count = 1},
		{POINT_RETURN, .unproven = true, .function = 1, .offset = AT(RETURN), .passed = NO_POINT}};
	static struct graph_target target = {1, AT(CALLEE), NO_POINT};
	static struct kernel_graph graph = {
		true, false, "", {&section, 1, 1}, {functions, 2, 2}, {points, 4, 4}, {&target, 1, 1}};
	const struct {
		struct trace_list list;
		struct trace_way ways[WAYS];
	} lists = {{SECTION + RETURN, WAYS, WAYS},
	           {{0, SECTION + ROOT_CALL + 1},
	            {1, SECTION + FIRST_CALL + 1},
	            {2, SECTION + SECOND_CALL + 1}}};
	struct error err;

	route = route_new(&graph, LEVEL_FUNCTION, &(struct section_place){1, SECTION}, 1, &err);
	return !route || !route_add_ways(route, (struct slice){(const uint8_t *)&lists, sizeof(lists)}, &err);
}

static int free_route(void **state __attribute__((unused)))
{
	route_free(route);
	return 0;
}

static struct replay *enter_warp(struct path_watcher watcher)
{
	struct replay *replay = replay_new((struct route_finder){find_route, NULL}, 0);

	assert_non_null(replay);
	replay_watch(replay, watcher);
	replay_feed(replay, &(struct trace_record){TRACE_ENTER, 0, UINT32_MAX, 1}, 1);
	return replay;
}

static struct trace_record stretch_of(const struct walker *walker, uint32_t lanes, uint32_t history)
{
	uint32_t place = SECTION + (walker->depth ? RETURN : ROOT_CALL);

	return (struct trace_record){(uint32_t)TRACE_STRETCH << TRACE_KIND_SHIFT | place, 0, lanes, history};
}

/* Fills one history with good steps. */
static struct trace_record walk(struct walker *walker, uint32_t lanes)
{
	uint32_t history = TRACE_EMPTY_HISTORY;

	while (history <= UINT32_MAX >> WIDEST_STEP) {
		uint32_t choice = walker->depth == MOST_DEPTH ? RETURN_CHOICE : below(4);

		if (!walker->depth) {
			history <<= 1;
			walker->ways[++walker->depth] = 0;
		} else if (choice >= RETURN_CHOICE) {
			history = history << WIDEST_STEP | RETURN_CHOICE << 2 | walker->ways[walker->depth--];
		} else {
			history = history << 2 | choice;
			walker->ways[++walker->depth] = choice + 1;
		}
	}
	return stretch_of(walker, lanes, history);
}

/* The walks meet far more stacks of calls than are kept. */
static void long_walks_pass_in_bounded_memory_and_keep_their_calls(void **state __attribute__((unused)))
{
	struct replay *replay = enter_warp((struct path_watcher){0});
	struct walker walkers[LANES] = {0};
	const struct replay_findings *findings = replay_findings(replay);
	uint64_t deep_lanes = 0;

	for (unsigned i = 0; i < 4000 * LANES; i++) {
		struct trace_record record = walk(&walkers[i % LANES], 1U << i % LANES);

		replay_feed(replay, &record, 1);
		assert_true(replay_weight(replay) < 2 << 20);
	}
	assert_int_equal(findings->diversion_count, 0);
	for (unsigned lane = 0; lane < LANES; lane++) {
		struct walker *walker = &walkers[lane];

		if (walker->depth < 2)
			continue;
		uint32_t other_site = WAYS - walker->ways[walker->depth];
		struct trace_record record =
			stretch_of(walker, 1U << lane, 1U << WIDEST_STEP | RETURN_CHOICE << 2 | other_site);

		replay_feed(replay, &record, 1);
		assert_int_equal(findings->diversion_count, ++deep_lanes);
		assert_string_equal(findings->diversions.items[deep_lanes - 1].kind, "return");
	}
	assert_true(deep_lanes > LANES / 2);
	assert_null(findings->broken);
	replay_free(replay);
}

static void ignore_step(void *context, uint32_t place, uint32_t lanes)
{
	(void)context;
	(void)place;
	(void)lanes;
}

/* A watched replay keeps no stretch. Each lane takes the same walk, with a bit changed now and then. */
static void kept_stretches_change_no_finding(void **state __attribute__((unused)))
{
	uint64_t total = 0;

	for (unsigned round = 0; round < 200; round++) {
		struct replay *replays[] = {enter_warp((struct path_watcher){0}),
		                            enter_warp((struct path_watcher){ignore_step, NULL})};
		const struct replay_findings *kept = replay_findings(replays[0]);
		const struct replay_findings *fresh = replay_findings(replays[1]);
		struct walker walker = {0};
		struct trace_record good = {0};

		for (unsigned i = 0; i < 20 * LANES; i++) {
			good = i % LANES ? good : walk(&walker, 0);
			struct trace_record record = {good.tag, 0, 1U << i % LANES,
			                              good.value ^ (uint32_t)!below(LANES) << below(LANES)};

			for (size_t r = 0; r < COUNT_OF(replays); r++)
				replay_feed(replays[r], &record, 1);
			assert_int_equal(kept->diversion_count, fresh->diversion_count);
		}
		for (size_t i = 0; i < kept->diversions.count; i++) {
			assert_string_equal(kept->diversions.items[i].kind, fresh->diversions.items[i].kind);
			assert_int_equal(kept->diversions.items[i].expected.offset,
			                 fresh->diversions.items[i].expected.offset);
		}
		total += kept->diversion_count;
		replay_free(replays[0]);
		replay_free(replays[1]);
	}
	assert_true(total > 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(long_walks_pass_in_bounded_memory_and_keep_their_calls),
		cmocka_unit_test(kept_stretches_change_no_finding),
	};

	return cmocka_run_group_tests(tests, make_route, free_route);
}

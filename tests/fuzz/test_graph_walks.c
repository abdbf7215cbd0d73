/* Random walks of the fixtures' graphs, replayed as a kernel's records. Each half of a warp
 * takes a walk of its own. test_host_replay.c does the same for the host. */
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fuzz.h"
#include "gpu/rewrite/hardened.h"
#include "gpu/sass/instruction.h"
#include "model/state.h"
#include "os/file.h"
#include "verify/gpu/replay.h"

enum { WALKS = 16, MOST_EDGES = 64, SECTION_PLACES = 1 << 16, NO_EDGE = -1 };

#define CODE_ADDRESS UINT64_C(0x7f1200000000)

static struct knowledge knowledge;

static const uint32_t halves[] = {0x0f0f3333, 0xf0f0cccc};
static unsigned diverted_kinds[POINT_KIND_COUNT];

struct walker {
	const struct replay_route *route;
	struct replay *replay;
	uint64_t seed;
	uint32_t lanes;
	uint32_t function;
	uint32_t point; /* the next that it meets */
	uint32_t calls[MOST_EDGES];
	size_t depth;
	bool has_exited;
};

static const struct graph_point *point_at(const struct walker *walker, uint32_t index)
{
	return &walker->route->graph->points.items[index];
}

static uint32_t place_of(const struct walker *walker, uint32_t function, uint32_t offset)
{
	return walker->route->graph->functions.items[function].section * SECTION_PLACES +
	       offset / INSTRUCTION_SIZE;
}

static void record(const struct walker *walker, enum trace_kind kind, const struct graph_point *point,
                   uint32_t value)
{
	uint32_t tag = (uint32_t)kind << TRACE_KIND_SHIFT | place_of(walker, point->function, point->offset);

	replay_feed(walker->replay, &knowledge, &(struct trace_record){tag, 0, walker->lanes, value}, 1);
}

static uint64_t address_of(const struct walker *walker, uint32_t function, uint32_t offset)
{
	return CODE_ADDRESS + (uint64_t)place_of(walker, function, offset) * INSTRUCTION_SIZE;
}

/* What the point's stub writes when lanes go from it to there. */
static void record_edge(const struct walker *walker, const struct graph_point *point, struct graph_target to)
{
	uint64_t value = (point->absolute ? address_of(walker, to.function, to.offset) : to.offset) -
	                 (uint64_t)point->base;

	if (point->records_address)
		value = address_of(walker, point->function, point->offset + INSTRUCTION_SIZE);
	if (point->kind == POINT_BRANCH && walker->route->level != LEVEL_BLOCK)
		return;
	if (point->kind == POINT_INDIRECT_CALL && point->absolute)
		record(walker, TRACE_CALLEE, point, place_of(walker, to.function, to.offset));
	if (point->absolute || point->records_address)
		record(walker, TRACE_HIGH, point, (uint32_t)(value >> 32));
	record(walker, point->kind == POINT_EXIT ? TRACE_EXIT : TRACE_POINT, point, (uint32_t)value);
}

static struct graph_target pick_target(struct walker *walker, const struct graph_point *point)
{
	if (point->kind == POINT_RETURN && walker->depth) {
		const struct graph_point *call = point_at(walker, walker->calls[walker->depth - 1]);

		return (struct graph_target){call->function, call->offset + INSTRUCTION_SIZE, call->next};
	}
	if (point->target_count)
		return walker->route->graph->targets
		        .items[point->first_target + below(&walker->seed, point->target_count)];
	return (struct graph_target){point->function, 0, point->next};
}

static const struct graph_point *pick_point(struct walker *walker)
{
	const struct graph_point *point = point_at(walker, walker->point);

	while (point->passed != NO_POINT && below(&walker->seed, 2))
		point = point_at(walker, point->passed);
	return point;
}

static void take_edge(struct walker *walker)
{
	const struct kernel_graph *graph = walker->route->graph;
	const struct graph_point *point = pick_point(walker);
	struct graph_target to = pick_target(walker, point);
	bool calls = point->kind == POINT_CALL || point->kind == POINT_INDIRECT_CALL;

	record_edge(walker, point, to);
	walker->has_exited = point->kind == POINT_EXIT;
	if (calls && graph->functions.items[to.function].is_driver) {
		to = (struct graph_target){point->function, 0, point->next};
	} else if (calls) {
		walker->calls[walker->depth++] = (uint32_t)(point - graph->points.items);
		to.point = graph->functions.items[to.function].entry;
	}
	walker->depth -= point->kind == POINT_RETURN;
	walker->function = to.function;
	walker->point = walker->has_exited ? NO_POINT : to.point;
}

static bool can_come_to(const struct walker *walker, uint32_t index)
{
	if (walker->route->level != LEVEL_BLOCK)
		return point_at(walker, index)->function == walker->function ||
		       point_at(walker, index)->kind == POINT_BRANCH;
	for (uint32_t at = walker->point; at != NO_POINT; at = point_at(walker, at)->passed)
		if (at == index)
			return true;
	return false;
}

static bool is_target(const struct walker *walker, const struct graph_point *point, struct graph_target to)
{
	for (uint32_t i = 0; i < point->target_count; i++) {
		struct graph_target listed = walker->route->graph->targets.items[point->first_target + i];

		if (listed.offset == to.offset && (!point->absolute || listed.function == to.function))
			return true;
	}
	return false;
}

/* An operand leads somewhere else; or the lanes turn up at a point that is not on their way. False if the
 * graph has no such point. */
static bool divert_edge(struct walker *walker)
{
	const uint32_t count = (uint32_t)walker->route->graph->points.count;
	const struct graph_point *point = pick_point(walker);
	struct graph_target to = pick_target(walker, point);

	if (point->kind == POINT_RETURN || point->kind == POINT_INDIRECT_CALL || point->kind == POINT_JUMP) {
		do
			to.offset += INSTRUCTION_SIZE * (1 + below(&walker->seed, 8));
		while (is_target(walker, point, to));
		record_edge(walker, point, to);
		diverted_kinds[point->kind]++;
		return true;
	}
	for (uint32_t i = 0, first = below(&walker->seed, count); i < count; i++) {
		const struct graph_point *stray = point_at(walker, (first + i) % count);

		if (!can_come_to(walker, (first + i) % count)) {
			record_edge(walker, stray, pick_target(walker, stray));
			diverted_kinds[point->kind]++;
			return true;
		}
	}
	return false;
}

static const struct replay_route *find_route(void *context, uint32_t kernel)
{
	(void)kernel;
	return context;
}

/* The seed alone fixes the walk up to the diverted edge. Gives the number of its edges. */
static int walk(struct replay_route *route, uint64_t seed, int diverted)
{
	struct replay *replay = replay_new((struct route_finder){find_route, route}, 0);
	struct walker walkers[2];
	uint32_t strays = 0;
	int edge = 0;

	assert_non_null(replay);
	replay_feed(replay, &knowledge, &(struct trace_record){TRACE_ENTER, .lanes = UINT32_MAX}, 1);
	for (size_t i = 0; i < 2; i++)
		walkers[i] = (struct walker){route, replay, mix(seed, i), halves[i],
		                             .point = route->graph->functions.items[0].entry};
	for (; edge < MOST_EDGES && !strays; edge++) {
		size_t turn = below(&seed, 2);
		struct walker *walker = &walkers[walkers[turn].point == NO_POINT ? !turn : turn];

		if (walker->point == NO_POINT)
			break;
		if (edge == diverted && divert_edge(walker))
			strays = walker->lanes;
		else
			take_edge(walker);
	}
	const struct replay_findings *findings = replay_findings(replay);

	assert_null(findings->broken);
	assert_int_equal(findings->diversion_count, strays != 0);
	if (strays)
		assert_int_equal(findings->diversions.items[0].lanes, strays);
	else
		assert_int_equal(findings->tallies.count, walkers[0].has_exited && walkers[1].has_exited);
	replay_free(replay);
	return edge;
}

static void walk_at_level(const struct kernel_graph *graph, enum level level)
{
	struct section_place *places = array_new(graph->sections.count, sizeof(*places));
	struct error err;

	REQUIRE(places);
	for (uint32_t i = 0; i < graph->sections.count; i++)
		places[i] = (struct section_place){graph->sections.items[i].key, i * SECTION_PLACES};
	struct replay_route *route = route_new(graph, level, places, graph->sections.count, &err);

	REQUIRE(route);
	for (uint64_t seed = 0; seed < WALKS; seed++)
		for (int edges = walk(route, seed, NO_EDGE), edge = 0; edge < edges; edge++)
			(void)walk(route, seed, edge);
	route_free(route);
	free(places);
}

static void walk_graph(struct slice encoded)
{
	struct buffer again = {0};
	struct kernel_graph graph;
	struct error err;

	assert_true(kernel_graph_decode(&graph, encoded, &err));
	kernel_graph_encode(&graph, &again);
	assert_true(slice_equal(buffer_slice(&again), encoded));
	walk_at_level(&graph, LEVEL_FUNCTION);
	walk_at_level(&graph, LEVEL_BLOCK);
	kernel_graph_free(&graph);
	buffer_free(&again);
}

/* These have an indirect jump. */
static void walk_cubin(const char *path)
{
	struct kernel_list list;
	struct slice cubin;
	struct error err;

	REQUIRE(file_map(path, &cubin, &err) && hardened_kernels(cubin, &list, &err));
	for (size_t i = 0; i < list.kernels.count; i++)
		walk_graph(buffer_slice(&list.kernels.items[i].graph));
	kernel_list_free(&list);
	file_unmap(&cubin);
}

static void a_legal_walk_passes_and_any_one_diverted_edge_fails(void **state)
{
	struct error err;
	glob_t found;

	(void)state;
	assert_int_equal(glob(RECORDINGS "/models/*", 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct model *model = model_open(found.gl_pathv[i], false, &err);

		REQUIRE(model);
		const json_t *kernels = json_object_get(model->policy.root, "kernels");

		for (size_t k = 0; k < json_array_size(kernels); k++) {
			struct buffer encoded = {0};

			assert_true(model_read_learned(model, json_array_get(kernels, k), &encoded, &err));
			walk_graph(buffer_slice(&encoded));
			buffer_free(&encoded);
		}
		model_free(model);
	}
	globfree(&found);
	walk_cubin(HARDENED "sm_90-whole.cubin");
	walk_cubin(HARDENED "sm_90-linked.cubin");
	for (size_t kind = 0; kind < POINT_KIND_COUNT; kind++)
		assert_true(diverted_kinds[kind] > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_legal_walk_passes_and_any_one_diverted_edge_fails)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

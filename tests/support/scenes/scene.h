/* Makes the frames of a run that never was, for the verifier's tests. Each kernel calls one function, which
 * returns, and exits. */
#ifndef WARPGUARD_TESTS_SCENE_H
#define WARPGUARD_TESTS_SCENE_H

#include <stdlib.h>

#include "evidence/event.h"
#include "evidence/frame.h"
#include "evidence/launches.h"
#include "gpu/analysis/coverage.h"

enum { CALL_AT = 0x20, EXIT_AT = 0x40, INNER_AT = 0x100, RETURN_AT = 0x140, SECTION_PLACE = 500 };
enum { RIGHT_RETURN = CALL_AT + 16, WRONG_RETURN = 0x60, SCENE_PID = 4321, SCENE_SITES = 2 };

/* A kernel's number is one of these, plus any multiple of ROLES. */
enum role { PROVEN, UNPROVEN, PARENT, OPAQUE, STRANGER /* never learned */, ROLES };

struct scene {
	ARRAY_OF(struct evidence_frame) frames;
	uint32_t process;
	uint64_t launches;
	uint64_t records[TRACE_RINGS];
};

static inline void scene_clear(struct scene *scene)
{
	while (scene->frames.count)
		free((void *)scene->frames.items[--scene->frames.count].body.data);
	free(scene->frames.items);
	scene->frames.items = NULL;
	scene->frames.capacity = 0;
}

static inline void scene_add(struct scene *scene, struct evidence_frame frame, const struct buffer *body)
{
	frame.body = buffer_slice(body);
	if (body->failed || !ARRAY_PUSH(&scene->frames, frame))
		abort();
}

static inline void scene_event(struct scene *scene, struct event event)
{
	struct buffer body = {0};

	event.process = scene->process;
	event_encode(&event, &body);
	scene_add(scene, (struct evidence_frame){.stream = STREAM_LAUNCH}, &body);
}

static inline void scene_process(struct scene *scene)
{
	static const struct module_facts module = {"solver", "/opt/solver", "abcd"};

	*scene = (struct scene){scene->frames, .process = scene->process + 1};
	scene_event(scene, (struct event){EVENT_PROCESS, .started = {SCENE_PID, "solver"}});
	for (uint32_t i = 0; i < SCENE_SITES; i++)
		scene_event(scene, (struct event){EVENT_SITE, .site = {i, {1, {{module, 0x1000 + i}}}}});
}

static inline void scene_begin(struct scene *scene, enum level level)
{
	static const char *const command[] = {"./solver", "--fast"};

	*scene = (struct scene){0};
	scene_event(scene, (struct event){EVENT_BEGIN, .begin = {level, "0.0", 2, .arguments = command}});
	scene_process(scene);
}

static inline void scene_graph(enum role role, struct buffer *out)
{
	struct graph_section section = {77, ".text.outer"};
	struct graph_function functions[] = {{"outer", .end = INNER_AT},
	                                     {"_Z5inneri", 0, INNER_AT, 2 * INNER_AT, .entry = 2}};
	struct graph_point points[] = {
		{POINT_CALL, .offset = CALL_AT, .passed = NO_POINT, .next = 1, .target_count = 1},
		{POINT_EXIT, .offset = EXIT_AT, .passed = NO_POINT, .next = NO_POINT},
		{POINT_RETURN, .unproven = role == UNPROVEN, .function = 1, .offset = RETURN_AT,
	         .passed = NO_POINT, .next = NO_POINT},
	};
	struct graph_target target = {1, INNER_AT, 2};

	kernel_graph_encode(&(struct kernel_graph){role == UNPROVEN || role == STRANGER,
	                                           role == PARENT,
	                                           role == OPAQUE ? "a jump has no known targets" : "",
	                                           {&section, 1, 1},
	                                           {functions, 2, 2},
	                                           {points, 3, 3},
	                                           {&target, 1, 1}},
	                    out);
}

static inline struct kernel_event scene_kernel_event(uint32_t number, bool traced)
{
	static const char *const symbols[] = {"_Z6provenv", "_Z8unprovenv", "parent", "opaque", "stranger"};
	static const struct section_place place = {77, SECTION_PLACE};
	uint8_t role = (uint8_t)(number % ROLES);

	return (struct kernel_event){
		number,
		{symbols[role], "", {{1, role}}, {{2, role}}, 90, .module = {"", "", ""}},
		traced ? OUTCOME_PROTECTED : OUTCOME_PROVEN,
		"",
		traced,
		1,
		.places = &place};
}

/* With the graph of a kernel of that role, which need not be its own. */
static inline void scene_define(struct scene *scene, struct kernel_event kernel, enum role role)
{
	struct buffer graph = {0};

	scene_graph(role, &graph);
	kernel.graph = buffer_slice(&graph);
	scene_event(scene, (struct event){EVENT_KERNEL, .kernel = kernel});
	buffer_free(&graph);
}

static inline void scene_kernel(struct scene *scene, uint32_t number, bool traced)
{
	scene_define(scene, scene_kernel_event(number, traced), number % ROLES);
}

/* At level check: the kernel has one check, at that offset of its callee, which lets a call go to `target`
 * unless that is 0. */
static inline void scene_checked_kernel(struct scene *scene, uint32_t number, uint32_t offset,
                                        uint32_t target)
{
	struct graph_section section = {0, ""};
	struct graph_function function = {"_Z5inneri", 0, INNER_AT, .entry = NO_POINT};
	struct graph_point point = {POINT_RETURN, .offset = offset, .passed = NO_POINT, .next = NO_POINT,
	                            .target_count = target != 0};
	struct kernel_event kernel = scene_kernel_event(number, false);
	struct buffer checks = {0};

	kernel_graph_encode(&(struct kernel_graph){.uncovered = "",
	                                           {&section, 1, 1},
	                                           {&function, 1, 1},
	                                           {&point, 1, 1},
	                                           {&(struct graph_target){0, target, NO_POINT}, 1, 1}},
	                    &checks);
	kernel.outcome = OUTCOME_PROTECTED;
	kernel.checks = buffer_slice(&checks);
	scene_define(scene, kernel, number % ROLES);
	buffer_free(&checks);
}

static inline void scene_fail_check(struct scene *scene, enum role role)
{
	const struct kernel_facts facts = scene_kernel_event(role, false).facts;
	const struct failed_check check = {true,
	                                   SITE_RETURN,
	                                   facts.image,
	                                   facts.symbol,
	                                   ".text.outer",
	                                   {true, "_Z5inneri", RETURN_AT - INNER_AT, .address = RETURN_AT},
	                                   {true, "outer", .offset = RIGHT_RETURN},
	                                   {true, "outer", .offset = WRONG_RETURN},
	                                   .lanes = 1};

	scene_event(scene, (struct event){EVENT_FAILED_CHECKS, .failed = {0, true, check}});
}

/* One block of `threads` for each of `blocks`. */
static inline struct launch scene_launch_of(uint32_t kernel, uint32_t blocks, uint32_t threads)
{
	return (struct launch){.kernel = kernel, .shape = {{blocks, 1, 1, threads, 1, 1, 1, 1, 1, 0}}};
}

static inline uint64_t scene_launch(struct scene *scene, struct launch launch)
{
	launch.number = scene->launches++;
	scene_event(scene, (struct event){EVENT_LAUNCH, .launch = launch});
	return launch.number;
}

/* Packs all of a process's launch records at once. */
static inline void scene_pack(struct scene *scene, const struct launch *launches, size_t count)
{
	struct launch_packer *packer = calloc(1, sizeof(*packer));
	struct buffer packed = {0};

	if (!packer)
		abort();
	for (size_t i = 0; i < count; i++) {
		struct launch launch = launches[i];

		launch.number = scene->launches++;
		launch_pack(packer, &launch, &packed);
	}
	scene_event(scene, (struct event){EVENT_LAUNCHES, .launches = buffer_slice(&packed)});
	buffer_free(&packed);
	free(packer->history.forms.items);
	free(packer);
}

/* Gives the number of its record. */
static inline uint64_t scene_mark(struct scene *scene, uint32_t stream, uint64_t number)
{
	return scene_launch(
		scene,
		(struct launch){.subject = number, .kind = LAUNCH_MARKED, .checkpoint.stream = stream});
}

static inline void scene_finish(struct scene *scene, uint64_t record)
{
	scene_event(scene, (struct event){EVENT_FINISHED, .finished = record});
}

static inline void scene_records(struct scene *scene, uint32_t ring, const struct trace_record *records,
                                 size_t count)
{
	struct buffer body = {0};

	buffer_append(&body, records, count * sizeof(*records));
	scene_add(scene,
	          (struct evidence_frame){STREAM_GPU, scene->process, ring, .first = scene->records[ring]},
	          &body);
	scene->records[ring] += count;
}

static inline uint32_t scene_tag(enum trace_kind kind, uint32_t number)
{
	return (uint32_t)kind << TRACE_KIND_SHIFT | number;
}

static inline void scene_notice(struct scene *scene, struct launch launch, uint32_t grid)
{
	const uint32_t *size = launch.shape.of;
	struct trace_record records[] = {
		{scene_tag(TRACE_GRID, launch.kernel), size[0], size[1] + (size[2] << 16), grid},
		{scene_tag(TRACE_BLOCK, launch.kernel), size[3], size[4] + (size[5] << 16), launch.hint}};

	scene_records(scene, 0, records, 2);
}

struct scene_warp {
	uint32_t kernel;
	uint32_t grid;
	uint32_t number;
	uint32_t lanes;
	bool diverted;
	bool crashes;
};

static inline void scene_warp(struct scene *scene, struct scene_warp warp)
{
	uint32_t ring = ring_of_warp(warp.number);
	uint32_t ticket = (uint32_t)scene->records[ring];
	struct trace_record records[] = {
		{scene_tag(TRACE_ENTER, warp.kernel), warp.number, warp.lanes, warp.grid},
		{scene_tag(TRACE_POINT, SECTION_PLACE + CALL_AT / 16), ticket, warp.lanes, 0},
		{scene_tag(TRACE_POINT, SECTION_PLACE + RETURN_AT / 16), ticket, warp.lanes,
	         warp.diverted ? WRONG_RETURN : RIGHT_RETURN},
		{scene_tag(TRACE_EXIT, SECTION_PLACE + EXIT_AT / 16), ticket, warp.lanes, 0}};

	scene_records(scene, ring, records, warp.crashes ? 2 : 4);
}

/* The function-level histories of a call and then its return, by the first or the second way of its list. */
enum { FIRST_WAY_HISTORY = 0x8, SECOND_WAY_HISTORY = 0x9 };

/* A traced kernel whose return has these two offsets as its ways. With 0, the first code names none. */
static inline void scene_kernel_with_ways(struct scene *scene, uint32_t number, uint32_t first,
                                          uint32_t second)
{
	const struct trace_code list[] = {
		{SECTION_PLACE + CALL_AT / 16, 0x2, 0},
		{SECTION_PLACE + RETURN_AT / 16, 0x4, first ? SECTION_PLACE + first / 16 : 0},
		{SECTION_PLACE + RETURN_AT / 16, 0x5, SECTION_PLACE + second / 16}};
	struct kernel_event kernel = scene_kernel_event(number, true);

	kernel.checks = (struct slice){(const uint8_t *)list, sizeof(list)};
	scene_define(scene, kernel, number % ROLES);
}

/* The lanes send their whole path as one history. */
static inline void scene_path(struct scene *scene, struct scene_warp warp, uint32_t history)
{
	uint32_t ring = ring_of_warp(warp.number);
	struct trace_record records[] = {
		{scene_tag(TRACE_ENTER, warp.kernel), warp.number, warp.lanes, warp.grid},
		{scene_tag(TRACE_EXIT, SECTION_PLACE + EXIT_AT / 16), (uint32_t)scene->records[ring],
	         warp.lanes, history}};

	scene_records(scene, ring, records, COUNT_OF(records));
}

static inline void scene_tally(struct scene *scene, uint32_t ring, uint32_t kernel, uint32_t grid,
                               uint32_t threads)
{
	scene_records(scene, ring, &(struct trace_record){scene_tag(TRACE_ENTER, kernel), threads, 0, grid},
	              1);
}

#define NO_WARP UINT32_MAX

static inline void scene_warps(struct scene *scene, struct launch launch, uint32_t grid, uint32_t diverted)
{
	const uint32_t *size = launch.shape.of;
	uint32_t threads = size[3] * size[4] * size[5];

	for (uint32_t block = 0; block < size[0] * size[1] * size[2]; block++)
		for (uint32_t first = 0; first < threads; first += 32) {
			uint32_t number = block * 32 + first / 32;
			uint32_t lanes = threads - first < 32 ? (1U << (threads - first)) - 1 : UINT32_MAX;

			scene_warp(scene, (struct scene_warp){launch.kernel, grid, number, lanes,
			                                      .diverted = number == diverted});
		}
}

static inline void scene_grid(struct scene *scene, struct launch launch, uint32_t grid, uint32_t diverted)
{
	scene_notice(scene, launch, grid);
	scene_warps(scene, launch, grid, diverted);
}

static inline void scene_end_process(struct scene *scene, bool settled)
{
	if (settled)
		(void)scene_launch(scene,
		                   (struct launch){.kind = LAUNCH_SETTLED, .subject = scene->launches});
	scene_event(scene, (struct event){.kind = EVENT_PROCESS_END});
}

static inline void scene_end(struct scene *scene, bool settled)
{
	scene_end_process(scene, settled);
	scene_event(scene, (struct event){EVENT_END, .end = {7, ""}});
}

#endif

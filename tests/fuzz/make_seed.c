/* Writes, to its standard output, the seeds that only our own code can make.
 * usage: make_seed rewrite|traced|pack CUBIN
 *        make_seed twin|host-graph MODULE
 *        make_seed unpacked EVIDENCE
 *        make_seed generated EVIDENCE MODEL    unpacked, and each kernel brings its own graph
 *        make_seed marked EVIDENCE             unpacked, with a signal and a fork after each host frame
 *        make_seed scene EVIDENCE              its header, then a run with checkpoints
 *        make_seed checked EVIDENCE            its header, then a run at level check
 *        make_seed epochs|skipped EVIDENCE     its header, then a run in epochs, of which some may be skipped
 */
#include "../support/scenes/epoch_scene.h"
#include "evidence/event.h"
#include "evidence_input.h"
#include "fuzz.h"
#include "gpu/rewrite/saved.h"
#include "host/twin/twin.h"
#include "model/model.h"
#include "model/stored.h"
#include "os/file.h"

static struct buffer out;
static struct error err;
static bool adds_marks;

static void save_rewrite(struct slice cubin, const char *kind)
{
	const struct rewrite_options options = {.profile = PROFILE_FULL,
	                                        .keeps_graphs = true,
	                                        .treatment = strcmp(kind, "traced") == 0
	                                                             ? TREATMENT_TRACED(LEVEL_BLOCK)
	                                                             : TREATMENT_CHECKED(MODE_ENFORCE),
	                                        .ring_size = TRACE_LEAST_SIZE};
	struct rewrite *rewrite = rewrite_new(cubin, &options, &err);

	REQUIRE(rewrite);
	const struct kernel_description *kernel = rewrite_kernels(rewrite)->kernels.items;

	if (strcmp(kind, "pack") == 0)
		pack_append(&out, &(struct packed_kernel){kernel->identity, kernel->symbol,
		                                          buffer_slice(&kernel->graph)});
	else
		rewrite_save(rewrite, &out);
	rewrite_free(rewrite);
}

static void save_module(struct slice file, bool as_twin)
{
	struct analysed_module module;
	struct twin twin;

	REQUIRE(module_analyse(&module, file, &err) && twin_build(&twin, &module, LEVEL_BLOCK, &err));
	if (as_twin)
		twin_encode(&twin, &out);
	else
		host_graph_encode(&module.graph, &out);
	twin_free(&twin);
	module_free(&module);
}

static void add_graphs(struct slice events, const struct model *model, struct buffer *body)
{
	struct event_room room = {0};
	struct event event;

	while (events.size) {
		struct buffer graph = {0};

		REQUIRE(event_decode(&events, &room, &event, &err));
		if (event.kind == EVENT_KERNEL &&
		    model_read_graph(model, &event.kernel.facts, &graph, &err)) {
			event.kernel.graph = buffer_slice(&graph);
			event.kernel.facts.module = (struct module_facts){"", "", ""};
		}
		event_encode(&event, body);
		buffer_free(&graph);
	}
	event_room_free(&room);
}

static void add_marks(struct evidence_frame *frame, struct buffer *body)
{
	static const uint32_t marks[] = {MARK_SIGNAL, 1000, MARK_RESUME, 1000, MARK_FORK, 1};
	static uint64_t added[UINT8_MAX + 1];

	buffer_append(body, frame->body.data, frame->body.size);
	buffer_append(body, marks, sizeof(marks));
	frame->body = buffer_slice(body);
	frame->first += added[(uint8_t)frame->ring];
	added[(uint8_t)frame->ring] += COUNT_OF(marks);
}

static void unpack_frame(struct evidence_frame frame, const struct model *model)
{
	struct buffer body = {0};

	if (model && frame.stream == STREAM_LAUNCH) {
		add_graphs(frame.body, model, &body);
		frame.body = buffer_slice(&body);
	}
	if (adds_marks && frame.stream == STREAM_HOST)
		add_marks(&frame, &body);
	struct frame_head head = frame_head_of(&frame);

	head.stored_size = head.size;
	buffer_append(&out, &head, sizeof(head));
	buffer_append(&out, frame.body.data, frame.body.size);
	buffer_free(&body);
}

static void unpack_evidence(struct slice file, const char *path, const char *folder)
{
	struct model *model = folder ? model_open(folder, false, &err) : NULL;
	const struct evidence_frame *frames;
	const struct nonce any = {0};
	struct trust trust = {0};
	struct evidence_reader *reader =
		evidence_reader_new(path, (struct evidence_demands){&trust, &any}, NULL);

	REQUIRE(reader && (model || !folder) && trust_add(&trust, RECORDINGS "/signer.pub", &err));
	buffer_append(&out, take(&file, sizeof(struct evidence_header)).data, sizeof(struct evidence_header));
	for (size_t count; evidence_read(reader, &frames, &count, &err) == EVIDENCE_FRAMES;)
		for (size_t i = 0; i < count; i++)
			unpack_frame(frames[i], model);
	evidence_reader_free(reader);
	trust_free(&trust);
	model_free(model);
}

static void play(struct slice file, struct scene *scene)
{
	buffer_append(&out, file.data, sizeof(struct evidence_header));
	scene_end(scene, true);
	for (size_t i = 0; i < scene->frames.count; i++)
		unpack_frame(scene->frames.items[i], NULL);
	scene_clear(scene);
}

static void stage_checks(struct slice file)
{
	const struct launch launches[] = {scene_launch_of(UNPROVEN, 2, 40),
	                                  scene_launch_of(UNPROVEN, 2, 40),
	                                  scene_launch_of(UNPROVEN + ROLES, 3, 40),
	                                  {.subject = 1, .kind = LAUNCH_MARKED}};
	struct scene scene;

	scene_begin(&scene, LEVEL_CHECK);
	scene_checked_kernel(&scene, UNPROVEN, RETURN_AT, 0);
	scene_checked_kernel(&scene, UNPROVEN + ROLES, RETURN_AT, INNER_AT);
	scene_kernel(&scene, PARENT, true);
	scene_pack(&scene, launches, COUNT_OF(launches));
	scene_notice(&scene, scene_launch_of(PARENT, 1, 32), UINT32_MAX);
	scene_fail_check(&scene, UNPROVEN);
	scene_finish(&scene, COUNT_OF(launches) - 1);
	scene_event(&scene, (struct event){EVENT_REFUSED, .launch = launches[0]});
	play(file, &scene);
}

/* No recording has these. */
static void stage_checkpoints(struct slice file)
{
	struct launch launch = scene_launch_of(UNPROVEN, 2, 40);
	struct scene scene;

	scene_begin(&scene, LEVEL_FUNCTION);
	scene_kernel_with_ways(&scene, UNPROVEN, RIGHT_RETURN, WRONG_RETURN);
	for (uint32_t grid = 0; grid < 3; grid++) {
		launch.subject = grid % 2 + 1;
		(void)scene_launch(&scene, launch);
		uint64_t mark = scene_mark(&scene, grid % 2 + 1, 2 * grid + 1);

		scene_notice(&scene, launch, grid);
		if (!grid)
			scene_warps(&scene, launch, grid, NO_WARP);
		for (uint32_t ring = 0; grid && ring < 2; ring++) {
			scene_path(&scene,
			           (struct scene_warp){UNPROVEN, grid, 32 * ring, .lanes = UINT32_MAX},
			           FIRST_WAY_HISTORY);
			scene_tally(&scene, ring, UNPROVEN, grid, 40);
		}
		scene_finish(&scene, mark);
	}
	uint64_t refused = scene_launch(&scene, launch);

	(void)scene_launch(&scene, (struct launch){.subject = refused, .kind = LAUNCH_CANCELLED});
	scene_finish(&scene, scene_launch(&scene, (struct launch){.subject = scene.launches,
	                                                          .kind = LAUNCH_SYNCHRONISED}));
	scene_event(&scene, (struct event){EVENT_UNLOAD, .unload = {UNPROVEN, 1}});
	play(file, &scene);
}

/* The fuzzer signs one chain, so the epochs show only in their events. Those between 0 and `first` are left
 * out. */
static void stage_epochs(struct slice file, size_t first)
{
	struct epoch_scene scene = scene_of_epochs(true);

	buffer_append(&out, file.data, sizeof(struct evidence_header));
	for (size_t i = 0; i < scene.told.frames.count; i++)
		if (i < scene.ends[0] || i >= scene.ends[first - 1])
			unpack_frame(scene.told.frames.items[i], NULL);
	scene_clear(&scene.told);
}

int main(int argc, char **argv)
{
	struct slice file = {0};

	REQUIRE(argc >= 3);
	REQUIRE(file_map(argv[2], &file, &err));
	adds_marks = strcmp(argv[1], "marked") == 0;
	if (strcmp(argv[1], "scene") == 0)
		stage_checkpoints(file);
	else if (strcmp(argv[1], "checked") == 0)
		stage_checks(file);
	else if (strcmp(argv[1], "epochs") == 0 || strcmp(argv[1], "skipped") == 0)
		stage_epochs(file, strcmp(argv[1], "epochs") == 0 ? 1 : SCENE_EPOCHS - 1);
	else if (adds_marks || strcmp(argv[1], "unpacked") == 0 || strcmp(argv[1], "generated") == 0)
		unpack_evidence(file, argv[2], argv[3]);
	else if (strcmp(argv[1], "twin") == 0 || strcmp(argv[1], "host-graph") == 0)
		save_module(file, strcmp(argv[1], "twin") == 0);
	else
		save_rewrite(file, argv[1]);
	REQUIRE(!out.failed && fwrite(out.data, out.size, 1, stdout) == 1);
	file_unmap(&file);
	buffer_free(&out);
	return 0;
}

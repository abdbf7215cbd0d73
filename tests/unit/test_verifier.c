#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../support/scenes/scene.h"
#include "../support/scenes/scratch.h"
#include "report/run/report.h"
#include "verify/gpu/lanes.h"
#include "verify/verifier.h"

#define CHILD_ID ((uint32_t)-5)

static struct model *model;
static struct crew *crew;
static struct scene scene;
static struct run_printer printer;
static struct run_result *result;
static const struct run_facts *facts;
static char *text;
static size_t text_size;
static struct error err;

static struct verifier *start(struct verifier_options options)
{
	if (printer.text)
		(void)fclose(printer.text);
	free(text);
	run_result_free(result);
	printer = (struct run_printer){.text = open_memstream(&text, &text_size)};
	result = run_result_new(&(struct run_settings){.treatment.on_failure = MODE_DETECT}, NULL,
	                        run_printer_observer(&printer));
	facts = run_result_facts(result);
	options.model = options.model ? options.model : model;
	options.crew = crew;
	options.result = result;
	return verifier_new(&options);
}

static bool play(struct verifier_options options, bool one_by_one)
{
	struct verifier *verifier = start(options);
	size_t step = one_by_one ? 1 : scene.frames.count;
	bool taken = true;

	for (size_t i = 0; i < scene.frames.count; i += step)
		taken = verifier_take(verifier, scene.frames.items + i, step, &err);
	verifier_finish(verifier);
	assert_int_equal(verifier_held(verifier), 0);
	verifier_free(verifier);
	run_result_end(result);
	return taken;
}

static void expect_text(const char *part)
{
	if (!strstr(text, part))
		fail_msg("no '%s' in:\n%s", part, text);
}

/* The verdict must not depend on how the frames are batched. */
static void expect_with(struct verifier_options options, const char *verdict, const char *part)
{
	for (int one_by_one = 0; one_by_one < 2; one_by_one++) {
		if (!play(options, one_by_one))
			fail_msg("%s", err.cause);
		if (strcmp(run_verdict_name(facts), verdict) != 0)
			fail_msg("not %s:\n%s", verdict, text);
		expect_text(part);
	}
	scene_clear(&scene);
}

static void expect(const char *verdict, const char *part)
{
	scene_end(&scene, true);
	expect_with((struct verifier_options){0}, verdict, part);
}

static void expect_malformed(const char *part)
{
	assert_false(play((struct verifier_options){0}, false));
	if (!strstr(err.cause, part))
		fail_msg("no '%s' in: %s", part, err.cause);
	assert_string_equal(run_verdict_name(facts), "incomplete");
	scene_clear(&scene);
}

/* Begins a run with one kernel, and gives the launch of it that the model allows at site 0. */
static struct launch begin(enum role role)
{
	scene_begin(&scene, LEVEL_FUNCTION);
	scene_kernel(&scene, role, role == UNPROVEN || role == PARENT);
	return scene_launch_of(role, 2, 40);
}

static struct launch square(void)
{
	return (struct launch){.kernel = UNPROVEN, .site = 1, .shape = {{2, 3, 1, 8, 8, 1, 1, 1, 1, 0}}};
}

static int learn_model(void **state)
{
	crew = crew_new(3);
	model = scratch_enter(state) == 0 ? model_open("model", true, &err) : NULL;
	assert_non_null(model);
	scene_begin(&scene, LEVEL_FUNCTION);
	for (uint32_t role = PROVEN; role < STRANGER; role++) {
		scene_kernel(&scene, role, role == UNPROVEN || role == PARENT);
		(void)scene_launch(&scene, scene_launch_of(role, 2, 40));
		if (role == UNPROVEN || role == PARENT)
			scene_grid(&scene, scene_launch_of(role, 2, 40), role, NO_WARP);
	}
	scene_grid(&scene, scene_launch_of(PARENT, 1, 32), CHILD_ID, NO_WARP);
	(void)scene_launch(&scene, square());
	scene_grid(&scene, square(), 9, NO_WARP);
	scene_end(&scene, true);
	expect_with((struct verifier_options){.learns = true}, "incomplete", "opaque cannot be traced");
	assert_int_equal(facts->counts[RUN_GAPS], 1);
	assert_true(model_save(model, &err));
	model_free(model);
	model = model_open("model", false, &err);
	return !model;
}

static int forget_model(void **state)
{
	(void)fclose(printer.text);
	free(text);
	run_result_free(result);
	model_free(model);
	crew_free(crew);
	return scratch_leave(state);
}

static void a_clean_run_passes(void **state __attribute__((unused)))
{
	struct launch launch = begin(UNPROVEN);

	scene_kernel(&scene, PROVEN, false);
	(void)scene_launch(&scene, scene_launch_of(PROVEN, 2, 40));
	for (uint32_t grid = 0; grid < 300; grid++)
		(void)scene_launch(&scene, launch);
	for (uint32_t grid = 0; grid < 300; grid++)
		scene_grid(&scene, launch, grid, NO_WARP);
	expect("pass", "301 launches of 2 kernels");
	assert_int_equal(facts->counts[RUN_GPU_RECORDS], 300 * (2 + 4 * 4));
	assert_int_equal(facts->workload_exit, 7);
	assert_string_equal(facts->command[1], "--fast");
	expect_text("the host was not traced");
}

static void each_ruling_gets_its_class_and_repeats_are_counted(void **state __attribute__((unused)))
{
	struct launch launch = begin(PROVEN);

	(void)scene_launch(&scene, launch);
	scene_kernel(&scene, STRANGER, false);
	(void)scene_launch(&scene, scene_launch_of(STRANGER, 2, 40));
	launch.site = 1;
	(void)scene_launch(&scene, launch);
	launch.site = 0;
	launch.shape.of[SHAPE_SHARED] = 64;
	for (int i = 0; i < 5; i++)
		(void)scene_launch(&scene, launch);
	expect("violation", "7 violations in 8 launches");
	assert_int_equal(facts->violations.count, 3);
	assert_int_equal(facts->counts[RUN_GAPS], 0);
	for (size_t i = 0; i < 3; i++) {
		assert_int_equal(facts->violations.items[i].class, 'C' + i);
		assert_int_equal(facts->violations.items[i].launch.number, 1 + i);
	}
	assert_int_equal(facts->violations.items[2].count, 5);
	assert_string_equal(facts->violations.items[1].site, "solver+0x1001");
	expect_text("expected unproven()\n  observed proven()\n");
	assert_null(strstr(text, "refused"));
}

static void a_diversion_names_its_launch_even_if_it_comes_first(void **state __attribute__((unused)))
{
	const struct run_violation *v;

	(void)begin(UNPROVEN);
	(void)scene_launch(&scene, square());
	scene_warps(&scene, square(), 3, 5 * 32 + 1);
	scene_notice(&scene, square(), 3);
	expect("violation", "return diverted in unproven()");
	assert_int_equal(facts->counts[RUN_VIOLATIONS], 1);
	assert_int_equal(facts->counts[RUN_GAPS], 0);
	v = &facts->violations.items[0];
	assert_string_equal(v->function, "inner(int)");
	assert_string_equal(v->expected, "outer+0x30");
	assert_string_equal(v->observed, "outer+0x60");
	assert_memory_equal(v->thread, ((uint32_t[]){0, 4, 0}), sizeof(v->thread));
	expect_text(".text.outer+0x140, block (1,2,0), warp 1, lanes 0xffffffff");
	expect_text("from     solver+0x1001");
	assert_null(strstr(text, "stopped"));
}

static void a_diversion_with_no_grid_is_still_reported(void **state __attribute__((unused)))
{
	scene_warps(&scene, begin(UNPROVEN), 3, 0);
	expect("violation", "return diverted");
	assert_null(facts->violations.items[0].launch.kernel);
}

static void concurrent_grids_bind_by_hint_and_then_by_age(void **state __attribute__((unused)))
{
	struct launch launch = begin(UNPROVEN);

	for (launch.hint = 10; launch.hint < 13; launch.hint++)
		(void)scene_launch(&scene, launch);
	launch.hint = 12;
	scene_grid(&scene, launch, 1, 0);
	launch.hint = 99;
	scene_grid(&scene, launch, 2, 0);
	scene_grid(&scene, launch, 3, 0);
	expect("violation", "3 violations");
	assert_int_equal(facts->counts[RUN_GAPS], 0);
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(facts->violations.items[i].launch.number, (i + 2) % 3);
}

/* The first ring that is drained has two replays' warps, which alone cover one grid. */
static void replays_of_a_graph_may_overlap(void **state __attribute__((unused)))
{
	struct launch launch = begin(UNPROVEN);

	(void)scene_launch(&scene, launch);
	(void)scene_launch(&scene, launch);
	scene_notice(&scene, launch, 4);
	for (uint32_t block = 0; block < 2; block++) {
		for (int replay = 0; replay < 2; replay++) {
			scene_warp(&scene, (struct scene_warp){UNPROVEN, 4, block * 32, .lanes = UINT32_MAX});
			scene_warp(&scene, (struct scene_warp){UNPROVEN, 4, block * 32 + 1, .lanes = 0xff});
		}
	}
	scene_notice(&scene, launch, 4);
	expect("pass", "2 launches");
}

static void a_warp_twice_cannot_stand_for_another(void **state __attribute__((unused)))
{
	struct launch launch = begin(UNPROVEN);

	(void)scene_launch(&scene, launch);
	scene_notice(&scene, launch, 4);
	for (int twice = 0; twice < 2; twice++)
		scene_warps(&scene, scene_launch_of(UNPROVEN, 1, 40), 4, NO_WARP);
	expect("incomplete", "did not finish launch 0");
}

static void a_standing_launch_runs_any_number_of_times(void **state __attribute__((unused)))
{
	for (uint32_t times = 0; times < 4; times += 3) {
		struct launch launch = begin(UNPROVEN);

		launch.kind = LAUNCH_STANDING;
		(void)scene_launch(&scene, launch);
		for (uint32_t i = 0; i < times; i++)
			scene_grid(&scene, launch, 4, NO_WARP);
		expect("pass", "1 launch of");
	}
}

static void a_cancelled_launch_needs_no_grid(void **state __attribute__((unused)))
{
	for (int grid_first = 0; grid_first < 2; grid_first++) {
		struct launch launch = begin(UNPROVEN);
		struct launch cancellation = launch;

		cancellation.kind = LAUNCH_CANCELLED;
		cancellation.subject = scene_launch(&scene, launch);
		(void)scene_launch(&scene, launch);
		if (grid_first)
			scene_grid(&scene, launch, 1, NO_WARP);
		(void)scene_launch(&scene, cancellation);
		if (!grid_first)
			scene_grid(&scene, launch, 1, NO_WARP);
		expect("pass", "1 launch of");
	}
}

static void child_grids_are_judged_by_their_own_rule(void **state __attribute__((unused)))
{
	(void)begin(PARENT);
	scene_grid(&scene, scene_launch_of(PARENT, 1, 32), CHILD_ID, NO_WARP);
	expect("pass", "0 launches of 1 kernel");

	(void)begin(PARENT);
	scene_grid(&scene, scene_launch_of(PARENT, 3, 32), CHILD_ID, NO_WARP);
	expect("violation", "from     the device");
	assert_int_equal(facts->violations.items[0].class, 'E');

	scene_grid(&scene, begin(UNPROVEN), CHILD_ID, NO_WARP);
	expect("incomplete", "was launched from the device, and the model has no rule");
}

/* All of one ring's warps come before any other's, and before the grids are announced. */
static void a_diversion_is_blamed_on_its_own_replay(void **state __attribute__((unused)))
{
	for (uint32_t faulty = 0; faulty < 4; faulty++) {
		struct launch launch = begin(UNPROVEN);

		for (int replay = 0; replay < 4; replay++)
			(void)scene_launch(&scene, launch);
		for (uint32_t block = 2; block-- > 0;) {
			for (uint32_t replay = 0; replay < 4; replay++) {
				if (!block)
					scene_notice(&scene, launch, 4);
				scene_warp(&scene,
				           (struct scene_warp){UNPROVEN, 4, block * 32, .lanes = UINT32_MAX});
				scene_warp(&scene,
				           (struct scene_warp){UNPROVEN, 4, block * 32 + 1, 0xff,
				                               .diverted = block && replay == faulty});
			}
		}
		expect("violation", "1 violation in 4 launches");
		assert_int_equal(facts->counts[RUN_GAPS], 0);
		assert_int_equal(facts->violations.items[0].launch.number, faulty);
	}
}

static void a_grid_and_its_launch_need_each_other(void **state __attribute__((unused)))
{
	(void)scene_launch(&scene, begin(UNPROVEN));
	scene_grid(&scene, scene_launch_of(UNPROVEN, 3, 40), 1, NO_WARP);
	expect("incomplete", "ran with grid (3,1,1) and block (40,1,1), and no launch asked");
	expect_text("left no trace of launch 0");
}

static void warps_of_no_kernel_never_pass(void **state __attribute__((unused)))
{
	(void)begin(PROVEN);
	scene_warps(&scene, scene_launch_of(UNPROVEN, 2, 40), 1, 0);
	expect("incomplete", "a kernel that is not loaded");

	scene_warps(&scene, begin(PROVEN), 1, 0);
	expect("incomplete", "a kernel that was not launched");
}

static void a_crash_never_passes(void **state __attribute__((unused)))
{
	struct launch launch = begin(UNPROVEN);

	(void)scene_launch(&scene, launch);
	scene_notice(&scene, launch, 1);
	scene_warp(&scene, (struct scene_warp){UNPROVEN, 1, 0, UINT32_MAX, .crashes = true});
	expect("incomplete", "did not finish launch 0: 0 of 80 threads");
	expect_text("began and never ended");

	(void)scene_launch(&scene, begin(PROVEN));
	(void)scene_launch(&scene, (struct launch){.kind = LAUNCH_FAULTED, .subject = 700});
	expect("incomplete", "CUDA error 700");

	(void)scene_launch(&scene, begin(PROVEN));
	scene_end(&scene, false);
	expect_with((struct verifier_options){0}, "incomplete", "no sign that its launches from number 0");

	(void)begin(UNPROVEN);
	scene_records(&scene, 3, &(struct trace_record){.tag = scene_tag(TRACE_LOST, 0)}, 1);
	expect("incomplete", "records were lost");

	(void)begin(PROVEN);
	expect_with((struct verifier_options){0}, "incomplete", "stops while process 4321 runs");

	(void)begin(PROVEN);
	scene_end_process(&scene, true);
	scene_event(&scene, (struct event){EVENT_END, .end = {0, "the disk is full"}});
	expect_with((struct verifier_options){0}, "incomplete", "the prover gave up: the disk is full");
}

static void the_model_decides_what_must_be_traced(void **state __attribute__((unused)))
{
	scene_begin(&scene, LEVEL_FUNCTION);
	scene_define(&scene, scene_kernel_event(UNPROVEN, false), PROVEN);
	(void)scene_launch(&scene, scene_launch_of(UNPROVEN, 2, 40));
	expect("incomplete", "unproven() must be traced, and was not");

	scene_begin(&scene, LEVEL_FUNCTION);
	scene_kernel(&scene, PARENT, false);
	(void)scene_launch(&scene, scene_launch_of(PARENT, 2, 40));
	expect("incomplete", "parent must be traced");

	scene_begin(&scene, LEVEL_BLOCK);
	scene_kernel(&scene, PROVEN, false);
	(void)scene_launch(&scene, scene_launch_of(PROVEN, 2, 40));
	expect("incomplete", "proven() must be traced");

	(void)begin(OPAQUE);
	expect("pass", "0 launches");
}

static void a_kernel_with_no_route_is_a_gap_and_no_diversion(void **state __attribute__((unused)))
{
	struct launch launch = scene_launch_of(OPAQUE, 2, 40);

	scene_begin(&scene, LEVEL_FUNCTION);
	scene_kernel(&scene, OPAQUE, true);
	(void)scene_launch(&scene, launch);
	scene_grid(&scene, launch, 1, 0);
	expect("incomplete", "opaque cannot be traced: a jump has no known targets");
}

static void only_the_provers_own_user_may_exclude_a_kernel(void **state __attribute__((unused)))
{
	struct kernel_event kernel = scene_kernel_event(UNPROVEN, false);

	kernel.outcome = OUTCOME_PROFILE_EXCLUDED;
	for (int i = 0; i < 4; i++) {
		bool accepts = i % 2;

		kernel.facts.unidentified = i < 2 ? "" : "its image was not seen";
		scene_begin(&scene, LEVEL_FUNCTION);
		scene_define(&scene, kernel, UNPROVEN);
		(void)scene_launch(&scene, scene_launch_of(UNPROVEN, 2, 40));
		scene_end(&scene, true);
		expect_with((struct verifier_options){.accepts_exclusions = accepts},
		            accepts ? "pass" : "incomplete",
		            accepts ? "1 launch"
		            : i < 2 ? "must be traced"
		                    : "unproven() has no identity");
	}
}

static void generated_code_is_replayed_against_its_own_graph(void **state __attribute__((unused)))
{
	struct launch launch = scene_launch_of(STRANGER, 1, 32);
	struct model *lenient;
	FILE *policy;

	assert_int_equal(mkdir("lenient", 0700), 0);
	policy = fopen("lenient/policy.json", "w");
	(void)fputs("{\"schema\": \"warpguard.policy/1\", \"generated\": {\"allow\": true}}", policy);
	(void)fclose(policy);
	lenient = model_open("lenient", false, &err);
	assert_non_null(lenient);
	for (int diverted = 0; diverted < 2; diverted++) {
		scene_begin(&scene, LEVEL_FUNCTION);
		scene_kernel(&scene, STRANGER, true);
		(void)scene_launch(&scene, launch);
		scene_grid(&scene, launch, 1, diverted ? 0 : NO_WARP);
		scene_end(&scene, true);
		expect_with((struct verifier_options){.model = lenient}, diverted ? "violation" : "pass",
		            "1 allowed as generated code");
	}
	model_free(lenient);
}

static void memory_is_flat_over_loads_and_processes(void **state __attribute__((unused)))
{
	struct verifier *verifier = start((struct verifier_options){0});
	size_t held = 0;

	scene_begin(&scene, LEVEL_FUNCTION);
	for (uint32_t i = 0; i < 2000; i++) {
		struct launch launch = scene_launch_of(UNPROVEN + i * ROLES, 2, 40);

		scene_kernel(&scene, launch.kernel, true);
		(void)scene_launch(&scene, launch);
		if (i % 2)
			scene_grid(&scene, launch, i, NO_WARP);
		scene_event(&scene, (struct event){EVENT_UNLOAD, .unload = {launch.kernel - 1, 3}});
		if (i % 2 == 0)
			scene_grid(&scene, launch, i, NO_WARP);
		if (i % 500 == 499) {
			scene_end_process(&scene, true);
			scene_process(&scene);
		}
		assert_true(verifier_take(verifier, scene.frames.items, scene.frames.count, &err));
		scene_clear(&scene);
		held = held ? held : verifier_held(verifier);
		assert_in_range(verifier_held(verifier), 0, held + 256);
	}
	verifier_free(verifier);
	assert_string_equal(run_verdict_name(facts), "pass");
	assert_int_equal(facts->counts[RUN_LAUNCHES], 2000);
}

static size_t held_after_scene(struct verifier *verifier)
{
	assert_true(verifier_take(verifier, scene.frames.items, scene.frames.count, &err));
	scene_clear(&scene);
	return verifier_held(verifier);
}

/* A few bytes of evidence unpack to many records. */
static void routes_and_open_warps_count_against_the_bound(void **state __attribute__((unused)))
{
	struct verifier *verifier = start((struct verifier_options){0});
	struct launch launch = begin(UNPROVEN);
	size_t defined = held_after_scene(verifier);
	size_t launched;

	(void)scene_launch(&scene, launch);
	launched = held_after_scene(verifier);
	assert_true(launched > defined + 32 * sizeof(struct step) + 3 * sizeof(struct graph_point));
	for (uint32_t i = 0; i < 1000; i++)
		scene_warp(&scene, (struct scene_warp){UNPROVEN, 1, i, UINT32_MAX, .crashes = true});
	assert_true(held_after_scene(verifier) > launched + 1000 * sizeof(struct warp));
	verifier_free(verifier);
}

static void frames_out_of_order_are_malformed(void **state __attribute__((unused)))
{
	struct launch launch = begin(PROVEN);

	scene.launches++;
	(void)scene_launch(&scene, launch);
	expect_malformed("launch 1 of process 4321 comes where launch 0 is due");

	(void)begin(UNPROVEN);
	(void)scene_launch(&scene, launch);
	expect_malformed("names a kernel that is not defined");

	(void)begin(PROVEN);
	launch.site = SCENE_SITES;
	(void)scene_launch(&scene, launch);
	expect_malformed("names a site that is not defined");

	(void)begin(PROVEN);
	scene_kernel(&scene, PROVEN, false);
	expect_malformed("defined twice");

	(void)begin(PROVEN);
	(void)scene_launch(&scene, (struct launch){.kind = LAUNCH_SETTLED, .subject = 5});
	expect_malformed("is malformed");

	launch = begin(UNPROVEN);
	scene.records[0] += 2;
	scene_notice(&scene, launch, 1);
	expect_malformed("record 2 of ring 0 of process 4321 comes where 0 is due");

	(void)begin(UNPROVEN);
	scene_end_process(&scene, true);
	scene_notice(&scene, launch, 1);
	expect_malformed("which is not running");

	(void)begin(PROVEN);
	scene.process++;
	scene_process(&scene);
	expect_malformed("process 3 follows process 1");

	(void)begin(PROVEN);
	scene_end(&scene, true);
	scene_process(&scene);
	expect_malformed("follows the run's end");

	scene = (struct scene){0};
	scene_process(&scene);
	expect_malformed("before the run's beginning");
}

/* The sanitizers judge the changed bytes. */
static void damaged_frames_do_no_harm(void **state __attribute__((unused)))
{
	struct launch launch = begin(UNPROVEN);
	size_t noticed = 0;
	size_t tried = 0;

	(void)scene_launch(&scene, launch);
	scene_grid(&scene, launch, 1, NO_WARP);
	scene_event(&scene, (struct event){EVENT_UNLOAD, .unload = {0, ROLES}});
	scene_end(&scene, true);
	for (size_t i = 0; i < scene.frames.count; i++) {
		struct slice *body = &scene.frames.items[i].body;

		for (size_t at = 0; at < body->size; at++, tried++) {
			((uint8_t *)body->data)[at] ^= 0x81;
			(void)play((struct verifier_options){0}, false);
			noticed += strcmp(run_verdict_name(facts), "pass") != 0;
			((uint8_t *)body->data)[at] ^= 0x81;
		}
		body->size--;
		assert_false(play((struct verifier_options){0}, false));
		body->size++;
	}
	assert_true(noticed > tried / 2);
	expect_with((struct verifier_options){0}, "pass", "1 launch");
}

static void begin_checked(uint32_t number, uint32_t offset, uint32_t target)
{
	struct launch launch = scene_launch_of(number, 2, 40);

	scene_begin(&scene, LEVEL_CHECK);
	if (offset)
		scene_checked_kernel(&scene, number, offset, target);
	else
		scene_kernel(&scene, number, false);
	scene_pack(&scene, &launch, 1);
}

/* Whatever outcome the prover claims. */
static void the_model_decides_what_must_be_checked(void **state)
{
	(void)state;
	begin_checked(PROVEN, 0, 0);
	expect("pass", "(1 proven) at check level");
	begin_checked(UNPROVEN, RETURN_AT, 0);
	expect("pass", "(1 protected) at check level");
	begin_checked(UNPROVEN, 0, 0);
	expect("incomplete", "inner(int)+0x40 needs a check, and has none");
	begin_checked(UNPROVEN, RETURN_AT + 16, 0);
	expect("incomplete", "inner(int)+0x40 needs a check, and has none");
	begin_checked(UNPROVEN, RETURN_AT, INNER_AT);
	expect("incomplete", "inner(int)+0x40 may go to a target that the model lacks");
	begin_checked(OPAQUE, RETURN_AT, 0);
	expect("incomplete", "cannot be checked: a jump has no known targets");
	begin_checked(PARENT, 0, 0);
	expect("incomplete", "may be launched from the device, and would not record that");
}

static void a_failed_check_counts_once_whether_its_record_or_its_count_comes_first(void **state)
{
	(void)state;
	for (int is_first = 0; is_first < 2; is_first++) {
		begin_checked(UNPROVEN, RETURN_AT, 0);
		if (is_first)
			scene_fail_check(&scene, UNPROVEN);
		scene_event(&scene, (struct event){EVENT_FAILED_CHECKS, .failed.total = 1});
		if (!is_first)
			scene_fail_check(&scene, UNPROVEN);
		expect("violation", "expected outer+0x30\n  observed outer+0x60");
		assert_int_equal(facts->counts[RUN_VIOLATIONS], 1);
		assert_non_null(facts->violations.items[0].graph);
	}
	begin_checked(UNPROVEN, RETURN_AT, 0);
	scene_event(&scene, (struct event){.kind = EVENT_FAILED_CHECKS});
	expect("violation", "1 violation");
}

/* A launch of two blocks of 40 threads, in whose rings some lanes have sent this history. */
static void play_counted(uint32_t kernel, uint32_t grid, uint32_t history, const uint32_t threads[2])
{
	struct launch launch = scene_launch_of(kernel, 2, 40);

	(void)scene_launch(&scene, launch);
	scene_notice(&scene, launch, grid);
	for (uint32_t ring = 0; ring < 2; ring++) {
		scene_path(&scene, (struct scene_warp){kernel, grid, 32 * ring, .lanes = 0xf0}, history);
		scene_tally(&scene, ring, kernel, grid, threads[ring]);
	}
}

static void begin_counted(void)
{
	scene_begin(&scene, LEVEL_FUNCTION);
	scene_kernel_with_ways(&scene, UNPROVEN, RIGHT_RETURN, WRONG_RETURN);
}

static const uint32_t all_threads[] = {40, 40};

static void a_grid_closes_only_with_each_rings_own_count(void **state __attribute__((unused)))
{
	begin_counted();
	play_counted(UNPROVEN, 1, FIRST_WAY_HISTORY, (uint32_t[]){40, 39});
	scene_tally(&scene, 1, UNPROVEN, 1, 1);
	expect("pass", "");

	begin_counted();
	play_counted(UNPROVEN, 1, FIRST_WAY_HISTORY, (uint32_t[]){40, 39});
	expect("incomplete", "79 of 80 threads");

	begin_counted();
	play_counted(UNPROVEN, 1, FIRST_WAY_HISTORY, (uint32_t[]){41, 39});
	expect("incomplete", "did not finish launch 0");

	begin_counted();
	play_counted(UNPROVEN, 1, FIRST_WAY_HISTORY, (uint32_t[]){41, 40});
	expect("incomplete", "do not fit its grid");
}

static void a_history_is_judged_by_the_graph_and_not_by_its_list(void **state __attribute__((unused)))
{
	begin_counted();
	play_counted(UNPROVEN, 1, SECOND_WAY_HISTORY, all_threads);
	expect("violation", "outer+0x60");

	/* The same history was good for the kernel before. */
	begin_counted();
	scene_kernel_with_ways(&scene, UNPROVEN + ROLES, WRONG_RETURN, RIGHT_RETURN);
	play_counted(UNPROVEN, 1, FIRST_WAY_HISTORY, all_threads);
	play_counted(UNPROVEN + ROLES, 2, FIRST_WAY_HISTORY, all_threads);
	expect("violation", "outer+0x60");

	for (uint32_t history = TRACE_EMPTY_HISTORY + 1; history < FIRST_WAY_HISTORY; history++) {
		begin_counted();
		play_counted(UNPROVEN, 1, history, all_threads);
		expect("violation", "class B");
	}
}

static void a_return_that_the_model_does_not_prove_needs_its_ways(void **state __attribute__((unused)))
{
	struct kernel_event kernel = scene_kernel_event(UNPROVEN, true);

	scene_begin(&scene, LEVEL_FUNCTION);
	scene_kernel_with_ways(&scene, UNPROVEN, 0, WRONG_RETURN);
	play_counted(UNPROVEN, 1, FIRST_WAY_HISTORY, all_threads);
	expect("incomplete", "a target that the model does not prove");

	scene_begin(&scene, LEVEL_FUNCTION);
	kernel.checks =
		(struct slice){(const uint8_t *)(uint32_t[]){SECTION_PLACE, TRACE_EMPTY_HISTORY, 9}, 12};
	scene_define(&scene, kernel, UNPROVEN);
	play_counted(UNPROVEN, 1, FIRST_WAY_HISTORY, all_threads);
	expect("incomplete", "list of its targets is malformed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_clean_run_passes),
		cmocka_unit_test(each_ruling_gets_its_class_and_repeats_are_counted),
		cmocka_unit_test(a_diversion_names_its_launch_even_if_it_comes_first),
		cmocka_unit_test(a_diversion_with_no_grid_is_still_reported),
		cmocka_unit_test(concurrent_grids_bind_by_hint_and_then_by_age),
		cmocka_unit_test(replays_of_a_graph_may_overlap),
		cmocka_unit_test(a_warp_twice_cannot_stand_for_another),
		cmocka_unit_test(a_standing_launch_runs_any_number_of_times),
		cmocka_unit_test(a_cancelled_launch_needs_no_grid),
		cmocka_unit_test(child_grids_are_judged_by_their_own_rule),
		cmocka_unit_test(a_diversion_is_blamed_on_its_own_replay),
		cmocka_unit_test(a_grid_and_its_launch_need_each_other),
		cmocka_unit_test(warps_of_no_kernel_never_pass),
		cmocka_unit_test(a_crash_never_passes),
		cmocka_unit_test(a_grid_closes_only_with_each_rings_own_count),
		cmocka_unit_test(a_history_is_judged_by_the_graph_and_not_by_its_list),
		cmocka_unit_test(a_return_that_the_model_does_not_prove_needs_its_ways),
		cmocka_unit_test(the_model_decides_what_must_be_traced),
		cmocka_unit_test(the_model_decides_what_must_be_checked),
		cmocka_unit_test(a_failed_check_counts_once_whether_its_record_or_its_count_comes_first),
		cmocka_unit_test(a_kernel_with_no_route_is_a_gap_and_no_diversion),
		cmocka_unit_test(only_the_provers_own_user_may_exclude_a_kernel),
		cmocka_unit_test(generated_code_is_replayed_against_its_own_graph),
		cmocka_unit_test(memory_is_flat_over_loads_and_processes),
		cmocka_unit_test(routes_and_open_warps_count_against_the_bound),
		cmocka_unit_test(frames_out_of_order_are_malformed),
		cmocka_unit_test(damaged_frames_do_no_harm),
	};

	return cmocka_run_group_tests(tests, learn_model, forget_model);
}

/* The verifier's rulings on checkpoints, also from evidence that no honest prover writes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>

#include "../support/scenes/scene.h"
#include "../support/scenes/scratch.h"
#include "base/numbers.h"
#include "report/run/report.h"
#include "verify/verifier.h"

enum { STREAM = 3, OTHER_STREAM = 4, HEARD_SIZE = 64 };

static struct model *model;
static struct scene scene;
static struct run_printer printer;
static struct run_result *result;
static const struct run_facts *facts;
static struct verifier *verifier;
static struct error err;
static struct checkpoint_ruling last;
static char denial[CHECKPOINT_REASON_SIZE];
static char heard[HEARD_SIZE];

static void rule(void *context __attribute__((unused)), const struct checkpoint_ruling *ruling)
{
	size_t length = strlen(heard);

	last = *ruling;
	(void)snprintf(heard + length, sizeof(heard) - length, "%c%s%" PRIu64, ruling->allowed ? '+' : '-',
	               ruling->marked ? "" : "s", ruling->number);
}

static void deny_all(void *context __attribute__((unused)), const char *reason)
{
	size_t length = strlen(heard);

	assert_string_equal(denial, "");
	(void)snprintf(denial, sizeof(denial), "%s", reason);
	(void)snprintf(heard + length, sizeof(heard) - length, "!");
}

static bool take(void)
{
	bool taken = verifier_take(verifier, scene.frames.items, scene.frames.count, &err);

	scene_clear(&scene);
	return taken;
}

/* What the frames since the last call bring: +n allows a mark, -n denies it, +sn allows a synchronisation,
 * and ! denies all. */
static void expect(const char *rulings)
{
	(void)take();
	assert_string_equal(heard, rulings);
	heard[0] = '\0';
}

static void expect_part(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("no '%s' in: %s", part, text);
}

static void start(bool learns)
{
	printer = (struct run_printer){.text = fopen("/dev/null", "w")};
	result = run_result_new(&(struct run_settings){.treatment.on_failure = MODE_DETECT}, NULL,
	                        run_printer_observer(&printer));
	facts = run_result_facts(result);
	verifier = verifier_new(&(struct verifier_options){model, learns, .result = result,
	                                                   .checkpoints = {rule, deny_all, NULL}});
	heard[0] = denial[0] = '\0';
	scene_begin(&scene, LEVEL_FUNCTION);
	scene_kernel(&scene, PROVEN, false);
	scene_kernel(&scene, UNPROVEN, true);
}

static int begin(void **state __attribute__((unused)))
{
	start(false);
	return 0;
}

static int end(void **state __attribute__((unused)))
{
	verifier_finish(verifier);
	assert_int_equal(verifier_held(verifier), 0);
	verifier_free(verifier);
	(void)fclose(printer.text);
	run_result_free(result);
	return 0;
}

static struct launch launch_in(uint32_t stream, enum role role)
{
	struct launch launch = scene_launch_of(role, 2, 40);

	launch.subject = launch.hint = stream;
	launch.number = scene_launch(&scene, launch);
	return launch;
}

static void check(uint64_t number)
{
	scene_finish(&scene, scene_mark(&scene, STREAM, number));
}

static void synchronise(uint32_t stream, uint64_t below)
{
	scene_finish(&scene, scene_launch(&scene, (struct launch){.subject = below,
	                                                          .kind = LAUNCH_SYNCHRONISED,
	                                                          .checkpoint.stream = stream}));
}

static int learn_model(void **state)
{
	model = scratch_enter(state) == 0 ? model_open("model", true, &err) : NULL;
	assert_non_null(model);
	start(true);
	(void)launch_in(STREAM, PROVEN);
	scene_grid(&scene, launch_in(STREAM, UNPROVEN), 1, NO_WARP);
	check(1);
	scene_end(&scene, true);
	assert_true(take());
	assert_int_equal(facts->counts[RUN_CHECKPOINTS_ALLOWED] + facts->counts[RUN_CHECKPOINTS_DENIED], 0);
	return end(state);
}

static int forget_model(void **state)
{
	model_free(model);
	return scratch_leave(state);
}

static void a_mark_is_allowed_once_it_has_finished(void **state __attribute__((unused)))
{
	struct launch mark = {
		.subject = UINT64_MAX, .kind = LAUNCH_MARKED, .checkpoint = {STREAM, 1, 1, .digest = {7, 8}}};
	uint64_t record;

	scene_grid(&scene, launch_in(STREAM, UNPROVEN), 1, NO_WARP);
	record = scene_launch(&scene, mark);
	expect("");
	scene_finish(&scene, record);
	expect("+18446744073709551615");
	assert_true(last.has_digest);
	assert_memory_equal(last.digest, mark.checkpoint.digest, CHECKPOINT_DIGEST_SIZE);
	scene_end(&scene, true);
	expect("!");
	assert_string_equal(denial, CHECKPOINT_RUN_ENDED);
	assert_int_equal(facts->counts[RUN_CHECKPOINTS_ALLOWED], 1);
}

static void an_early_finish_waits_for_the_last_warp(void **state __attribute__((unused)))
{
	struct launch launch = launch_in(STREAM, UNPROVEN);

	check(1);
	expect("");
	scene_notice(&scene, launch, 1);
	scene_warp(&scene, (struct scene_warp){UNPROVEN, 1, 0, .lanes = UINT32_MAX});
	scene_warp(&scene, (struct scene_warp){UNPROVEN, 1, 1, .lanes = 0xff});
	scene_warp(&scene, (struct scene_warp){UNPROVEN, 1, 32, .lanes = UINT32_MAX});
	expect("");
	scene_warp(&scene, (struct scene_warp){UNPROVEN, 1, 33, .lanes = 0xff});
	expect("+1");
}

static void an_early_finish_waits_for_the_last_rings_tally(void **state __attribute__((unused)))
{
	struct launch launch;

	scene_kernel_with_ways(&scene, UNPROVEN + ROLES, RIGHT_RETURN, WRONG_RETURN);
	launch = launch_in(STREAM, UNPROVEN + ROLES);
	check(1);
	scene_notice(&scene, launch, 1);
	for (uint32_t ring = 0; ring < 2; ring++) {
		scene_path(&scene, (struct scene_warp){launch.kernel, 1, 32 * ring, .lanes = UINT32_MAX},
		           FIRST_WAY_HISTORY);
		expect("");
		scene_tally(&scene, ring, launch.kernel, 1, 40);
	}
	expect("+1");
}

static void an_early_finish_does_not_hide_a_diversion(void **state __attribute__((unused)))
{
	struct launch launch = launch_in(STREAM, UNPROVEN);

	check(1);
	scene_grid(&scene, launch, 1, 33);
	expect("!-1");
	assert_string_equal(last.reason, "a violation of class B");
}

static void later_and_other_streams_work_is_not_waited_for(void **state __attribute__((unused)))
{
	uint64_t record;

	(void)launch_in(OTHER_STREAM, UNPROVEN);
	scene_grid(&scene, launch_in(STREAM, UNPROVEN), 1, NO_WARP);
	record = scene_mark(&scene, STREAM, 1);
	synchronise(STREAM, launch_in(STREAM, UNPROVEN).number);
	scene_finish(&scene, record);
	expect("+s1+1");
}

static void all_that_is_said_to_be_settled_must_have_closed(void **state __attribute__((unused)))
{
	struct launch unnumbered = launch_in(0, UNPROVEN);
	struct launch other = launch_in(OTHER_STREAM, UNPROVEN);

	(void)scene_launch(&scene, (struct launch){.kind = LAUNCH_SETTLED, .subject = scene.launches});
	synchronise(0, scene.launches);
	scene_grid(&scene, other, 1, NO_WARP);
	expect("");
	scene_grid(&scene, unnumbered, 2, NO_WARP);
	expect("+s1");
}

static void launches_that_need_not_run_are_not_waited_for(void **state __attribute__((unused)))
{
	struct launch launch = launch_in(STREAM, UNPROVEN);

	launch.kind = LAUNCH_CANCELLED;
	launch.subject = launch.number;
	(void)scene_launch(&scene, launch);
	launch.kind = LAUNCH_STANDING;
	launch.subject = STREAM;
	(void)scene_launch(&scene, launch);
	check(1);
	expect("+1");
}

static void cause_trouble(size_t which)
{
	struct launch launch = scene_launch_of(which == 0 ? STRANGER : PROVEN, which == 2 ? 3 : 2, 40);

	scene_kernel(&scene, STRANGER, false);
	launch.site = which == 1;
	launch.kind = which == 3 ? LAUNCH_FAULTED : LAUNCH_ONCE;
	(void)scene_launch(&scene, launch);
	if (which == 4)
		scene_event(&scene, (struct event){EVENT_GAP, .gap = {SCENE_PID, "a descendant escaped"}});
	if (which == 5)
		scene_records(&scene, 9, &(struct trace_record){.tag = scene_tag(TRACE_LOST, 0)}, 1);
	if (which == 6)
		scene_grid(&scene, scene_launch_of(UNPROVEN, 2, 40), 1, NO_WARP);
}

static void trouble_in_any_process_denies_from_then_on(void **state)
{
	static const char *const reasons[] = {
		"class C",          "class D",        "class E", "crashed", "a descendant escaped",
		"cannot be judged", "no launch asked"};

	for (size_t i = 0; i < COUNT_OF(reasons); i++) {
		check(1);
		cause_trouble(i);
		expect("+1!");
		expect_part(denial, reasons[i]);
		scene_process(&scene);
		check(2);
		synchronise(0, 0);
		expect("-2-s1");
		assert_string_equal(last.reason, denial);
		(void)end(state);
		(void)begin(state);
	}
	expect("");
}

static void a_finish_needs_an_open_checkpoint(void **state)
{
	for (uint64_t record = 0; record < 3; record++) {
		(void)launch_in(STREAM, PROVEN);
		check(1);
		scene_finish(&scene, record);
		check(2);
		expect("+1!");
		expect_part(err.cause, "is no open checkpoint");
		(void)end(state);
		(void)begin(state);
	}
	expect("");
}

static void a_number_counts_once_in_a_process(void **state __attribute__((unused)))
{
	uint64_t first = scene_mark(&scene, STREAM, 1);

	check(1);
	scene_finish(&scene, first);
	expect("-1-1");
	check(2);
	scene_process(&scene);
	check(2);
	check(2);
	check(3);
	synchronise(0, 0);
	expect("+2+2-2+3+s1");
}

static void what_is_open_at_a_processs_end_is_denied(void **state __attribute__((unused)))
{
	(void)scene_mark(&scene, STREAM, 1);
	scene_end_process(&scene, true);
	expect("-1");
	scene_process(&scene);
	scene_kernel(&scene, UNPROVEN, true);
	(void)launch_in(STREAM, UNPROVEN);
	check(2);
	scene_end_process(&scene, true);
	expect("!-2");
	expect_part(denial, "left no trace");
}

static void evidence_that_stops_denies(void **state __attribute__((unused)))
{
	(void)scene_mark(&scene, STREAM, 1);
	expect("");
	verifier_finish(verifier);
	assert_string_equal(heard, "!-1");
	expect_part(denial, "the record stops");
}

static void only_so_many_are_held(void **state __attribute__((unused)))
{
	uint64_t number = 0;

	(void)launch_in(STREAM, UNPROVEN);
	while (!heard[0]) {
		check(++number);
		assert_true(take());
	}
	assert_string_equal(heard, "-4097");
}

static void memory_is_flat_over_checkpoints(void **state __attribute__((unused)))
{
	size_t held = 0;

	for (uint32_t i = 1; i <= 5 * NUMBER_RANGES; i++) {
		scene_grid(&scene, launch_in(i, UNPROVEN), i, NO_WARP);
		check((uint64_t)i * i);
		synchronise(i, scene.launches);
		assert_true(take());
		held = i <= 2 ? verifier_held(verifier) : held;
		assert_in_range(verifier_held(verifier), 0, 2 * held);
	}
	assert_int_equal(facts->counts[RUN_CHECKPOINTS_ALLOWED], 2 * 5 * NUMBER_RANGES);
	/* No number was forgotten, so each is denied when it is used again. */
	for (uint64_t i = 1; i <= 5 * NUMBER_RANGES; i++) {
		check(i * i);
		assert_true(take());
		assert_string_equal(last.reason, "its number was used twice");
		assert_int_equal(facts->counts[RUN_CHECKPOINTS_DENIED], i);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_mark_is_allowed_once_it_has_finished),
		TEST(an_early_finish_waits_for_the_last_warp),
		TEST(an_early_finish_waits_for_the_last_rings_tally),
		TEST(an_early_finish_does_not_hide_a_diversion),
		TEST(later_and_other_streams_work_is_not_waited_for),
		TEST(all_that_is_said_to_be_settled_must_have_closed),
		TEST(launches_that_need_not_run_are_not_waited_for),
		TEST(trouble_in_any_process_denies_from_then_on),
		TEST(a_finish_needs_an_open_checkpoint),
		TEST(a_number_counts_once_in_a_process),
		TEST(what_is_open_at_a_processs_end_is_denied),
		TEST(evidence_that_stops_denies),
		TEST(only_so_many_are_held),
		TEST(memory_is_flat_over_checkpoints),
	};

	return cmocka_run_group_tests(tests, learn_model, forget_model);
}

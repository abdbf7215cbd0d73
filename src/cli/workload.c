/* Runs the user's command under the agent, and writes the report and the events. */
#include "cli/workload.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

#include "cli/console.h"
#include "cli/report_file.h"
#include "cli/user_option.h"
#include "os/file.h"
#include "os/line_log.h"
#include "report/run/report.h"
#include "result/command_line.h"

/* What workload_run() leaves for workload_end(). */
static struct {
	struct run_printer printer;
	struct output report_file;
	int report_watch;
	struct command_line concealed;
	char id[sizeof("0123456789abcdef")];
	int exec_error;
	bool report_is_lost;
} run;

/* Outputs that hold the arguments are private. */
static bool open_outputs(void)
{
	bool is_private = workload.records_arguments;
	struct error err;

	if (workload.report_path &&
	    !(is_private ? output_open_private : output_open)(&run.report_file, workload.report_path, &err)) {
		complain(workload.report_path, err.cause);
		return false;
	}
	if (workload.events_path &&
	    !(run.printer.events = line_log_open(workload.events_path, is_private, &err))) {
		complain(workload.events_path, err.cause);
		output_discard(&run.report_file);
		return false;
	}
	return true;
}

void workload_warn(const char *text, void *unused)
{
	(void)unused;
	run_result_warning(workload.result, "%s", text);
}

/* A command that only asks a daemon for its work looks like a clean run, so the user must hear of it.
 * `run --host` also serves programs that have no GPU code. */
static void tell_of_no_gpu_code(void)
{
	static const char text[] = "no GPU code was seen; work that the command leaves to a daemon or a "
				   "container is not covered";
	const uint64_t *counts = run_result_facts(workload.result)->counts;

	if (counts[RUN_IMAGES_LOADED] || counts[RUN_LAUNCHES] || counts[RUN_VIOLATIONS] ||
	    run_result_is_incomplete(workload.result) || (!workload.agent.attests && workload.host.is_on))
		return;
	if (workload.agent.strict)
		run_result_failure(workload.result, "--strict: %s", text);
	else
		complain(NULL, text);
}

static bool name_run(struct error *err)
{
	uint64_t random;

	if (getrandom(&random, sizeof(random), 0) != sizeof(random))
		return FAIL(err, "no random id can be had: %s", strerror(errno));
	(void)snprintf(run.id, sizeof(run.id), "%016" PRIx64, random);
	return workload.records_arguments ||
	       command_line_conceal(&run.concealed, workload.agent.command, err);
}

static struct planned_output planned_report(void)
{
	return (struct planned_output){"--report", workload.report_path, OUTPUT_RUN_REPORT};
}

bool workload_spared_inputs(const struct planned_output *output, int watch, struct error *err)
{
	return inputs_spare_watched(output, watch, err) && workload_spares_inputs(output, err);
}

static bool make_result(void)
{
	const struct agent_options *agent = &workload.agent;
	const struct run_settings settings = {.treatment = agent->treatment,
	                                      .verified = agent->attests,
	                                      .profile = agent->profile,
	                                      .strict = agent->strict};

	run.printer.text = stderr;
	run.printer.id = run.id;
	workload.result =
		run_result_new(&settings, workload.records_arguments ? agent->command : run.concealed.words,
	                       run_printer_observer(&run.printer));
	if (workload.result)
		return true;
	complain(NULL, "out of memory");
	output_discard(&run.report_file);
	return false;
}

bool workload_run(void)
{
	const struct agent_options *agent = &workload.agent;
	const struct planned_output planned = planned_report();
	struct error err;

	if (!name_run(&err)) {
		complain(NULL, err.cause);
		return false;
	}
	if (!open_outputs() || !make_result())
		return false;
	run_result_model(workload.result, agent->model, agent->learns);
	if (agent->model && !agent->learns)
		model_check_builds(agent->model, workload_warn, NULL);
	run.report_watch = inputs_watch(&planned);
	workload.agent.lists_launch_sites = workload.report_path != NULL;
	run.exec_error = agent_run(agent, workload.result);
	tell_of_no_gpu_code();
	return true;
}

bool workload_has_failed(void)
{
	return run_result_facts(workload.result)->failed || run.report_is_lost;
}

static bool saw_violation(void)
{
	return workload.result && run_result_facts(workload.result)->counts[RUN_VIOLATIONS];
}

static int exit_status(void)
{
	const struct agent_options *agent = &workload.agent;
	bool must_be_complete = agent->strict || (agent->attests && !agent->learns);

	if (saw_violation())
		return (int)workload.violation_status;
	if (run.exec_error)
		return run.exec_error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
	if (workload_has_failed() || (must_be_complete && run_result_is_incomplete(workload.result)))
		return EXIT_TOOL_FAILED;
	return run_result_facts(workload.result)->workload_exit;
}

static void fail_events(void)
{
	run_result_failure(workload.result, "%s: not all events could be written", workload.events_path);
}

int workload_end(void)
{
	const struct planned_output planned = planned_report();
	struct output *output = &run.report_file;
	FILE *events = run.printer.events;
	struct error err;

	run_result_end(workload.result);
	run.printer.events = NULL;
	if (events && ferror(events))
		fail_events();
	if (!workload_spared_inputs(&planned, run.report_watch, &err)) {
		complain(NULL, err.cause);
		run.report_is_lost = true;
	} else if (output->stream) {
		run.report_is_lost = !report_file_commit(output, planned.path, workload.result);
	}
	output_discard(output);
	if (events && fclose(events) != 0) /* it may wait for a reader, so it comes last */
		fail_events();
	return exit_status();
}

static int perform_with_model(int (*perform)(void), struct command_ending *ending)
{
	struct agent_options *agent = &workload.agent;
	struct error err;
	int status;

	if (!user_option_apply(workload.user, agent, &err) ||
	    (workload.model_path && !(agent->model = model_open(workload.model_path, agent->learns, &err)))) {
		complain(NULL, err.cause);
		return EXIT_USAGE;
	}
	agent->ending = ending;
	status = perform();
	if (saw_violation())
		*ending = (struct command_ending){0};
	model_free(agent->model);
	run_result_free(workload.result);
	command_line_free(&run.concealed);
	return status;
}

int workload_main(int (*perform)(void))
{
	static struct command_ending ending;
	FILE *plain = stderr;
	FILE *queued;
	int status;

	fill_standard_streams();
	queued = line_log_open_stderr();
	if (!queued) {
		complain(NULL, "out of memory");
		return EXIT_TOOL_FAILED;
	}
	stderr = queued;
	status = perform_with_model(perform, &ending);
	stderr = plain;
	(void)fclose(queued);
	ending_repeat(&ending, status);
	return status;
}

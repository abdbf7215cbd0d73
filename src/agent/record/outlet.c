#include "agent/record/outlet.h"

#include <stdlib.h>
#include <sys/utsname.h>

#include "agent/record/remote.h"
#include "base/clock.h"
#include "result/novelty.h"

enum { CHECKPOINT_INTERVAL_MS = 1000, EPOCH_MS = 10 * 1000 };

static void report_failure(const struct outlet *outlet, const char *what, const char *cause)
{
	reporter_lock(outlet->reporter);
	run_result_failure(outlet->reporter->result, "%s: %s", what, cause);
	reporter_unlock(outlet->reporter);
}

static void give_up_saving(struct outlet *outlet, const struct error *err)
{
	report_failure(outlet, "the evidence cannot be saved", err->cause);
	evidence_writer_free(outlet->writer);
	outlet->writer = NULL;
}

static void verify(struct outlet *outlet, const struct frame_list *list)
{
	struct error err;

	if (!outlet->verifier || outlet->verifier_failed ||
	    verifier_take(outlet->verifier, list->frames.items, list->frames.count, &err))
		return;
	outlet->verifier_failed = true;
	if (outlet->own_result)
		run_result_failure(outlet->own_result, "%s", err.cause);
	else
		report_failure(outlet,
		               outlet->options->learns ? "the run cannot be learned"
		                                       : "the run cannot be verified",
		               err.cause);
}

static const struct run_result *judged_result(const struct outlet *outlet)
{
	return outlet->own_result ? outlet->own_result : outlet->reporter->result;
}

/* Also gives the number of places that had a violation. */
static struct epoch_tally take_tally(const struct outlet *outlet, size_t *places)
{
	const struct run_facts *run = run_result_facts(judged_result(outlet));
	struct epoch_tally tally = {0};

	*places = 0;
	if (!outlet->verifier)
		return tally;
	reporter_lock(outlet->reporter);
	tally = (struct epoch_tally){run->policy, run->counts[RUN_VIOLATIONS], run->classes,
	                             run->counts[RUN_GAPS] ? run->counts[RUN_GAPS] : run_is_incomplete(run),
	                             run->kernel_counts[OUTCOME_PROFILE_EXCLUDED]};
	*places = run_result_places(judged_result(outlet));
	reporter_unlock(outlet->reporter);
	return tally;
}

/* A replay may find a violation only at the run's end. */
static void say_standing(const struct outlet *outlet, bool is_end)
{
	bool is_judged = outlet->verifier && !outlet->verifier_failed &&
	                 (is_end || outlet->options->treatment.trace == LEVEL_CHECK);
	size_t places;

	evidence_writer_say(outlet->writer, take_tally(outlet, &places).violations ? STANDING_VIOLATED
	                                    : is_judged                            ? STANDING_NO_VIOLATION
	                                                                           : STANDING_UNSAID);
}

static void deliver(struct outlet *outlet, struct frame_list *list)
{
	struct error err;

	if (list->failure)
		report_failure(outlet, "the run cannot be recorded", list->failure);
	if (list->frames.count)
		verify(outlet, list);
	list->violations =
		outlet->own_result ? run_result_facts(outlet->own_result)->counts[RUN_VIOLATIONS] : 0;
	if (outlet->remote)
		remote_emit(outlet->remote, list);
	if (outlet->writer && list->frames.count)
		say_standing(outlet, false);
	if (outlet->writer && !evidence_write(outlet->writer, list->frames.items, list->frames.count, &err))
		give_up_saving(outlet, &err);
	list->frames.count = 0;
	list->failure = NULL;
}

static void deliver_restated(struct outlet *outlet)
{
	struct frame_list list = {0};

	event_batch_list(&outlet->restated, &list);
	if (list.frames.count || list.failure)
		deliver(outlet, &list);
	event_batch_clear(&outlet->restated);
	free(list.frames.items);
}

static void pass_on_notices(const struct outlet *outlet)
{
	for (const char *text; outlet->writer && (text = evidence_file_notice(outlet->options->evidence));) {
		reporter_lock(outlet->reporter);
		run_result_notice(outlet->reporter->result, "%s", text);
		reporter_unlock(outlet->reporter);
	}
}

static void sign(struct outlet *outlet)
{
	struct error err;

	outlet->checkpoint_at = milliseconds_now() + CHECKPOINT_INTERVAL_MS;
	if (outlet->writer && !evidence_checkpoint(outlet->writer, &err))
		give_up_saving(outlet, &err);
	pass_on_notices(outlet);
}

void outlet_emit(struct outlet *outlet, struct frame_list *list)
{
	if (outlet->restates) {
		restater_watch(&outlet->restater, list, &outlet->restated);
		deliver_restated(outlet);
	}
	deliver(outlet, list);
	if (!list->ends_epoch && (list->has_first_fault || milliseconds_now() >= outlet->checkpoint_at))
		sign(outlet);
}

bool outlet_is_due(const struct outlet *outlet)
{
	return outlet->remote && remote_is_due(outlet->remote);
}

static void emit_event(struct outlet *outlet, const struct event *event)
{
	struct event_batch batch = {0};
	struct frame_list list = {.ends_epoch = event->kind == EVENT_EPOCH_END};

	event_batch_add(&batch, event);
	event_batch_list(&batch, &list);
	outlet_emit(outlet, &list);
	event_batch_free(&batch);
	free(list.frames.items);
}

/* A remote verifier sets the pace. A run that has none and is not saved needs no epochs. */
bool outlet_epoch_is_due(struct outlet *outlet)
{
	outlet->challenge = (struct nonce){0};
	if (outlet->remote && remote_epoch_is_due(outlet->remote, &outlet->challenge))
		return true;
	if (outlet->writer && evidence_file_is_full(outlet->options->evidence))
		return true;
	return outlet->writer && !outlet->remote && milliseconds_now() >= outlet->epoch_due;
}

/* Ends the saved epoch, and gives whether the next begins a part. */
static bool save_epoch(struct outlet *outlet, enum epoch_worth worth, struct pruning *pruning)
{
	struct error err;

	if (outlet->writer && !evidence_end_epoch(outlet->writer, &err))
		give_up_saving(outlet, &err);
	return outlet->writer && evidence_file_end_epoch(outlet->options->evidence, worth, pruning);
}

static enum epoch_worth renew_tally(struct outlet *outlet)
{
	const struct epoch_tally before = outlet->tally;
	size_t places_before = outlet->places;

	outlet->tally = take_tally(outlet, &outlet->places);
	if (outlet->tally.classes != before.classes || (outlet->tally.violations && !before.violations))
		return EPOCH_NEW_CLASS;
	if (outlet->tally.violations > before.violations)
		return outlet->places > places_before ? EPOCH_NEW_PLACE : EPOCH_VIOLATED;
	return outlet->tally.gaps > before.gaps ? EPOCH_GAP : EPOCH_CLEAN;
}

bool outlet_end_epoch(struct outlet *outlet)
{
	struct restater *restater = &outlet->restater;
	struct epoch_event next = {outlet->epoch + 1, milliseconds_since_1970(), restater->last_process,
	                           .synchronisations = restater->synchronisations};
	bool begins_part;

	if (!restater_may_end_epoch(restater))
		return false;
	emit_event(outlet, &(struct event){EVENT_EPOCH_END, .epoch_end = {next.time, outlet->challenge}});
	begins_part = save_epoch(outlet, renew_tally(outlet), &next.pruning);
	next.tally = outlet->tally;
	outlet->epoch++;
	outlet->epoch_due = milliseconds_now() + EPOCH_MS;
	event_batch_add(&outlet->restated, &(struct event){EVENT_EPOCH, .epoch = next});
	restater_begin_epoch(restater, begins_part, &outlet->restated);
	deliver_restated(outlet);
	return true;
}

static void emit_beginning(struct outlet *outlet, const struct host_module *program)
{
	const struct agent_options *options = outlet->options;
	/* The result has the command in the form that may be recorded. */
	char *const *command = run_result_facts(outlet->reporter->result)->command;
	char name[NAME_LIMIT + 1];
	struct utsname system = {0};
	struct begin_event begin = {options->treatment.trace,
	                            WARPGUARD_VERSION,
	                            .arguments = (const char *const *)command,
	                            .enforces = options->treatment.on_failure == MODE_ENFORCE,
	                            name,
	                            system.nodename,
	                            milliseconds_since_1970()};

	(void)uname(&system);
	(void)snprintf(name, sizeof(name), "%s", agent_workload_name(options));
	reporter_lock(outlet->reporter);
	run_result_names(outlet->reporter->result, name, system.nodename);
	reporter_unlock(outlet->reporter);
	while (command[begin.argument_count])
		begin.argument_count++;
	if (program && program->facts.name) {
		begin.host_module_count = 1;
		begin.host_modules = program;
	}
	emit_event(outlet, &(struct event){EVENT_BEGIN, .begin = begin});
	if (program)
		emit_event(outlet, &(struct event){EVENT_HOST_BEGIN, .host_begin = {options->host.name_count,
		                                                                    options->host.names}});
}

/* The remote verifier may be out of reach, and a violation must be in the events at once. */
static void foretell(void *context, const struct run_facts *run, const struct run_news *news)
{
	struct reporter *reporter = context;

	(void)run;
	if (news->kind != NEWS_VIOLATION)
		return;
	reporter_lock(reporter);
	run_result_remote_foretell(reporter->result, news->violation);
	reporter_unlock(reporter);
}

static bool open_own_verifier(struct outlet *outlet, struct crew *crew, struct error *err)
{
	outlet->own_result = run_result_new(&(struct run_settings){0}, NULL,
	                                    (struct run_observer){foretell, outlet->reporter});
	if (outlet->own_result)
		outlet->verifier = verifier_new(&(struct verifier_options){
			outlet->options->model, .crew = crew, .result = outlet->own_result,
			.checkpoints = remote_own_rulings(outlet->remote)});
	return outlet->verifier || FAIL_NO_MEMORY(err);
}

static bool open_verifier(struct outlet *outlet, struct crew *crew, struct error *err)
{
	const struct agent_options *options = outlet->options;

	if (outlet->remote)
		return remote_start(outlet->remote, crew, options->checkpoints, err) &&
		       (!outlet->restates || open_own_verifier(outlet, crew, err));
	outlet->verifier = verifier_new(&(struct verifier_options){.model = options->model,
	                                                           .learns = options->learns,
	                                                           .how = options->how,
	                                                           .accepts_exclusions = true,
	                                                           .crew = crew,
	                                                           .checkpoints = options->checkpoints,
	                                                           .result = outlet->reporter->result,
	                                                           .result_lock = &outlet->reporter->lock});
	return outlet->verifier || FAIL_NO_MEMORY(err);
}

bool outlet_open(struct outlet *outlet, const struct recorder_setup *setup, struct crew *crew,
                 struct error *err)
{
	const struct agent_options *options = setup->options;
	struct slice nonce = setup->remote ? remote_nonce(setup->remote) : options->nonce;

	*outlet = (struct outlet){options,
	                          setup->reporter,
	                          setup->remote,
	                          .checkpoint_at = milliseconds_now() + CHECKPOINT_INTERVAL_MS,
	                          .restates = options->treatment.trace == LEVEL_CHECK &&
	                                      (options->evidence || setup->remote),
	                          .restater.processes.key_words = 1,
	                          .epoch_due = milliseconds_now() + EPOCH_MS};
	if (!open_verifier(outlet, crew, err))
		return false;
	if (options->evidence &&
	    !(outlet->writer = evidence_writer_new(options->key, nonce, crew,
	                                           evidence_file_sink(options->evidence), err))) {
		error_add_context(err, "the evidence cannot be saved");
		return false;
	}
	emit_beginning(outlet, setup->program);
	return true;
}

/* A remote verifier may still add to the report, but a failure's text stays once it is set. */
void outlet_close(struct outlet *outlet)
{
	const struct run_facts *facts = run_result_facts(outlet->reporter->result);
	struct event end = {EVENT_END, .end.time = milliseconds_since_1970()};
	struct error err;
	bool ran; /* else an old file is left alone */

	reporter_lock(outlet->reporter);
	ran = facts->workload_exit >= 0 || facts->counts[RUN_PROCESSES];
	end.end.workload_exit = facts->workload_exit;
	end.end.failure = facts->failed && !facts->failure ? "out of memory" : facts->failure;
	reporter_unlock(outlet->reporter);
	emit_event(outlet, &end);
	if (!outlet->remote)
		verifier_finish(outlet->verifier);
	if (outlet->writer)
		say_standing(outlet, true);
	if (ran && outlet->writer &&
	    !(evidence_close(outlet->writer, &err) && evidence_file_commit(outlet->options->evidence, &err)))
		give_up_saving(outlet, &err);
	pass_on_notices(outlet);
	if (outlet->remote)
		remote_finish(outlet->remote);
	reporter_lock(outlet->reporter);
	if (outlet->own_result)
		run_result_remote_missing(outlet->reporter->result, outlet->own_result);
	reporter_unlock(outlet->reporter);
}

void outlet_free(struct outlet *outlet)
{
	evidence_writer_free(outlet->writer);
	verifier_free(outlet->verifier);
	run_result_free(outlet->own_result);
	restater_free(&outlet->restater);
	event_batch_free(&outlet->restated);
}

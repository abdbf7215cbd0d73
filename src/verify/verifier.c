#include "verify/verifier.h"

#include <inttypes.h>
#include <stdlib.h>

#include "verify/launches.h"
#include "verify/private.h"

struct verifier *verifier_new(const struct verifier_options *options)
{
	struct verifier *verifier = malloc(sizeof(*verifier));

	if (!verifier)
		return NULL;
	struct verify_context *context = &verifier->context;
	struct host_run *host = host_run_new(context);

	*verifier = (struct verifier){{*options, .loading = PTHREAD_MUTEX_INITIALIZER},
	                              .processes = {context, host, checkpoints_new(context, host),
	                                            launch_answers_new(), .running.key_words = 1}};
	if (!host || !verifier->processes.checkpoints || !verifier->processes.answers) {
		verifier_free(verifier);
		return NULL;
	}
	VERIFY_RECORD(context, run_result_model, options->model, options->learns);
	return verifier;
}

void verifier_free(struct verifier *verifier)
{
	if (!verifier)
		return;
	processes_drop(&verifier->processes, ENDING_SILENT);
	if (verifier->processes.host)
		host_end_run(verifier->processes.host);
	free(verifier->processes.host);
	checkpoints_free(verifier->processes.checkpoints);
	free(verifier->processes.answers);
	free(verifier->epochs.missing.items);
	run_result_free(verifier->ignored);
	ring_crew_forget(&verifier->context, &verifier->ring_crew);
	event_room_free(&verifier->room);
	free(verifier);
}

static bool begin(struct verifier *verifier, const struct begin_event *event, bool is_restated)
{
	struct verify_context *context = &verifier->context;

	if (verifier->began || !event->level)
		return verify_fail(context, "the run begins twice, or with no level");
	verifier->began = true;
	context->level = event->level;
	context->mode = event->enforces ? MODE_ENFORCE : MODE_DETECT;
	VERIFY_RECORD(context, run_result_verified, treatment_at(context->level, context->mode),
	              event->arguments, event->argument_count);
	if (!run_level_reaches(event->level, context->options.least_level))
		verify_gap(context, 0, "the run was attested at level %s, and level %s is required",
		           run_level_name(event->level), run_level_name(context->options.least_level));
	context->expects_host = event->host_module_count != 0;
	VERIFY_RECORD(context, run_result_names, event->name, event->hostname);
	if (is_restated)
		return epochs_check_level(context);
	verifier->epochs.began_at = event->time;
	epochs_note_time(&verifier->epochs, context, event->time);
	return true;
}

static void end(struct verifier *verifier, const struct event *event)
{
	struct run_result *result = verify_lock_result(&verifier->context);

	verifier->ended = true;
	if (verifier->context.expects_host && !verifier->context.traces_host)
		run_result_gap(result, 0, "the run began with host modules, and none was traced");
	if (event->end.workload_exit >= 0)
		run_result_exit(result, event->end.workload_exit);
	if (event->end.failure[0])
		run_result_failure(result, "the prover gave up: %s", event->end.failure);
	verify_unlock_result(&verifier->context);
	epochs_note_time(&verifier->epochs, &verifier->context, event->end.time);
}

static bool is_of_host(enum event_kind kind)
{
	return kind >= EVENT_HOST_BEGIN && kind != EVENT_FINISHED &&
	       (kind < EVENT_LAUNCHES || kind == EVENT_HOST_FAULT || kind == EVENT_HOST_UNTOLD);
}

static bool take_content(struct verifier *verifier, const struct event *event)
{
	if (event->kind == EVENT_BEGIN)
		return begin(verifier, &event->begin, event->is_restated);
	if (!verifier->began)
		return verify_fail(&verifier->context, "%s",
		                   verifier->epochs.last.number
		                           ? "its beginning is missing, and only at level check can a later "
		                             "epoch do without"
		                           : "an event comes before the run's beginning");
	verifier->epochs.libraries += event->kind == EVENT_HOST_LIBRARY && !verifier->epochs.is_behind;
	if (is_of_host(event->kind))
		return host_take_event(verifier->processes.host, event);
	if (event->kind == EVENT_END)
		end(verifier, event);
	else if (event->kind == EVENT_EPOCH_END)
		epochs_end(&verifier->epochs, &verifier->processes, &event->epoch_end);
	else if (event->kind == EVENT_GAP)
		verify_gap(&verifier->context, event->gap.pid, "%s", event->gap.reason);
	else if (event->kind == EVENT_CRASH)
		VERIFY_RECORD(&verifier->context, run_result_crash, event->crash.pid, event->crash.signal);
	else if (event->kind == EVENT_CODE_READ)
		VERIFY_RECORD(&verifier->context, run_result_code_read, &event->code_read.tally,
		              event->code_read.missed);
	else if (event->kind == EVENT_CODE_CHANGED)
		VERIFY_RECORD(&verifier->context, run_result_code_changed, event->code_changed.pid,
		              &event->code_changed.function, &event->code_changed.where);
	else
		return processes_take(&verifier->processes, event);
	return true;
}

/* The result has what this event showed when it first came. */
static bool take_again(struct verifier *verifier, const struct event *event)
{
	bool taken;

	if (!verifier->ignored &&
	    !(verifier->ignored = run_result_new(&(struct run_settings){0}, NULL, (struct run_observer){0})))
		return verify_fail(&verifier->context, "out of memory");
	verifier->context.aside = verifier->ignored;
	taken = take_content(verifier, event);
	verifier->context.aside = NULL;
	return taken;
}

/* Libraries are restated in the order in which they came. */
static bool take_restated(struct verifier *verifier, const struct event *event)
{
	struct seen_epochs *epochs = &verifier->epochs;

	if (!epochs->last.number)
		return verify_fail(&verifier->context, "the first epoch restates an event");
	switch (event->kind) {
	case EVENT_BEGIN:
		return verifier->began || take_content(verifier, event);
	case EVENT_HOST_BEGIN:
		return verifier->context.traces_host || take_content(verifier, event);
	case EVENT_HOST_LIBRARY:
		return ++epochs->restated_libraries <= epochs->libraries || take_content(verifier, event);
	case EVENT_PROCESS:
	case EVENT_HOST_MODULE:
	case EVENT_HOST_GPU:
		if (!epochs->has_skipped || event->process <= epochs->judged_processes)
			return !processes_lack(&verifier->processes, event) || take_again(verifier, event);
		__attribute__((fallthrough));
	case EVENT_SITE:
	case EVENT_KERNEL:
	case EVENT_LAUNCH:
		return !processes_lack(&verifier->processes, event) || take_content(verifier, event);
	default:
		return verify_fail(&verifier->context, "an event of kind %u is restated", event->kind);
	}
}

static bool take_event(struct verifier *verifier, const struct event *event)
{
	struct verify_context *context = &verifier->context;
	bool is_between = verifier->epochs.has_ended;

	if (verifier->ended)
		return verify_fail(context, "an event follows the run's end");
	if (event->kind == EVENT_EPOCH && (is_between || !(verifier->began || verifier->epochs.last.number)))
		return epochs_begin(&verifier->epochs, &verifier->processes, &event->epoch);
	if (event->kind == EVENT_EPOCH || is_between)
		return verify_fail(context, "an epoch lacks its first or its last event");
	if (event->is_restated && verifier->began && context->level != LEVEL_CHECK)
		return epochs_check_level(context);
	return event->is_restated ? take_restated(verifier, event) : take_content(verifier, event);
}

static void take_events(struct verifier *verifier, struct slice body)
{
	struct event event;
	struct error err;

	while (body.size && !verifier->context.failed) {
		if (event_decode(&body, &verifier->room, &event, &err))
			(void)take_event(verifier, &event);
		else
			(void)verify_fail(&verifier->context, "%s", err.cause);
	}
}

/* Takes one frame of events, or a run of frames of records, and gives how many it took. */
static size_t take_frames(struct verifier *verifier, const struct evidence_frame *frames, size_t count)
{
	size_t run = 0;

	if (frames->stream == STREAM_LAUNCH) {
		take_events(verifier, frames->body);
		return 1;
	}
	while (run < count && frames[run].stream == frames->stream)
		run++;
	if (verifier->ended || verifier->epochs.has_ended)
		(void)verify_fail(&verifier->context, "%s records follow the %s's end",
		                  frames->stream == STREAM_GPU ? "GPU" : "host",
		                  verifier->ended ? "run" : "epoch");
	else if (frames->stream == STREAM_HOST)
		(void)host_take_frames(verifier->processes.host, frames, run);
	else
		(void)rings_replay(&verifier->context, &verifier->ring_crew, &verifier->processes.running,
		                   frames, run);
	return run;
}

bool verifier_take(struct verifier *verifier, const struct evidence_frame *frames, size_t count,
                   struct error *err)
{
	for (size_t i = 0; i < count && !verifier->context.failed;) {
		i += take_frames(verifier, frames + i, count - i);
		checkpoints_review(verifier->processes.checkpoints);
	}
	if (verifier->ended)
		checkpoints_deny_all(verifier->processes.checkpoints, CHECKPOINT_RUN_ENDED);
	if (verifier->context.failed)
		*err = verifier->context.failure;
	return !verifier->context.failed;
}

size_t verifier_held(const struct verifier *verifier)
{
	return verifier->context.held;
}

bool verifier_model_failed(const struct verifier *verifier)
{
	return verifier->context.model_failed;
}

const struct verifier_epoch *verifier_epoch(const struct verifier *verifier)
{
	return &verifier->epochs.last;
}

static enum evidence_status reject(const struct evidence_reader *reader, struct error *err)
{
	error_add_context(err, "what was signed is malformed");
	err->offset = evidence_offset(reader);
	return EVIDENCE_REJECTED;
}

/* Only the last part can say that epochs were pruned, so those that are missing are known at the end. */
static enum evidence_status check_epochs(struct verifier *verifier, const struct evidence_reader *reader,
                                         enum evidence_status status, struct error *err)
{
	const struct seen_epochs *epochs = &verifier->epochs;

	if (status == EVIDENCE_EPOCH_ENDED) {
		if (epochs->has_ended && epochs->last.number + 1 == evidence_place(reader).epoch)
			return status;
		(void)verify_fail(&verifier->context, "an epoch's events do not fit its signature");
		*err = verifier->context.failure;
		return reject(reader, err);
	}
	if (status == EVIDENCE_REJECTED || status == EVIDENCE_UNREADABLE || !epochs->missing.count)
		return status;
	(void)FAIL_AT(err, 0,
	              "a part is missing: the epochs from %" PRIu64 " to %" PRIu64
	              " are not there, and the prover did not prune them all",
	              epochs->missing.items[0].first, epochs->missing.items[0].end - 1);
	return EVIDENCE_REJECTED;
}

enum evidence_status verifier_read(struct verifier *verifier, struct evidence_reader *reader,
                                   struct error *err)
{
	const volatile int *stop = verifier->context.options.stop;
	const struct evidence_frame *frames;
	enum evidence_status status;
	size_t count;

	while ((status = evidence_read(reader, &frames, &count, err)) == EVIDENCE_FRAMES) {
		if (stop && *stop) {
			error_set(err, "the verification was stopped");
			return EVIDENCE_UNREADABLE;
		}
		if (!verifier_take(verifier, frames, count, err))
			return verifier_model_failed(verifier) ? EVIDENCE_UNREADABLE : reject(reader, err);
	}
	return check_epochs(verifier, reader, status, err);
}

void verifier_leave(struct verifier *verifier)
{
	if (!verifier->epochs.has_ended)
		(void)processes_end_epoch(&verifier->processes);
	processes_drop(&verifier->processes, ENDING_SILENT);
}

void verifier_finish(struct verifier *verifier)
{
	bool any_runs = verifier->processes.running.count != 0;

	processes_drop(&verifier->processes, ENDING_MISSING);
	ring_crew_forget(&verifier->context, &verifier->ring_crew);
	VERIFY_RECORD(&verifier->context, run_result_doubt, false);
	host_end_run(verifier->processes.host);
	if (verifier->context.failed)
		verify_gap(&verifier->context, 0, "the rest of the run was not judged: %s",
		           verifier->context.failure.cause);
	else if (!verifier->ended && !any_runs)
		verify_gap(&verifier->context, 0, "the record of the run stops before its end");
	checkpoints_review(verifier->processes.checkpoints);
	checkpoints_deny_all(verifier->processes.checkpoints, CHECKPOINT_RUN_ENDED);
}

/* What a verifier on another machine says of a run. Nothing that it sends is trusted to be well formed. */
#include <stdlib.h>

#include "result/json_value.h"
#include "result/private.h"

bool run_result_remote_begin(struct run_result *result, bool traces_host)
{
	struct run_remote *remote = calloc(1, sizeof(*remote));

	if (!remote)
		return false;
	remote->violations = json_array();
	remote->gaps = json_array();
	result->facts.remote = remote;
	result->facts.host.is_traced = traces_host;
	return remote->violations && remote->gaps;
}

void run_remote_free(struct run_remote *remote)
{
	if (!remote)
		return;
	json_decref(remote->violations);
	json_decref(remote->gaps);
	json_decref(remote->report);
	free(remote->summary);
	free(remote->token);
	free(remote);
}

/* Takes the first line off `lines`, and gives it without its newline. False if no whole line is left. */
static bool take_line(struct slice *lines, struct slice *line)
{
	const uint8_t *end = lines->size ? memchr(lines->data, '\n', lines->size) : NULL;

	if (!end)
		return false;
	*line = (struct slice){lines->data, (size_t)(end - lines->data)};
	*lines = slice_from(*lines, line->size + 1);
	return true;
}

static char *copy_text(struct slice text)
{
	return strndup(text.size ? (const char *)text.data : "", text.size);
}

void run_result_remote_text(struct run_result *result, struct slice lines)
{
	for (struct slice line; take_line(&lines, &line);) {
		char *text = copy_text(line);

		if (text)
			run_result_tell(result, (struct run_news){lines.size ? NEWS_REMOTE_LINE
			                                                     : NEWS_REMOTE_LAST_LINE,
			                                          .text = text});
		free(text);
	}
}

/* Turns an event into an item of a report's list. */
static void keep(json_t *list, size_t most, json_t *event)
{
	(void)json_object_del(event, "schema");
	(void)json_object_del(event, "time");
	(void)json_object_del(event, "event");
	(void)json_object_del(event, "run");
	if (!json_object_get(event, "pid"))
		(void)json_object_set_new(event, "pid", json_integer(0));
	if (json_array_size(list) < most)
		(void)json_array_append(list, event);
}

static void take_event(struct run_result *result, json_t *event)
{
	run_result_tell(result, (struct run_news){NEWS_REMOTE_EVENT, .event = event});
	if (json_member_is(event, "event", "violation")) {
		run_result_count(result, RUN_VIOLATIONS, 1);
		keep(result->facts.remote->violations, RUN_KEPT_VIOLATIONS, event);
	} else if (json_member_is(event, "event", "gap")) {
		run_result_count(result, RUN_GAPS, 1);
		keep(result->facts.remote->gaps, RUN_KEPT_GAPS, event);
	} else if (json_member_is(event, "event", "process")) {
		run_result_count(result, RUN_PROCESSES, 1);
	} else if (json_member_is(event, "event", "crash")) {
		run_result_count(result, RUN_CRASHES, 1);
	}
}

bool run_result_remote_events(struct run_result *result, struct slice lines, struct error *err)
{
	for (struct slice line; take_line(&lines, &line);) {
		json_t *event = json_loadb((const char *)line.data, line.size, 0, NULL);
		bool is_object = json_is_object(event);

		if (is_object)
			take_event(result, event);
		json_decref(event);
		if (!is_object)
			return FAIL(err, "it sent an event that is malformed");
	}
	return true;
}

void run_result_remote_foretell(struct run_result *result, const struct run_violation *violation)
{
	run_result_tell(result, (struct run_news){NEWS_FORETOLD, violation->pid, .violation = violation});
}

/* Those that the remote verifier told of are the first, since both judge the same evidence in its order. */
void run_result_remote_missing(struct run_result *result, struct run_result *own)
{
	struct run_facts *run = &result->facts;
	struct run_facts *found = &own->facts;
	size_t told = json_array_size(run->remote->violations);

	if (run->remote->report)
		return;
	if (found->counts[RUN_VIOLATIONS] > run->counts[RUN_VIOLATIONS])
		run->counts[RUN_VIOLATIONS] = found->counts[RUN_VIOLATIONS];
	for (size_t i = told; i < found->violations.count; i++) {
		struct run_violation *violation = &found->violations.items[i];

		run_result_tell(result,
		                (struct run_news){NEWS_VIOLATION, violation->pid, .violation = violation});
		if (ARRAY_PUSH(&run->violations, *violation))
			*violation = (struct run_violation){0};
	}
}

/* What was told during the run is never taken back, so a count only grows. */
static void take_count(const json_t *report, const char *key, uint64_t *count)
{
	json_int_t value = json_integer_value(json_object_get(report, key));

	if (value > 0 && (uint64_t)value > *count)
		*count = (uint64_t)value;
}

bool run_result_remote_end(struct run_result *result, struct slice json, struct slice summary,
                           struct slice token, struct error *err)
{
	struct run_remote *remote = result->facts.remote;
	uint64_t *counts = result->facts.counts;
	json_t *report = json_loadb((const char *)json.data, json.size, 0, NULL);

	if (!json_member_is(report, "schema", RUN_REPORT_SCHEMA)) {
		json_decref(report);
		return FAIL(err, "it sent a report that is malformed, or of a later version");
	}
	remote->summary = copy_text(summary);
	remote->token = copy_text(token);
	if (!remote->summary || !remote->token) {
		json_decref(report);
		return FAIL_NO_MEMORY(err);
	}
	remote->summary[strcspn(remote->summary, "\n")] = '\0';
	remote->report = report;
	take_count(report, "violation_count", &counts[RUN_VIOLATIONS]);
	take_count(report, "gap_count", &counts[RUN_GAPS]);
	take_count(report, "crashes", &counts[RUN_CRASHES]);
	take_count(report, "launches", &counts[RUN_LAUNCHES]);
	take_count(report, "generated_launches", &counts[RUN_GENERATED_LAUNCHES]);
	take_count(report, "gpu_records", &counts[RUN_GPU_RECORDS]);
	take_count(report, "host_events", &counts[RUN_HOST_EVENTS]);
	return true;
}

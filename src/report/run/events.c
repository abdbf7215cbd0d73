#include "report/run/events.h"

#include "base/clock.h"
#include "report/run/json.h"
#include "report/run/time.h"
#include "result/json_value.h"
#include <inttypes.h>

/* News with no name here is no event. */
static const struct {
	const char *name;
	const char *text_key; /* for news that is a text, the member that holds it */
} events[] = {[NEWS_START] = {.name = "start"},
              [NEWS_PROCESS] = {"process", "name"},
              [NEWS_IMAGE] = {.name = "image"},
              [NEWS_FALLBACK] = {"fallback", "reason"},
              [NEWS_VIOLATION] = {.name = "violation"},
              [NEWS_FORETOLD] = {.name = "violation"},
              [NEWS_UNCOVERED] = {.name = "uncovered"},
              [NEWS_GAP] = {"gap", "reason"},
              [NEWS_CHECKPOINT] = {.name = "checkpoint"},
              [NEWS_CRASH] = {.name = "crash"},
              [NEWS_WARNING] = {"warning", "message"},
              [NEWS_FAILURE] = {"failure", "message"},
              [NEWS_END] = {.name = "end"}};

static json_t *head_json(const char *event, int pid)
{
	return json_pack("{ss ss ss so*}", "schema", "warpguard.event/1", "time",
	                 time_text(milliseconds_since_1970()).text, "event", event, "pid",
	                 pid ? json_integer(pid) : NULL);
}

static json_t *image_json(const struct run_image *image)
{
	return json_pack("{so so sb sb sb sb sb}", "sha256", json_write_digest(image->digest), "arch",
	                 json_sprintf("sm_%u", image->sm), "from_ptx", image->from_ptx, "rewritten",
	                 image->rewritten, "reused", image->reused, "cached", image->cached, "hardened",
	                 image->hardened);
}

/* The checkpoint's number and series are strings, since JSON's numbers do not hold 64 bits. */
static json_t *checkpoint_json(const struct checkpoint_ruling *ruling)
{
	struct sha256 digest;

	memcpy(&digest, ruling->digest, sizeof(digest));
	return json_pack("{so so sb sb so so}", "series",
	                 ruling->series ? json_sprintf("%" PRIu64, ruling->series) : json_null(), "number",
	                 json_sprintf("%" PRIu64, ruling->number), "marked", ruling->marked, "allowed",
	                 ruling->allowed, "digest",
	                 ruling->has_digest ? json_write_digest(&digest) : json_null(), "reason",
	                 ruling->allowed ? json_null() : json_write_text(ruling->reason));
}

static json_t *members_json(const struct run_facts *run, const struct run_news *news)
{
	switch (news->kind) {
	case NEWS_START:
		return run_settings_json(run);
	case NEWS_IMAGE:
		return image_json(news->image);
	case NEWS_VIOLATION:
	case NEWS_FORETOLD:
		return run_violation_json(run, news->violation);
	case NEWS_UNCOVERED:
		return run_kernel_json(news->kernel);
	case NEWS_CHECKPOINT:
		return checkpoint_json(news->checkpoint);
	case NEWS_CRASH:
		return json_pack("{si}", "signal", news->signal);
	case NEWS_END:
		return run_totals_json(run);
	default:
		return json_pack("{so}", events[news->kind].text_key, json_write_text(news->text));
	}
}

/* The two verifiers may be of different versions, so only these members are compared. */
static bool is_same_violation(const json_t *a, const json_t *b)
{
	static const char *const keys[] = {"event", "class", "pid", "kernel", "site"};

	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		const json_t *own = json_object_get(a, keys[i]);
		const json_t *other = json_object_get(b, keys[i]);

		if (own != other && !json_equal(own, other))
			return false;
	}
	return true;
}

/* Each foretold violation stands for one that is told later. */
static bool is_new(struct run_printer *printer, enum run_news_kind kind, json_t *event)
{
	if (kind == NEWS_FORETOLD) {
		printer->foretold =
			json_append(printer->foretold ? printer->foretold : json_array(), json_incref(event));
		return true;
	}
	for (size_t i = 0; i < json_array_size(printer->foretold); i++)
		if (is_same_violation(json_array_get(printer->foretold, i), event))
			return json_array_remove(printer->foretold, i) != 0;
	return true;
}

void run_event_write(struct run_printer *printer, const struct run_facts *run, const struct run_news *news)
{
	json_t *event = NULL;

	if (news->kind == NEWS_REMOTE_EVENT)
		event = json_incref(news->event);
	else if (events[news->kind].name)
		event = json_merge(head_json(events[news->kind].name, news->pid), members_json(run, news));
	if (event && is_new(printer, news->kind, event)) {
		if (printer->id)
			(void)json_object_set_new(event, "run", json_string(printer->id));
		(void)json_dumpf(event, printer->events, JSON_ENSURE_ASCII);
		(void)fputc('\n', printer->events);
		(void)fflush(printer->events);
	}
	json_decref(event);
	if (news->kind == NEWS_END) {
		json_decref(printer->foretold);
		printer->foretold = NULL;
	}
}

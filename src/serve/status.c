/* Every age here is by the store's clock. The row holds how far that was from the verifier's, so neither the
 * asker's clock nor a constant error in the verifier's can make an old result fresh. */
#include "serve/status.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/text.h"
#include "serve/schema.h"

enum { CLOCK_SLACK_MS = 2000 };

#define ASKED "name = $1 AND ($2 IS NULL OR host = $2)"
/* A session that has ended is replaced by any that began later, and one that lost its link by one on its
 * host. */
#define REPLACED                                                                                             \
	"EXISTS (SELECT 1 FROM sessions WHERE " ASKED " AND number > s.number AND (began >= s.ended OR"      \
	" (began >= s.link_lost AND coalesce(host, '') = coalesce(s.host, ''))))"

/* A session with a long interval between its tokens is silent for longer than the store's lifetime. */
#define IS_RECENT "(lapses > now_ms() OR (ended IS NULL AND expires + skew > now_ms()))"

/* These are the sessions that count, with the newest last. */
static const char question[] =
	"SELECT id, host, ended, link_lost, coalesce(so_far, verdict) AS verdict, epochs, violation, cause,"
	" CASE coalesce(so_far, verdict) WHEN 'incomplete' THEN report END AS report,"
	" length(token) AS has_token, now_ms() - heard AS silence, now_ms() - skew - judged_until AS age,"
	" expires + skew - now_ms() AS remaining,"
	" CASE WHEN " IS_RECENT " THEN 1 ELSE 0 END AS is_recent FROM sessions s WHERE " ASKED
	" AND (number = (SELECT max(number) FROM sessions WHERE " ASKED ") OR"
	" (" IS_RECENT " AND (ended IS NULL OR verdict = 'violation') AND NOT " REPLACED ")) ORDER BY number";

/* The worst state of a name's sessions is the name's. */
enum state {
	STATE_NONE,
	STATE_PASS,
	STATE_ENDED,
	STATE_STARTING,
	STATE_STALE,
	STATE_INCOMPLETE,
	STATE_VIOLATION
};

static const char *const state_names[] = {"unknown", "pass",       "ended",    "starting",
                                          "stale",   "incomplete", "violation"};

struct tally {
	const struct status_query *query;
	enum state state;
	char *line;
	unsigned count;
};

static const char *text_or(const struct sql_row *row, const char *column, const char *otherwise)
{
	const char *text = sql_cell_of(row, column)->text;

	return text ? text : otherwise;
}

static void name_cause(const struct sql_row *row, struct error *why)
{
	json_t *report = json_loads(text_or(row, "report", ""), 0, NULL);
	const json_t *gap = json_array_get(json_object_get(report, "gaps"), 0);
	const char *reason =
		json_string_value(gap ? json_object_get(gap, "reason") : json_object_get(report, "failure"));

	error_set(why, "%s", text_or(row, "cause", reason ? reason : "not all of it could be judged"));
	json_decref(report);
}

/* Gives the session's state, and in `why` the reason. */
static enum state appraise(const struct sql_row *row, uint64_t max_age, struct error *why)
{
	const char *verdict = text_or(row, "verdict", "");
	int64_t age = sql_number_of(row, "age");

	if (strcmp(verdict, "violation") == 0) {
		error_set(why, "%s", text_or(row, "violation", "its report has the violation"));
		return STATE_VIOLATION;
	}
	if (!sql_cell_of(row, "ended")->text && !sql_number_of(row, "epochs")) {
		error_set(why, "nothing of it has been judged");
		return STATE_STARTING;
	}
	if (strcmp(verdict, "pass") != 0) {
		name_cause(row, why);
		return STATE_INCOMPLETE;
	}
	if (!sql_number_of(row, "has_token")) {
		error_set(why, "it has no token");
		return STATE_STALE;
	}
	if (sql_number_of(row, "silence") < -CLOCK_SLACK_MS || age < -CLOCK_SLACK_MS) {
		error_set(why, "it was judged in the future, so a clock is wrong");
		return STATE_STALE;
	}
	error_set(why, "it was judged up to %lld s ago", (long long)(age / 1000));
	if (sql_number_of(row, "remaining") <= 0)
		error_add_context(why, "its token has expired");
	else if (max_age && age > (int64_t)max_age * 1000)
		error_add_context(why, "it is older than --max-age");
	else
		return STATE_PASS;
	return STATE_STALE;
}

static bool weigh(const struct sql_row *row, void *context, struct error *err)
{
	struct tally *tally = context;
	bool has_ended = sql_cell_of(row, "ended")->text != NULL;
	struct error why;
	enum state state = appraise(row, tally->query->max_age, &why);

	/* A run that passed and is over says nothing of those that go on. */
	if (has_ended && tally->count && strcmp(text_or(row, "verdict", ""), "pass") == 0)
		return true;
	/* Nor does one that is long gone, unless it had a violation. */
	if (tally->count && !sql_number_of(row, "is_recent") && state != STATE_VIOLATION)
		return true;
	tally->count++;
	if (state == STATE_PASS && has_ended && tally->query->must_run)
		state = STATE_ENDED;
	if (state < tally->state)
		return true;
	tally->state = state;
	free(tally->line);
	tally->line = string_format("%s: session %s on %s%s: %s", state_names[state], text_or(row, "id", ""),
	                            text_or(row, "host", "an unnamed host"),
	                            has_ended                             ? ", which has ended"
	                            : sql_cell_of(row, "link_lost")->text ? ", whose link is lost"
	                                                                  : "",
	                            why.cause);
	return tally->line || FAIL_NO_MEMORY(err);
}

bool status_read(const char *place, const struct status_query *query, struct workload_status *status,
                 struct error *err)
{
	struct tally tally = {.query = query};
	struct sql_query rows = {question,
	                         {SQL_STRING(query->name), SQL_STRING(query->host)},
	                         .visit = weigh,
	                         .context = &tally};
	struct sql *sql = schema_open(place, SQL_READS, err);
	bool done = sql && sql_run(sql, &rows, err) == SQL_DONE;

	sql_close(sql);
	*status = (struct workload_status){done && tally.state == STATE_PASS, NULL};
	if (done && !tally.count)
		status->line = string_format("%s: no session has the name '%s'%s", state_names[STATE_NONE],
		                             query->name, query->host ? " on that host" : "");
	else if (done)
		status->line = tally.count == 1
		                       ? strdup(tally.line)
		                       : string_format("%s (one of %u sessions)", tally.line, tally.count);
	free(tally.line);
	return done && (status->line || FAIL_NO_MEMORY(err));
}

/* `warpguard results`: prints what `warpguard serve` has stored, and prunes it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "cli/age.h"
#include "cli/command.h"
#include "cli/console.h"
#include "os/print.h"
#include "report/json_write.h"
#include "serve/history.h"
#include "serve/status.h"
#include "serve/store.h"

#define LIST_START "{\"schema\": \"warpguard.results/1\", \"sessions\": ["
#define ACTION_MISTAKE "say 'list', or 'show' and a session's ID, or 'status' and a name, or 'prune'"

enum { PROVER_SHOWN = 16, DAY = 24 * 3600, NOT_GIVEN = 255 };

static const char *const verdicts[] = {"pass", "violation", "incomplete", NULL};
static const char *const formats[] = {"text", "json", NULL};
enum { FORMAT_JSON = 1 };

static struct {
	const char *store;
	const char *name;
	const char *host;
	unsigned verdict;
	unsigned format;
	unsigned max_age;
	bool must_run;
	uint64_t older_than;
} given = {.verdict = NOT_GIVEN, .format = NOT_GIVEN};

static bool take_older_than(const char *value, struct error *err)
{
	return option_age("--older-than", value, &given.older_than, err);
}

static const struct command_option options[] = {
	{"--store", "FILE", "the file or the URL that was given to 'warpguard serve --store'",
         TO_PATH(&given.store)},
	{"--name", "NAME", "list only the sessions of this 'attest --name'", TO_TEXT(&given.name)},
	{"--host", "HOST", "in list and status, take only the sessions on the machine of this name",
         TO_TEXT(&given.host)},
	{"--verdict", NULL, "list only the sessions with this verdict", TO_CHOICE(&given.verdict, verdicts)},
	{"--format", NULL, "the format of the list (default text)", TO_CHOICE(&given.format, formats)},
	{"--max-age", "SECONDS",
         "in status, a pass is fresh only for so long (default: until its token expires)",
         TO_NUMBER(&given.max_age, 1, DAY)},
	{"--running", NULL, "in status, a session that has ended does not pass", TO_FLAG(&given.must_run)},
	{"--older-than", "AGE",
         "prune the sessions that ended, or lost their prover, longer ago than this, such as 30d",
         TO_FUNCTION(take_older_than)},
	{0},
};

static void print_field(const json_t *session, const char *key)
{
	const char *text = json_text_of(session, key);

	(void)fputs("  ", stdout);
	escape_print(stdout, text[0] ? text : "-");
}

static void print_line(const json_t *session)
{
	char start[200];

	(void)snprintf(start, sizeof(start), "%s  %s  %-10s  %.*s", json_text_of(session, "id"),
	               json_text_of(session, "began"), json_text_of(session, "verdict"), PROVER_SHOWN,
	               json_text_of(session, "prover"));
	escape_print(stdout, start);
	print_field(session, "address");
	print_field(session, "level");
	print_field(session, "name");
	print_field(session, "host");
	if (!json_text_of(session, "ended")[0])
		(void)fputs(json_member_is(session, "so_far", "pass")
		                    ? "  it has passed so far, and has not ended"
		                    : "  it has not ended",
		            stdout);
	if (json_text_of(session, "cause")[0])
		print_field(session, "cause");
	(void)putchar('\n');
}

static bool list_session(json_t *session, void *context, struct error *err)
{
	size_t *count = context;

	if (given.format != FORMAT_JSON) {
		print_line(session);
		return true;
	}
	if (!*count)
		(void)fputs(LIST_START, stdout);
	json_write_next(stdout, (*count)++, 2);
	return json_write_value(stdout, json_incref(session)) || FAIL_NO_MEMORY(err);
}

static int list(const struct invocation *call, struct error *err)
{
	const struct history_query query = {.verdict = given.verdict == NOT_GIVEN ? NULL
	                                                                          : verdicts[given.verdict],
	                                    .name = given.name,
	                                    .host = given.host};
	size_t count = 0;

	(void)call;
	if (!history_read(given.store, &query, list_session, &count, err))
		return EXIT_USAGE;
	if (given.format == FORMAT_JSON)
		(void)puts(count ? "\n]}" : LIST_START "]}");
	return EXIT_PASSED;
}

static bool keep_session(json_t *session, void *context, struct error *err)
{
	json_t **kept = context;

	if (*kept)
		return FAIL(err, "several sessions' IDs start so; give more of it");
	*kept = json_pack("{ss}", "schema", "warpguard.result/1");
	return json_object_update(*kept, session) == 0 || FAIL_NO_MEMORY(err);
}

static int show(const struct invocation *call, struct error *err)
{
	const struct history_query query = {.id = call->operands[0], .whole = true};
	json_t *session = NULL;
	bool found = history_read(given.store, &query, keep_session, &session, err);

	if (found) {
		(void)json_dumpf(session, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
		(void)putchar('\n');
	}
	json_decref(session);
	return found ? EXIT_PASSED : EXIT_USAGE;
}

static int status(const struct invocation *call, struct error *err)
{
	const struct status_query query = {call->operands[0], given.host, given.max_age, given.must_run};
	struct workload_status answer;

	if (!status_read(given.store, &query, &answer, err))
		return EXIT_USAGE;
	escape_print(stdout, answer.line);
	(void)putchar('\n');
	free(answer.line);
	return answer.passes ? EXIT_PASSED : EXIT_FINDING;
}

static int prune(const struct invocation *call, struct error *err)
{
	struct result_store *store = result_store_open_to_prune(given.store, err);
	uint64_t count = 0;
	uint64_t before;
	bool done;

	(void)call;
	if (!store)
		return EXIT_USAGE;
	do {
		before = count;
		done = result_store_prune(store, given.older_than, true, &count, err) == STORE_DONE;
		(void)nanosleep(&(struct timespec){0, STORE_PRUNING_PAUSE_MS * 1000000L}, NULL);
	} while (count != before);
	result_store_close(store);
	if (done || count)
		(void)printf("pruned %" PRIu64 " session%s\n", count, count == 1 ? "" : "s");
	return done ? EXIT_PASSED : EXIT_USAGE;
}

static const struct command_action actions[] = {
	{"list", "list the sessions, oldest first", list, 0, 0, "no operand"},
	{"show", "print one session as JSON, with its report and its token; the start of its ID is enough",
         show, 1, 1, "an ID"},
	{"status", "say in one line whether the workload of this name has a fresh pass", status, 1, 1,
         "a name"},
	{"prune", "delete old sessions that have ended or were abandoned", prune, 0, 0, "no operand"},
	{0},
};

static bool check(const struct invocation *call, struct error *err)
{
	bool lists = call->action->run == list;
	bool asks = call->action->run == status;
	bool prunes = call->action->run == prune;
	const struct {
		bool is_made;
		const char *message;
	} mistakes[] = {
		{call->count && !call->operands[0][0], ACTION_MISTAKE},
		{given.name && !lists, "--name is for 'list'"},
		{given.verdict != NOT_GIVEN && !lists, "--verdict is for 'list'"},
		{given.format != NOT_GIVEN && !lists, "--format is for 'list'"},
		{given.host && !lists && !asks, "--host is for 'list' and 'status'"},
		{given.max_age && !asks, "--max-age is for 'status'"},
		{given.must_run && !asks, "--running is for 'status'"},
		{given.older_than && !prunes, "--older-than is for 'prune'"},
		{!given.older_than && prunes, "say what to prune with --older-than AGE, such as 30d"},
		{!given.store, "name the store with --store FILE"},
	};

	for (size_t i = 0; i < COUNT_OF(mistakes); i++)
		if (mistakes[i].is_made)
			return FAIL(err, "%s", mistakes[i].message);
	return true;
}

static int run(const struct invocation *call)
{
	return command_run_action(call, NULL);
}

const struct command results_command = {
	.name = "results",
	.summary = "list, check and prune what a verifier has stored",
	.forms = {"list --store FILE [OPTION...]", "show --store FILE ID",
                  "status --store FILE [--host HOST] [--max-age SECONDS] [--running] NAME",
                  "prune --store FILE --older-than AGE"},
	.description = "Reads the store of 'warpguard serve', which may be running. A session is one run "
		       "that it has verified, or is verifying.",
	.exit_status = "0; 1 if status finds no fresh pass; or 2 if the store cannot be read, or ID does "
		       "not name exactly one session.",
	.options = {options},
	.actions = actions,
	.action_mistake = ACTION_MISTAKE,
	.check = check,
	.run = run,
};

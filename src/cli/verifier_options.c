#include "cli/verifier_options.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/named_files.h"
#include "cli/workload.h"
#include "link/link.h"
#include "os/file.h"
#include "result/result.h"

enum { DEFAULT_SPOOL = 256 << 20, LEAST_SPOOL = 16 << 10, DEFAULT_WAIT = 20, MOST_WAIT = 24 * 3600 };

#define NOT_GIVEN UINT_MAX

static const char *const loss_choices[] = {[LOSS_CONTINUE] = "continue", [LOSS_STOP] = "stop", NULL};

static struct {
	unsigned on_loss;
	unsigned wait;
} given = {NOT_GIVEN, NOT_GIVEN};

static struct {
	struct planned_output planned;
	struct output last; /* it is open from the start, so that a bad path fails then */
	int watch;          /* on a file that holds no token; or -1 */
	struct error clash; /* with an input of the command */
} token = {{"--token", .kind = OUTPUT_TOKEN}, .watch = -1};

/* An address borrows its text, so the copy lasts. */
static bool take_verifiers(const char *value, struct error *err)
{
	static path_list copies;
	char *rest = strdup(value);
	struct address address;

	if (!rest || !ARRAY_PUSH(&copies, rest)) {
		free(rest);
		return FAIL_NO_MEMORY(err);
	}
	for (const char *text; (text = strsep(&rest, ","));)
		if (!address_parse("--verifier", text, false, &address, err) ||
		    !(ARRAY_PUSH(&workload.agent.verifier.addresses, address) || FAIL_NO_MEMORY(err)))
			return false;
	return true;
}

const struct command_option verifier_options[] = {
	{"--verifier", "HOST:PORT",
         "let 'warpguard serve' verify the run; --trust then names that verifier's key. Name several "
         "replicas "
         "with commas, or repeat it",
         TO_FUNCTION(take_verifiers)},
	{"--verifier-timeout", "MS", "take a verifier that is silent for so long as lost (default 5000)",
         TO_NUMBER(&workload.agent.verifier.timeout, LINK_LEAST_TIMEOUT, LINK_MOST_TIMEOUT)},
	{"--on-verifier-loss", NULL, "let the command run on and dial again (default), or end it",
         TO_CHOICE(&given.on_loss, loss_choices)},
	{"--spool-limit", "SIZE", "keep at most so much evidence for a verifier that is away (default 256M)",
         TO_SIZE(&workload.agent.verifier.spool_limit)},
	{"--verifier-wait", "SECONDS",
         "after the command has ended, dial a lost verifier for so long (default 20)",
         TO_NUMBER(&given.wait, 0, MOST_WAIT)},
	{"--token", "FILE", "keep the verifier's latest signed result here", TO_PATH(&token.planned.path)},
	{"--token-interval", "SECONDS", "get a new token so often (default 10)",
         TO_NUMBER(&workload.agent.verifier.token_interval, 1, LINK_MOST_TOKEN_INTERVAL)},
	{0},
};

static const char *any_given(const struct remote_options *verifier)
{
	return verifier->timeout            ? "--verifier-timeout"
	       : token.planned.path         ? "--token"
	       : verifier->token_interval   ? "--token-interval"
	       : given.on_loss != NOT_GIVEN ? "--on-verifier-loss"
	       : verifier->spool_limit      ? "--spool-limit"
	       : given.wait != NOT_GIVEN    ? "--verifier-wait"
	                                    : NULL;
}

bool verifier_options_check(struct error *err)
{
	struct remote_options *verifier = &workload.agent.verifier;

	if (!verifier->addresses.count)
		return !any_given(verifier) || FAIL(err, "%s needs --verifier", any_given(verifier));
	verifier->timeout = verifier->timeout ? verifier->timeout : LINK_DEFAULT_TIMEOUT;
	verifier->token_interval =
		verifier->token_interval ? verifier->token_interval : LINK_DEFAULT_TOKEN_INTERVAL;
	verifier->spool_limit = verifier->spool_limit ? verifier->spool_limit : DEFAULT_SPOOL;
	verifier->on_loss = given.on_loss == NOT_GIVEN ? LOSS_CONTINUE : given.on_loss;
	verifier->wait = given.wait == NOT_GIVEN ? DEFAULT_WAIT : given.wait;
	if (verifier->spool_limit < LEAST_SPOOL)
		return FAIL(err, "--spool-limit takes at least %dK", LEAST_SPOOL >> 10);
	return named_files_add(token.planned.option, token.planned.path, FILE_WRITTEN, err) &&
	       workload_spares_inputs(&token.planned, err);
}

/* Ends the watch on the file. False if the command has read it, now or at an earlier call. */
static bool may_replace(struct error *err)
{
	int watch = token.watch;

	token.watch = -1;
	if (!token.clash.cause[0] && workload_spared_inputs(&token.planned, watch, err))
		return true;
	if (!token.clash.cause[0])
		token.clash = *err;
	*err = token.clash;
	return false;
}

/* The command may yet want a file that is no token, so that one keeps a second name. */
static bool set_aside(struct error *err)
{
	char name[PATH_MAX];

	(void)snprintf(name, sizeof(name), "%s.%d.old", token.last.target, (int)getpid());
	if (link(token.last.target, name) == 0 || errno == ENOENT)
		return true;
	error_set(err, "%s holds no token, and cannot be kept as %s: %s", token.planned.path, name,
	          strerror(errno));
	token.clash = *err;
	return false;
}

static bool write_token(struct slice text, struct error *err)
{
	struct output output;

	if (!output_open_over(&output, token.last.target, err))
		return false;
	(void)fwrite(text.data, 1, text.size, output.stream);
	return output_commit(&output, err);
}

/* An old token may say "pass" where the new one does not, so it goes even if that cannot be written. On a
 * full disk that makes room. */
static bool store_token(struct slice text, struct error *err)
{
	return write_token(text, err) || (unlink(token.last.target) == 0 && write_token(text, err));
}

static bool replace_token(void *context, struct slice text, struct error *err)
{
	bool holds_other = token.watch >= 0;

	(void)context;
	if (!may_replace(err) || (holds_other && !set_aside(err)))
		return false;
	if (!text.size)
		return unlink(token.last.target) == 0 || errno == ENOENT || FAIL(err, "%s", strerror(errno));
	return store_token(text, err);
}

/* A pipe or a device gets only the last token. */
bool token_file_open(void)
{
	struct error err;

	if (!token.planned.path)
		return true;
	token.watch = inputs_watch(&token.planned);
	if (!output_open_private(&token.last, token.planned.path, &err) ||
	    (token.last.target && token.watch < 0 && !replace_token(NULL, (struct slice){0}, &err))) {
		complain(token.planned.path, err.cause);
		return false;
	}
	if (token.last.target)
		workload.agent.verifier.tokens.replace = replace_token;
	return true;
}

void token_file_finish(void)
{
	const struct run_remote *remote = run_result_facts(workload.result)->remote;
	const char *text = remote && remote->report ? remote->token : "";
	struct error err;

	if (token.last.stream && !token.last.target)
		(void)fputs(text, token.last.stream);
	if (!may_replace(&err))
		run_result_failure(workload.result, "%s", err.cause);
	else if (!(token.last.target ? store_token((struct slice){(const uint8_t *)text, strlen(text)}, &err)
	                             : output_commit(&token.last, &err)))
		run_result_failure(workload.result, "%s: %s", token.planned.path, err.cause);
}

void token_file_close(void)
{
	output_discard(&token.last);
}

/* `warpguard serve`: starts the remote verifier, and waits for the signals that reload or stop it. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/age.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/named_files.h"
#include "evidence/reader.h"
#include "link/address.h"
#include "link/link.h"
#include "serve/pruner.h"
#include "serve/service.h"
#include "serve/sql/url.h"
#include "serve/token.h"

enum { DEFAULT_SESSIONS = 2048, MOST_SESSIONS = 10000, DEFAULT_BUDGET = 512, MOST_BUDGET = 1 << 20 };
enum { DEFAULT_GRACE = 20, DAY = 24 * 3600, IDLE_CHECK_MS = 20 };

static struct {
	struct service_options service;
	struct address listen;
	struct address metrics;
	const char *key;
	path_list models;
	path_list trust_paths;
	unsigned grace;
	uint64_t retention;
} given = {.service = {.most_sessions = DEFAULT_SESSIONS,
                       .budget = DEFAULT_BUDGET,
                       .timeout = LINK_DEFAULT_TIMEOUT},
           .grace = DEFAULT_GRACE};

static const char *const token_profiles[] = {[TOKEN_VERAISON] = "veraison", [TOKEN_IETF] = "ietf", NULL};

static bool take_model(const char *value, struct error *err)
{
	return option_path("--model", value, err) && named_files_add_model(value, err) &&
	       (ARRAY_PUSH(&given.models, value) || FAIL_NO_MEMORY(err));
}

static bool take_retention(const char *value, struct error *err)
{
	return option_age("--retain", value, &given.retention, err);
}

static const struct command_option options[] = {
	{"--listen", "HOST:PORT", "where provers connect; port 0 is any free one, which is printed",
         TO_LISTENER(&given.listen), .if_missing = "--listen is needed"},
	{"--model", "DIR", "a model that provers may use, or a folder of models; may be repeated",
         TO_FUNCTION(take_model), .if_missing = "--model is needed; make one with 'warpguard learn'"},
	{"--key", "FILE", "the verifier's key, for TLS and to sign its results, the tokens",
         TO_PATH(&given.key), .if_missing = "--key is needed; make one with 'warpguard keygen'"},
	{"--trust", "FILE...", "the provers' public keys; may be repeated", TO_INPUTS(&given.trust_paths),
         .takes_several = true, .if_missing = "--trust is needed, with the provers' .pub files"},
	{"--store", "FILE",
         "keep the results in this SQLite file, or at this postgresql:// URL, which replicas can share",
         TO_PATH(&given.service.store_path), .if_missing = "--store is needed"},
	{"--retain", "AGE",
         "delete the sessions that ended, or lost their prover, longer ago than this, such as 30d (default: "
         "keep all)",
         TO_FUNCTION(take_retention)},
	{"--require-level", NULL, "refuse provers that attest at a lower level than this (default check)",
         TO_LEVEL(&given.service.least_level)},
	{"--metrics", "HOST:PORT", "answer health checks and Prometheus here, over HTTP",
         TO_LISTENER(&given.metrics)},
	{"--timeout", "MS", "give up on a prover that is silent for so long (default 5000)",
         TO_NUMBER(&given.service.timeout, LINK_LEAST_TIMEOUT, LINK_MOST_TIMEOUT)},
	{"--max-sessions", "N", "verify at most so many runs at once (default 2048)",
         TO_NUMBER(&given.service.most_sessions, 1, MOST_SESSIONS)},
	{"--budget", "MIB",
         "memory for unusually large pieces of evidence, in all runs together (default 512)",
         TO_NUMBER(&given.service.budget, EVIDENCE_MOST_BYTES >> 20, MOST_BUDGET)},
	{"--grace", "SECONDS",
         "after SIGTERM, let runs that cannot be resumed go on for so long (default 20)",
         TO_NUMBER(&given.grace, 0, DAY)},
	{"--token-lifetime", "SECONDS",
         "for how long a token holds (default: three of the prover's intervals, and 300 after the run's end)",
         TO_NUMBER(&given.service.token_lifetime, 1, DAY)},
	{"--token-profile", NULL,
         "name Veraison's profile of EAR in tokens (default), or that of the IETF's draft",
         TO_CHOICE(&given.service.token_profile, token_profiles)},
	{0},
};

static bool check(const struct invocation *call, struct error *err)
{
	(void)call;
	return named_files_add("--key", given.key, FILE_READ, err) &&
	       (url_is_meant(given.service.store_path) ||
	        named_files_add_store(given.service.store_path, err));
}

/* This must run before any thread starts, so that all of them have the signals blocked. */
static void prepare_process(sigset_t *signals)
{
	struct rlimit files;

	fill_standard_streams();
	(void)umask(S_IRWXG | S_IRWXO); /* The store is private from its first moment. */
	(void)signal(SIGPIPE, SIG_IGN);
	(void)sigemptyset(signals);
	(void)sigaddset(signals, SIGHUP);
	(void)sigaddset(signals, SIGINT);
	(void)sigaddset(signals, SIGTERM);
	(void)sigprocmask(SIG_BLOCK, signals, NULL);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		(void)setrlimit(RLIMIT_NOFILE, &files);
	}
}

static bool start(struct service *service, struct metrics_endpoint **endpoint, struct error *err)
{
	char metrics_name[ADDRESS_TEXT_SIZE];
	char name[ADDRESS_TEXT_SIZE];
	int fd;

	if (given.metrics.text) {
		fd = address_listen(&given.metrics, metrics_name, err);
		*endpoint = fd < 0 ? NULL : metrics_endpoint_start(fd, given.service.metrics, err);
		if (!*endpoint)
			return false;
	}
	fd = address_listen(&given.listen, name, err);
	if (fd < 0 || !service_listen(service, fd, err))
		return false;
	(void)printf("listening on %s\n", name);
	if (*endpoint)
		(void)printf("metrics on %s\n", metrics_name);
	(void)fflush(stdout);
	return true;
}

/* A second SIGTERM cuts the grace short. */
static void serve_until_stopped(struct service *service, const sigset_t *signals)
{
	int64_t end;
	int number;

	while ((number = sigwaitinfo(signals, NULL)) != SIGTERM && number != SIGINT)
		if (number == SIGHUP)
			service_reload(service);
	service_stop_listening(service);
	server_log(given.service.log, "stopped listening");
	end = milliseconds_now() + given.grace * INT64_C(1000);
	for (number = 0;
	     number != SIGTERM && number != SIGINT && milliseconds_now() < end && !service_is_idle(service);)
		number = sigtimedwait(signals, NULL, &(struct timespec){0, IDLE_CHECK_MS * 1000000L});
}

static int run(const struct invocation *call)
{
	static struct metrics metrics;
	struct service_options *settings = &given.service;
	struct metrics_endpoint *endpoint = NULL;
	struct pruner *pruner = NULL;
	struct service *service;
	struct error err;
	sigset_t signals;
	struct key *key;
	bool started;

	(void)call;
	prepare_process(&signals);
	settings->log = server_log_open(STDERR_FILENO);
	if (!settings->log) {
		complain(NULL, "out of memory");
		return EXIT_USAGE;
	}
	settings->key = key = key_open(given.key, &err);
	settings->trust_paths = given.trust_paths.items;
	settings->trust_count = given.trust_paths.count;
	settings->model_folders = given.models.items;
	settings->model_count = given.models.count;
	settings->metrics = &metrics;
	service = key ? service_open(settings, &err) : NULL;
	if (service && given.retention)
		pruner = pruner_start(settings, given.retention, &err);
	started = service && (pruner || !given.retention) && start(service, &endpoint, &err);
	if (started)
		serve_until_stopped(service, &signals);
	else
		server_log(settings->log, "%s", err.cause);
	pruner_stop(pruner);
	service_close(service);
	metrics_endpoint_stop(endpoint);
	key_free(key);
	(void)outbox_close(settings->log);
	return started ? EXIT_PASSED : EXIT_USAGE;
}

const struct command serve_command = {
	.name = "serve",
	.summary = "verify the runs of other machines as they happen",
	.forms = {"--listen HOST:PORT --model DIR --key FILE --trust FILE... --store FILE"},
	.description =
		"Verifies the runs of provers, which are machines that run 'warpguard attest --verifier', as "
		"they happen. It needs no GPU. SIGHUP makes it read the models and the trusted keys again.",
	.exit_status = "0 after SIGTERM or SIGINT; 2 if it cannot start.",
	.options = {options},
	.operands = OPERANDS_NONE,
	.reads_variables = true,
	.check = check,
	.run = run,
};

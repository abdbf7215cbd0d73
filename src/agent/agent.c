/* Begins and ends a run, on the agent's first thread.
 *
 * It prepares what must exist before the workload does, before any thread but an outbox's: the twin of
 * the command's program, the session with a remote verifier, the socket, and the keeper, which starts the
 * command. Then it starts the other threads, and supervises the workload (agent/supervisor.h). */
#include "agent/agent.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/record/remote.h"
#include "agent/server.h"
#include "agent/supervisor.h"
#include "gate/gate.h"
#include "os/memfd.h"
#include "os/process.h"

/* The lifeline is a robust mutex in memory that every process maps, so each learns of the agent's death.
 * Gives its descriptor, or -1. */
static int hold_lifeline(struct supervisor *run, struct error *err)
{
	pthread_mutexattr_t attributes;
	void *memory = NULL;
	int fd = memfd_whole("warpguard-lifeline", sizeof(*run->lifeline), &memory, err);

	if (fd < 0)
		return -1;
	run->lifeline = memory;
	(void)pthread_mutexattr_init(&attributes);
	(void)pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	(void)pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	if (pthread_mutex_init(&run->lifeline->held, &attributes) == 0 &&
	    pthread_mutex_lock(&run->lifeline->held) == 0)
		return fd;
	error_set(err, "this kernel has no robust mutexes");
	return -1;
}

static struct server *start_serving(struct supervisor *run, struct error *err)
{
	struct agent *agent = &run->agent;
	int lifeline = hold_lifeline(run, err);

	if (lifeline < 0 || (agent->options->gate && !gate_start(agent->options->gate, err)) ||
	    !parts_start(agent, lifeline, run->lifeline, err))
		return NULL;
	/* The host's side must know the command's process by the time of its first request. */
	if (agent->host) {
		(void)poll(&(struct pollfd){run->keeper.channel, POLLIN, 0}, 1, -1);
		reporter_lock(&agent->reporter);
		supervisor_read_news(run);
		reporter_unlock(&agent->reporter);
	}
	return server_new(agent, &run->home, run->lifeline, err);
}

static void run_workload(struct supervisor *run)
{
	struct agent *agent = &run->agent;
	struct error err;
	struct server *server = start_serving(run, &err);

	reporter_lock(&agent->reporter);
	if (!server)
		run_result_failure(agent->reporter.result, "%s", err.cause);
	reporter_unlock(&agent->reporter);
	supervisor_run(run);
	server_free(server);
	reporter_lock(&agent->reporter);
	supervisor_read_notes(run, true);
	escapes_finish(&agent->escapes);
	parts_end_processes(agent, true);
	if (agent->host)
		host_finish(agent->host);
	if (run->exec_error)
		run_result_failure(agent->reporter.result, "cannot execute %s: %s",
		                   agent_facts(agent)->command[0], strerror(run->exec_error));
	reporter_unlock(&agent->reporter);
	parts_stop(agent);
	/* A verifier that was lost has not counted the violation at which the run was stopped. */
	if (agent->options->treatment.on_failure == MODE_ENFORCE && agent->reporter.has_fault &&
	    !agent_facts(agent)->counts[RUN_VIOLATIONS])
		run_result_count(agent->reporter.result, RUN_VIOLATIONS, 1);
	supervisor_read_signals(run); /* a Ctrl-C may have come while the verifier finished */
	/* The last look at a ring may be the first to find something. */
	if (!run->all_gone && supervisor_must_end(run))
		process_kill_descendants(run->keeper.pid);
	free(run->processes.items);
}

/* What the report has named as outliving the run goes on by itself, unless the user has ruled out any launch
 * that is not judged. Otherwise the lifeline is held until we exit, which ends whatever counts on us. */
static void take_leave(struct supervisor *run)
{
	if (!run->has_survivors || supervisor_must_end(run) || agent_refuses_unjudged(run->agent.options)) {
		keeper_dismiss(&run->keeper);
		return;
	}
	lifeline_let_go(run->lifeline);
	keeper_release(&run->keeper, &run->home);
}

static bool run_in_home(struct supervisor *run, struct error *err)
{
	const struct agent_options *options = run->agent.options;
	bool started;

	if (!home_open(&run->home, err))
		return false;
	if (options->host.is_on)
		run->home.host_mode = WIRE_HOST_TRACE;
	started = notify_open(&run->notify, options->user ? options->user->uid : geteuid(), err) &&
	          keeper_start(&run->keeper, &run->home, options->gate ? gate_listener(options->gate) : -1,
	                       options->command, options->user, err);
	if (started) {
		run_workload(run);
		take_leave(run);
	}
	notify_close(&run->notify);
	home_close(&run->home);
	return started;
}

int agent_run(const struct agent_options *options, struct run_result *result)
{
	char *users_cache = cache_default_folder();
	struct supervisor run = {
		.agent = {options,
	                  {options, result, .lock = PTHREAD_MUTEX_INITIALIZER},
	                  {.folder = options->cache_dir ? options->cache_dir : users_cache}}};
	struct error err;

	if (!process_check_proc(&err) ||
	    (options->host.is_on &&
	     !(run.agent.host = host_new(options, &run.agent.reporter, &run.agent.cache, &err))) ||
	    (options->verifier.addresses.count &&
	     !(run.agent.remote = remote_dial(options, &run.agent.reporter, &err))) ||
	    !run_in_home(&run, &err))
		run_result_failure(result, "%s", err.cause);
	remote_free(run.agent.remote);
	supervisor_revoke_if_troubled(&run.agent);
	host_free(run.agent.host);
	cache_finish(&run.agent.cache);
	free(users_cache);
	run.ending.is_interrupted |= run.got_interrupt && run.ending.signal == SIGINT;
	if (options->ending)
		*options->ending = run.ending;
	return run.exec_error;
}

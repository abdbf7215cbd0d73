/* What the agent's threads share. */
#ifndef WARPGUARD_AGENT_STATE_H
#define WARPGUARD_AGENT_STATE_H

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "agent/agent.h"

/* A process with a library that binds past the runtime. */
struct suspect {
	int pid;
	uint64_t start_time;
	char library[128];
};

struct agent {
	const struct agent_options *options;
	struct store *store;
	struct recorder *recorder; /* NULL unless the run is recorded */
	int lifeline;
	atomic_bool stopping;

	pthread_mutex_t lock; /* of all below; never held while an image is worked on */
	struct run_report *report;
	struct client *clients;
	uint64_t last_session;
	ARRAY_OF(struct suspect) suspects;
};

/* Something may have run where we could not see it. In a recorded run the verifier hears of it, and tells the
 * report. Needs the lock. */
void agent_gap(struct agent *agent, int pid, const char *format, ...) PRINTF_LIKE(3);

static inline int64_t milliseconds_now(void)
{
	struct timespec now;

	(void)clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#endif

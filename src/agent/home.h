/* The private folder with the agent's socket, and the environment that leads a workload to it. */
#ifndef WARPGUARD_AGENT_HOME_H
#define WARPGUARD_AGENT_HOME_H

#include <limits.h>
#include <sys/un.h>

#include "base/error.h"

struct home {
	char folder[80];
	struct sockaddr_un address;
	char link[128]; /* to the runtime, when LD_PRELOAD cannot spell its path */
	char runtime[PATH_MAX];
	const char *host_mode; /* for WIRE_HOST_VARIABLE; or NULL */
	int listener;
};

/* ../lib/libwarpguard-runtime.so, from this program. */
bool home_find_runtime(char path[PATH_MAX], struct error *err);

bool home_open(struct home *home, struct error *err);
/* For the process that is about to become the workload. */
bool home_set_environment(const struct home *home);
void home_remove(const struct home *home);
void home_close(struct home *home);

#endif

/* `--host off|MODULE,...`, of `learn` and `attest`. */
#ifndef WARPGUARD_CLI_HOST_OPTION_H
#define WARPGUARD_CLI_HOST_OPTION_H

#include "agent/agent.h"

/* Zeroed, it was not given. */
struct host_option {
	bool is_off;
	ARRAY_OF(char *) names;
};

/* It may be repeated. */
bool host_option_take(struct host_option *option, const char *value, struct error *err);
/* They borrow from the option. */
struct host_options host_option_for_agent(const struct host_option *option);
void host_option_free(struct host_option *option);

/* Fails, with what to do, unless the model has a traced program and a graph for each name. A command that
 * cannot be traced at all is left for the agent to refuse. */
bool host_option_check(const struct host_option *option, const struct model *model, const char *command,
                       struct error *err);

#endif

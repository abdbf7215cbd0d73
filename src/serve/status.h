/* Says whether the workload of a name has a fresh "pass" now. docs/reference/results.md has the rules. */
#ifndef WARPGUARD_SERVE_STATUS_H
#define WARPGUARD_SERVE_STATUS_H

#include "base/error.h"

struct status_query {
	const char *name;
	const char *host; /* or NULL for all */
	uint64_t max_age; /* in seconds, of the time up to which it was judged; with 0 only the token's expiry
	                     counts */
	bool must_run;    /* a session that has ended does not pass */
};

struct workload_status {
	bool passes;
	char *line; /* starts with the state, and says why; it is not escaped, and the caller frees it */
};

bool status_read(const char *place, const struct status_query *query, struct workload_status *status,
                 struct error *err);

#endif

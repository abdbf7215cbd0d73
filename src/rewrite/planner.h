/* The state that the parts of plan_make() share, and how a stub gets its registers. */
#ifndef WARPGUARD_REWRITE_PLANNER_H
#define WARPGUARD_REWRITE_PLANNER_H

#include "analysis/trace.h"
#include "rewrite/plan.h"
#include "rewrite/room.h"

struct planner {
	struct plan *plan;
	struct program *program;
	struct tracer tracer;
	struct liveness liveness;
	struct room *rooms;        /* by group */
	struct registers *touched; /* by group */
	uint32_t group;            /* the one at hand */
	struct registers reserved; /* its shadow or its chain's head */
	struct registers free;     /* what it could use as one */
	struct registers dead;     /* which of those are dead whenever it is called */
};

void demand_registers(struct demand *demand, unsigned extent);

/* What a stub at that point of the function may use. */
struct scratch_request planner_request(const struct planner *planner, uint32_t function,
                                       const struct point *point);
/* `lasting` is false where the thread never goes on. False if there are no such registers. */
bool planner_grant(struct planner *planner, uint32_t function, const struct scratch_request *request,
                   struct scratch *scratch, bool lasting);

/* These choose a stub's scratch registers, and are false if it can have none. */
bool plan_check(struct planner *planner, uint32_t index, unsigned pairs, unsigned predicates);
bool plan_capture(struct planner *planner, uint32_t function, const struct guard *guard,
                  const struct point *point, struct scratch *scratch);

/* For a site whose check did not fit. */
void leave_unchecked(struct site *site, const char *failure);

/* Decides every return of the group at hand that awaits a check. */
void plan_guards(struct planner *planner);

#endif

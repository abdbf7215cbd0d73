/* The state that the parts of plan_make() share, and how a stub gets its registers. */
#ifndef WARPGUARD_GPU_REWRITE_PLANNER_H
#define WARPGUARD_GPU_REWRITE_PLANNER_H

#include "gpu/rewrite/plan.h"
#include "gpu/rewrite/room.h"

/* What becomes of registers while one of a group's functions is active. */
struct group_registers {
	struct registers touched; /* by the program, or by a stub that does not put the value back */
	struct registers heads;   /* of its chains and its callees': saved in a slot, and put back */
	struct registers kept;    /* a caller's proof needs these to stay out of memory */
	struct registers
		owed; /* left free, so that each caller can have a chain: see gpu/rewrite/checks/heads.c */
	struct registers spared; /* those, and until the group is planned one for itself */
};

struct planner {
	struct rewrite_plan *plan;
	struct program *program;
	struct liveness liveness;
	struct room *rooms;                /* by group */
	struct group_registers *registers; /* by group */
	uint32_t group;                    /* the one at hand */
	struct registers reserved;         /* its shadow or its chain's head */
	struct registers free;             /* what it could use as a head */
	struct registers dead;             /* and as a shadow */
	struct scratch sender;             /* the last probe's, which the next one shares if it can */
	bool lost_a_set;                   /* a call that was to keep to its set got no check */
};

/* The registers outside `touched` that exist in the group, and that a stub may write at its entries. */
struct registers planner_free_registers(const struct planner *planner, uint32_t group,
                                        const struct registers *touched);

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

/* Decides the outcome of a site whose check did not fit: it stays proven if it was, and else is `fallback`.
 */
void leave_unchecked(struct site *site, const char *failure);

/* Whether the function has a return that is still to get a check. */
bool awaits_guard(const struct program *program, const struct function *function);
/* leave_unchecked() for all such returns. */
void leave_unguarded(struct rewrite_plan *plan, uint32_t function, const char *failure);

/* Links (checks/links.c) and heads (checks/heads.c) are planned before any group. plan_links() returns false
 * when memory ran out. */
bool plan_links(struct rewrite_plan *plan);
void plan_heads(struct planner *planner);

/* Decides every return of the group at hand that awaits a check. */
void plan_guards(struct planner *planner);

#endif

/* Decides which kernels are traced, and gives each probe its registers. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_TRACING_H
#define WARPGUARD_GPU_REWRITE_PROBES_TRACING_H

#include "gpu/rewrite/planner.h"

#define EXCLUDED_BY_NAME "it was excluded by name"
#define ENTRY_CANNOT_MOVE "the kernel's first instruction cannot be moved"

bool kernel_is_excluded(const struct rewrite_options *options, const struct kernel_description *kernel);
/* Whether a branch to a probe can take the place of the kernel's first instruction. */
bool entry_can_move(const struct program *program, const struct function *kernel);

/* Sets the plan's `traced`, and flags each function that can be active together with a traced one. False when
 * memory ran out. */
bool tracing_select(struct rewrite_plan *plan, const struct rewrite_options *options, bool *involved);

/* Gives each point of the planner's current group a probe, or gives up the clan in which one does not fit. */
void plan_probes(struct planner *planner);

/* The function that stands for this one's clan. */
uint32_t clan_head(const struct rewrite_plan *plan, uint32_t function);
/* Leaves the function's clan untraced, unless `failure` is NULL. */
void clan_give_up(const struct rewrite_plan *plan, uint32_t function, const char *failure);

static inline struct tracing *clan_of(const struct rewrite_plan *plan, uint32_t function)
{
	return &plan->tracings[clan_head(plan, function)];
}

/* Once all groups are planned, clears `traced` for each clan that was given up, and gives each kernel that is
 * left its lists of ways. False when memory ran out. */
bool tracing_settle(struct rewrite_plan *plan);

/* Puts what became of each kernel in the list and in the coverage. */
void tracing_report(const struct rewrite_plan *plan, const struct rewrite_options *options,
                    struct coverage *coverage);

#endif

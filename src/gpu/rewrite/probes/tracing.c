/* A probe needs the state that its kernel's entry left, and a replay needs every probe under a kernel. So
 * functions that calls join, a clan, are traced together or not at all. No probe stops a call, so every call
 * joins all that it may reach. A function that no kernel is allowed to reach gets no probes, but those of its
 * callees must still suit it. */
#include "gpu/rewrite/probes/tracing.h"

#include <stdlib.h>

#include "gpu/analysis/reach.h"
#include "gpu/rewrite/probes/entry.h"
#include "gpu/rewrite/probes/lists.h"
#include "gpu/rewrite/probes/state.h"
#include "gpu/rewrite/probes/ways.h"

uint32_t clan_head(const struct rewrite_plan *plan, uint32_t function)
{
	struct tracing *tracings = plan->tracings;

	while (tracings[function].head != function)
		function = tracings[function].head = tracings[tracings[function].head].head;
	return function;
}

static void join(struct rewrite_plan *plan, uint32_t a, uint32_t b)
{
	if (plan->program->functions.items[b].section)
		clan_of(plan, b)->head = clan_head(plan, a);
}

static void find_reached(const struct program *program, bool *groups)
{
	memset(groups, false, program->groups.count);
	for (uint32_t i = 0; i < program->own_function_count; i++)
		groups[program->functions.items[i].group] |= program->functions.items[i].is_kernel;
	spread_to_callees(program, groups);
}

static void form_clans(struct rewrite_plan *plan, const bool *entered)
{
	const struct program *program = plan->program;

	for (uint32_t i = 0; i < program->functions.count; i++)
		plan->tracings[i].head = i;
	for (size_t s = 0; s < program->sites.count; s++) {
		const struct site *site = &program->sites.items[s];

		if (entered[program->functions.items[site->function].group])
			FOR_RUN (t, site_callees(site))
				join(plan, site->function, program->targets.items[t]);
	}
}

/* What follows from the calls that are allowed. `groups` is room for a flag each. */
static void find_needs(struct rewrite_plan *plan, bool *groups)
{
	const struct program *program = plan->program;

	for (uint32_t i = 0; i < program->own_function_count; i++)
		groups[program->functions.items[i].group] |= plan->points->functions[i].unproven;
	spread_to_callers(program, groups);
	for (uint32_t i = 0; i < program->own_function_count; i++)
		plan->tracings[i].needed = plan->treatment.trace == LEVEL_BLOCK ||
		                           plan->kernels->launches_children ||
		                           groups[program->functions.items[i].group];
	find_reached(program, groups);
	for (uint32_t i = 0; i < program->own_function_count; i++)
		plan->tracings[i].reached = groups[program->functions.items[i].group];
}

bool kernel_is_excluded(const struct rewrite_options *options, const struct kernel_description *kernel)
{
	return options->excludes_kernel && options->excludes_kernel(kernel->symbol, options->context);
}

static void choose_kernels(struct rewrite_plan *plan, const struct rewrite_options *options)
{
	for (size_t i = 0; i < plan->kernels->kernels.count; i++) {
		const struct kernel_description *kernel = &plan->kernels->kernels.items[i];
		struct tracing *tracing = &plan->tracings[kernel->function];

		tracing->ordinal = (uint32_t)i;
		if (tracing->needed && !kernel_is_excluded(options, kernel) &&
		    (!options->knows_kernel || plan->kernels->launches_children ||
		     options->knows_kernel(&kernel->identity, options->context)))
			clan_of(plan, kernel->function)->wanted = true;
	}
}

void clan_give_up(const struct rewrite_plan *plan, uint32_t function, const char *failure)
{
	if (!clan_of(plan, function)->failure)
		clan_of(plan, function)->failure = failure;
}

static bool clan_is_traced(const struct rewrite_plan *plan, uint32_t function)
{
	return clan_of(plan, function)->wanted && !clan_of(plan, function)->failure;
}

static void mark_traced(struct rewrite_plan *plan)
{
	for (uint32_t i = 0; i < plan->program->own_function_count; i++)
		plan->traced[i] = plan->tracings[i].reached && clan_is_traced(plan, i);
}

bool tracing_select(struct rewrite_plan *plan, const struct rewrite_options *options, bool *involved)
{
	struct program *program = plan->program;
	bool *groups = array_new(program->groups.count, sizeof(bool));
	bool fits = true;

	plan->tracings = array_new(program->functions.count, sizeof(*plan->tracings));
	plan->traced = array_new(program->functions.count, sizeof(*plan->traced));
	plan->probes = array_new(plan->points->all.count, sizeof(*plan->probes));
	bool done = groups && plan->tracings && plan->traced && plan->probes;
	if (done)
		find_needs(plan, groups);
	done = done && reach_widen(program, WIDEN_ALL, &fits);
	if (done) {
		find_reached(program, groups);
		form_clans(plan, groups);
		choose_kernels(plan, options);
		for (uint32_t i = 0; i < program->own_function_count; i++)
			if (plan->tracings[i].reached)
				clan_give_up(plan, i,
				             fits ? plan->points->functions[i].uncovered
				                  : TOO_MANY_CALL_EDGES);
		mark_traced(plan);
		done = ways_plan(plan);
		/* The driver's have no probes, but their callers must know that they use the stack. */
		for (uint32_t i = 0; i < program->functions.count; i++)
			involved[i] = i >= program->own_function_count || clan_is_traced(plan, i);
	}
	free(groups);
	return done;
}

bool entry_can_move(const struct program *program, const struct function *kernel)
{
	struct instruction first = program_word(program, kernel, kernel->begin);

	return !may_transfer(first) && !program_edges_to(program, kernel, kernel->begin).count &&
	       instruction_move(program->generation, &first, kernel->begin, kernel->end);
}

static const char *plan_entry(struct planner *planner, const struct function *kernel)
{
	const struct program *program = planner->program;

	if (!program->cubin->symbols[kernel->symbol].min_stack.at)
		return "the kernel has no stack for its ticket";
	if (!entry_can_move(program, kernel))
		return ENTRY_CANNOT_MOVE;
	if (planner->rooms[planner->group].register_limit < ENTRY_REGISTERS)
		return "no register can be had for the trace";
	demand_registers(&planner->plan->demands[planner->group], ENTRY_REGISTERS);
	planner->plan->demands[planner->group].uses_stack = true;
	planner->plan->demands[planner->group].fixed_slots =
		state_slots(&clan_of(planner->plan, (uint32_t)(kernel - program->functions.items))->state);
	return NULL;
}

static const char *plan_point(struct planner *planner, uint32_t index)
{
	const struct program *program = planner->program;
	const struct graph_point *point = &planner->plan->points->all.items[index];

	if (point->kind == POINT_EXIT && !exit_is_plain(point_word(program, point)))
		return "it has a form of exit that we do not know";
	if (point->kind == POINT_INDIRECT_CALL && point->records_address && !point->absolute)
		return "it calls by offset a function that returns by address";
	planner->plan->probes[index].present = true;
	return plan_scratch(planner, index) ? NULL : "no register can be had for the trace";
}

void plan_probes(struct planner *planner)
{
	const struct program *program = planner->program;
	struct rewrite_plan *plan = planner->plan;

	FOR_RUN (m, program->groups.items[planner->group].members) {
		uint32_t index = program->members[m];

		if (!plan->traced[index])
			continue;
		if (program->functions.items[index].is_kernel)
			clan_give_up(plan, index, plan_entry(planner, &program->functions.items[index]));
		FOR_RUN (p, plan->points->functions[index].points)
			if (plan->treatment.trace == LEVEL_BLOCK ||
			    plan->points->all.items[p].kind != POINT_BRANCH)
				clan_give_up(plan, index, plan_point(planner, p));
	}
}

bool tracing_settle(struct rewrite_plan *plan)
{
	mark_traced(plan);
	plan->changes_code = memchr(plan->traced, true, plan->program->own_function_count);
	return lists_write(plan);
}

void tracing_report(const struct rewrite_plan *plan, const struct rewrite_options *options,
                    struct coverage *coverage)
{
	for (size_t i = 0; i < plan->kernels->kernels.count; i++) {
		struct kernel_description *kernel = &plan->kernels->kernels.items[i];
		struct coverage_function *summary = &coverage->functions[kernel->function];
		const struct tracing *clan = clan_of(plan, kernel->function);

		kernel->traced = plan->traced[kernel->function];
		if (kernel_is_excluded(options, kernel)) {
			summary->outcome = OUTCOME_PROFILE_EXCLUDED;
			summary->reason = EXCLUDED_BY_NAME;
		} else if (kernel->traced) {
			summary->outcome = OUTCOME_PROTECTED;
			summary->reason = "traced";
		} else if (plan->tracings[kernel->function].needed &&
		           !outcome_is_uncovered(summary->outcome)) {
			summary->outcome = OUTCOME_FALLBACK;
			summary->reason = clan->failure ? clan->failure : "the model does not know it";
		}
	}
}

/* Groups are planned callees first. Each then knows every register that is touched while one of its
 * functions is active, by the program or by a stub, and keeps its own state outside that set. */
#include "gpu/rewrite/plan.h"

#include <stdlib.h>

#include "gpu/analysis/reach.h"
#include "gpu/rewrite/checks/reason.h"
#include "gpu/rewrite/checks/selection.h"
#include "gpu/rewrite/checks/set_check.h"
#include "gpu/rewrite/planner.h"
#include "gpu/rewrite/probes/children.h"
#include "gpu/rewrite/probes/state.h"
#include "gpu/rewrite/probes/tracing.h"

static void plan_forward_edge(struct planner *planner, uint32_t index)
{
	struct site *site = &planner->program->sites.items[index];
	const struct site checked = site_as_checked(site);
	struct set_needs needs = set_check_needs(planner->program, &checked);

	if (site->transfer.base != 0 || !plan_check(planner, index, needs.pairs, needs.predicates)) {
		leave_unchecked(site, "no register can be had for the check");
		planner->lost_a_set |= reach_can_widen(planner->program, site) && !site->reach.count;
		return;
	}
	site_decide(site, OUTCOME_PROTECTED, check_reason(site, SCHEME_NONE, true));
	planner->plan->stubs[index].present = true;
}

static void inherit_from_callees(struct planner *planner, uint32_t index)
{
	const struct program *program = planner->program;
	const struct function *function = &program->functions.items[index];
	const struct frame *frame = &planner->plan->frames[index];
	struct demand *demand = &planner->plan->demands[planner->group];
	struct group_registers *own = &planner->registers[planner->group];

	planner->plan->awaits_matrices[function->section] |=
		planner->liveness.functions[index].multiplies_matrices;
	/* A whole program's stack attribute leaves out the frames of its functions. */
	demand->unbounded_stack |= !function->section || frame->dynamic ||
	                           (frame->moves && function->begin > 0) ||
	                           program->groups.items[planner->group].recursive;
	FOR_RUN (s, function->sites) {
		const struct site *site = &program->sites.items[s];

		demand->unbounded_stack |= site_is_blind_call(site) || site->reach.count;
		FOR_RUN (t, site_callees(site)) {
			uint32_t callee = program->functions.items[program->targets.items[t]].group;
			const struct demand *below = &planner->plan->demands[callee];

			registers_merge(&own->touched, &planner->registers[callee].touched);
			registers_merge(&own->heads, &planner->registers[callee].heads);
			demand_registers(demand, below->registers);
			if (below->fixed_slots > demand->fixed_slots)
				demand->fixed_slots = below->fixed_slots;
			demand->uses_stack |= below->uses_stack;
			demand->unbounded_stack |= below->unbounded_stack;
		}
	}
}

static void plan_group(struct planner *planner)
{
	const struct program *program = planner->program;
	struct run members = program->groups.items[planner->group].members;
	struct group_registers *own = &planner->registers[planner->group];

	FOR_RUN (m, members)
		inherit_from_callees(planner, program->members[m]);
	own->spared = own->owed;
	if (!planner->plan->treatment.checks) {
		plan_probes(planner);
		return;
	}
	/* Returns first: their registers must be reserved before any other stub takes scratch. */
	plan_guards(planner);
	FOR_RUN (m, members)
		FOR_RUN (s, program->functions.items[program->members[m]].sites)
			if (program->sites.items[s].outcome == OUTCOME_PROTECTABLE)
				plan_forward_edge(planner, s);
	demand_registers(&planner->plan->demands[planner->group], registers_extent(&planner->reserved));
	registers_remove(&planner->reserved, &own->heads);
	registers_merge(&own->touched, &planner->reserved);
}

static void total_stack(struct rewrite_plan *plan)
{
	uint32_t row = plan->slots.lanes * SLOT_SIZE;
	bool uses_stack = false;

	for (size_t g = 0; g < plan->program->groups.count; g++) {
		uses_stack |= plan->demands[g].uses_stack;
		if (plan->demands[g].fixed_slots > plan->slots.fixed)
			plan->slots.fixed = plan->demands[g].fixed_slots;
	}
	if (uses_stack)
		plan->stack_need = (struct stack_need){
			(plan->slots.fixed * SLOT_SIZE + 2 * row + SPILL_AREA_SIZE + 15) / 16 * 16,
			row * 256 >> plan->slots.shift};
	for (size_t s = 0; s < plan->program->sites.count; s++)
		plan->changes_code |= plan->stubs[s].present;
}

static struct rewrite_plan empty_plan(struct program *program, const struct rewrite_options *options)
{
	return (struct rewrite_plan){
		.program = program, .profile = options->profile, .treatment = options->treatment};
}

static bool start(struct rewrite_plan *plan)
{
	const struct program *program = plan->program;

	plan->guards = array_new(program->functions.count, sizeof(*plan->guards));
	plan->frames = array_new(program->functions.count, sizeof(*plan->frames));
	plan->stubs = array_new(program->sites.count, sizeof(*plan->stubs));
	plan->demands = array_new(program->functions.count, sizeof(*plan->demands));
	plan->awaits_matrices = array_new(program->cubin->elf.section_count, sizeof(bool));
	return plan->guards && plan->frames && plan->stubs && plan->demands && plan->awaits_matrices;
}

static bool plan_involved(struct planner *planner, const bool *involved)
{
	struct rewrite_plan *plan = planner->plan;
	struct program *program = plan->program;

	if (!memchr(involved, true, program->own_function_count))
		return true;
	planner->rooms = array_new(program->groups.count, sizeof(*planner->rooms));
	planner->registers = array_new(program->groups.count, sizeof(*planner->registers));
	bool done = planner->rooms && planner->registers &&
	            liveness_analyse(&planner->liveness, program, involved, !plan->treatment.checks);
	if (done) {
		for (uint32_t i = 0; i < program->own_function_count; i++)
			if (involved[i])
				plan->frames[i] = stack_frame_of(program, &program->functions.items[i]);
		measure_rooms(program, &planner->liveness, plan->frames, planner->rooms);
		plan_heads(planner);
		done = plan->treatment.checks || plan_states(planner);
		for (planner->group = 0; planner->group < program->groups.count; planner->group++)
			if (involved[program->members[program->groups.items[planner->group].members.first]])
				plan_group(planner);
		total_stack(plan);
	}
	liveness_free(&planner->liveness);
	free(planner->rooms);
	free(planner->registers);
	return done;
}

/* Makes one attempt at planning the checks, from the sites as they were selected. */
static bool plan_checks(struct rewrite_plan *plan, enum widening widening, bool *lost_a_set)
{
	struct program *program = plan->program;
	struct planner planner = {.plan = plan, .program = program};
	bool *involved = array_new(program->functions.count, sizeof(*involved));
	bool fits = true;
	bool done = involved && start(plan) && plan_links(plan) && reach_widen(program, widening, &fits);

	for (size_t s = 0; !fits && s < program->sites.count; s++)
		if (program->sites.items[s].outcome == OUTCOME_PROTECTABLE)
			leave_unchecked(&program->sites.items[s], TOO_MANY_CALL_EDGES);
	done = done && select_functions(program, involved) && plan_involved(&planner, involved);
	*lost_a_set = planner.lost_a_set;
	free(involved);
	return done;
}

/* That a check does not fit shows only once registers have been planned around its set, and is rare. The
 * second attempt counts on no set. */
static bool plan_selected(struct rewrite_plan *plan, const struct rewrite_options *options)
{
	struct program *program = plan->program;
	struct buffer selected = {0};
	bool lost_a_set = false;

	buffer_append(&selected, program->sites.items, program->sites.count * sizeof(struct site));
	bool done = !selected.failed &&
	            plan_checks(plan, plan->treatment.on_failure == MODE_DETECT ? WIDEN_ALL : WIDEN_UNCHECKED,
	                        &lost_a_set);
	if (done && lost_a_set) {
		struct rewrite_plan first = *plan;

		*plan = empty_plan(program, options);
		plan_free(&first);
		done = reach_narrow(program);
		memcpy(program->sites.items, selected.data, selected.size);
		done = done && plan_checks(plan, WIDEN_ALL, &lost_a_set);
	}
	buffer_free(&selected);
	return done;
}

bool plan_make(struct rewrite_plan *plan, struct program *program, const struct rewrite_options *options,
               struct error *err)
{
	bool any = false;

	*plan = empty_plan(program, options);
	if (select_sites(program, options, &any) && (!any || plan_selected(plan, options)))
		return true;
	plan_free(plan);
	return FAIL_NO_MEMORY(err);
}

bool plan_add_child_probes(struct rewrite_plan *plan, struct kernel_list *kernels,
                           const struct rewrite_options *options, struct error *err)
{
	plan->kernels = kernels;
	plan->ring_size = options->ring_size;
	return ((plan->demands || start(plan)) && children_select(plan, options)) || FAIL_NO_MEMORY(err);
}

bool plan_make_traced(struct rewrite_plan *plan, struct program *program, const struct points *points,
                      struct kernel_list *kernels, const struct rewrite_options *options, struct error *err)
{
	struct planner planner = {.plan = plan, .program = program};
	bool *involved = array_new(program->functions.count, sizeof(*involved));

	*plan = (struct rewrite_plan){.program = program,
	                              .treatment = options->treatment,
	                              .ring_size = options->ring_size,
	                              .empty_probes = options->empty_probes,
	                              .points = points,
	                              .kernels = kernels};
	bool done = involved && start(plan) && tracing_select(plan, options, involved) &&
	            plan_involved(&planner, involved) && tracing_settle(plan);
	free(involved);
	if (done)
		return true;
	plan_free(plan);
	return FAIL_NO_MEMORY(err);
}

void plan_free(struct rewrite_plan *plan)
{
	free(plan->guards);
	free(plan->frames);
	free(plan->stubs);
	free(plan->demands);
	free(plan->awaits_matrices);
	free(plan->tracings);
	free(plan->traced);
	free(plan->probes);
	free(plan->ways.items);
	*plan = (struct rewrite_plan){0};
}

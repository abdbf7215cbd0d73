/* Groups are planned callees first. Each then knows every register that is touched while one of its
 * functions is active, by the program or by a stub, and keeps its own state outside that set. */
#include "rewrite/plan.h"

#include <stdlib.h>

#include "analysis/trace.h"
#include "rewrite/room.h"
#include "rewrite/selection.h"
#include "rewrite/set_check.h"

enum { SMALLEST_FRAME = 8, LARGEST_SHIFT = 8 };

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

static void demand_registers(struct demand *demand, unsigned extent)
{
	if (extent > demand->registers)
		demand->registers = extent;
}

static struct scratch_request request_in(const struct planner *planner, uint32_t function,
                                         const struct point *point)
{
	uint32_t group = planner->program->functions.items[function].group;
	struct scratch_request request = {.live = point->live,
	                                  .forbidden = point->busy,
	                                  .preferred = planner->touched[group],
	                                  .limit = planner->rooms[group].register_limit,
	                                  .may_spill = planner->rooms[group].has_stack};

	registers_merge(&request.forbidden, &planner->reserved);
	return request;
}

/* `lasting` is false where the thread never goes on. */
static bool grant(struct planner *planner, uint32_t function, const struct scratch_request *request,
                  struct scratch *scratch, bool lasting)
{
	uint32_t group = planner->program->functions.items[function].group;

	if (!scratch_choose(scratch, request))
		return false;
	struct registers clobbered = scratch->used;
	registers_remove(&clobbered, &scratch->spilled);
	if (lasting)
		registers_merge(&planner->touched[group], &clobbered);
	demand_registers(&planner->plan->demands[group], registers_extent(&scratch->used));
	planner->plan->demands[group].uses_stack |= scratch->spill_count > 0;
	return true;
}

static bool plan_check(struct planner *planner, uint32_t index, unsigned pairs, unsigned predicates)
{
	const struct site *site = &planner->program->sites.items[index];
	struct stub *stub = &planner->plan->stubs[index];
	struct scratch_request request =
		request_in(planner, site->function, &planner->liveness.before_site[index]);
	bool goes_on = planner->plan->mode == MODE_DETECT;

	request.pairs =
		(planner->plan->profile == PROFILE_FULL ? 2 : pairs) + (site->transfer.reg >= UR0 ? 1 : 0);
	request.predicates = predicates;
	registers_add(&request.forbidden, site->transfer.reg, 2);
	if (!grant(planner, site->function, &request, &stub->scratch, true))
		return false;
	if (!goes_on) {
		request.live = (struct registers){0};
		request.forbidden = planner->reserved;
		registers_add(&request.forbidden, site->transfer.reg, 2);
	}
	registers_merge(&request.forbidden, &stub->scratch.used);
	request.pairs = 2;
	request.predicates = 0;
	request.first_spill = stub->scratch.spill_count;
	return grant(planner, site->function, &request, &stub->report_scratch, goes_on);
}

static bool plan_capture(struct planner *planner, uint32_t function, const struct guard *guard,
                         const struct point *point, struct scratch *scratch)
{
	struct scratch_request request = request_in(planner, function, point);

	request.pairs = guard->scheme == SCHEME_SHADOW ? 0 : 2;
	if (guard->at_entry || guard->ret.absolute)
		registers_add(&request.forbidden, guard->link, 2);
	return grant(planner, function, &request, scratch, true);
}

static bool callers_set_link(struct planner *planner, const struct function *function, struct guard *guard,
                             unsigned link)
{
	guard->link = (uint8_t)link;
	FOR_RUN (c, function->callers) {
		const struct site *call = &planner->program->sites.items[planner->program->callers[c]];

		if (!trace_holds_return_address(&planner->tracer, call, link, false, &guard->ret) ||
		    (guard->ret.absolute &&
		     !trace_holds_return_address(&planner->tracer, call, link + 1, true, &guard->ret)))
			return false;
	}
	return link < RZ - 1;
}

/* Only a BRA can be pointed past the capture, at the entry's new place. */
static bool entry_can_move(const struct program *program, const struct function *function)
{
	struct instruction word = program_word(program, function, function->begin);

	FOR_RUN (e, program_edges_to(program, function, function->begin))
		if (program_site_at(program, function, program->edges.items[e].from))
			return false;
	return instruction_move(program->generation, &word, function->begin, function->end);
}

/* These give the reason why a function cannot be guarded, or NULL. */
static const char *find_link(struct planner *planner, const struct function *function, struct guard *guard)
{
	const struct program *program = planner->program;

	FOR_RUN (s, function->sites) {
		const struct site *site = &program->sites.items[s];

		if (site->kind != SITE_RETURN)
			continue;
		if (site->outcome != OUTCOME_PROTECTABLE ||
		    (guard->ret.kind == TRANSFER_RETURN && (guard->ret.absolute != site->transfer.absolute ||
		                                            guard->ret.base != site->transfer.base)))
			return "the function's returns are of different forms";
		guard->ret = site->transfer;
	}
	if (function->has_subroutines)
		return "the function calls into its own body";
	guard->at_entry = function->called_indirectly || function->escapes;
	if ((guard->at_entry || guard->ret.absolute) &&
	    !callers_set_link(planner, function, guard, guard->ret.reg) &&
	    !callers_set_link(planner, function, guard, STANDARD_LINK))
		return "we cannot tell where its callers put the return address";
	if (guard->at_entry && !entry_can_move(program, function))
		return "the function's first instruction cannot be moved";
	return NULL;
}

static bool reserve_from(struct planner *planner, const struct registers *set, unsigned count,
                         uint8_t *registers)
{
	unsigned found = 0;

	for (unsigned reg = 0; reg < RZ && found < count; reg++)
		if (registers_has(set, reg))
			registers[found++] = (uint8_t)reg;
	for (unsigned i = 0; found == count && i < count; i++)
		registers_add(&planner->reserved, registers[i], 1);
	return found == count;
}

static const char *choose_scheme(struct planner *planner, uint32_t index, struct guard *guard)
{
	struct plan *plan = planner->plan;
	struct demand *demand = &plan->demands[planner->group];
	uint32_t frame = plan->frames[index].size;

	guard->per_activation = planner->program->groups.items[planner->group].recursive;
	guard->scheme = SCHEME_SHADOW;
	if (!guard->per_activation &&
	    reserve_from(planner, &planner->dead, guard->ret.absolute ? 2 : 1, guard->registers))
		return NULL;
	if (!planner->rooms[planner->group].has_stack)
		return "no register is free, and a kernel that reaches it has no stack";
	guard->scheme =
		reserve_from(planner, &planner->free, 1, guard->registers) ? SCHEME_CHAIN : SCHEME_TOKEN;
	demand->uses_stack = true;
	if (!guard->per_activation) {
		guard->slot = demand->fixed_slots++;
		return NULL;
	}
	/* A function with no frame shares its callee's stack pointer, and so needs a lane of its own. */
	if (!plan->slots.lanes)
		plan->slots = (struct slot_layout){.lanes = 1, .shift = LARGEST_SHIFT};
	guard->slot = frame < SMALLEST_FRAME ? plan->slots.lanes++ : 0;
	while (frame >= SMALLEST_FRAME && 1U << plan->slots.shift > frame)
		plan->slots.shift--;
	return NULL;
}

static bool plan_guard_stubs(struct planner *planner, uint32_t index, struct guard *guard)
{
	const struct program *program = planner->program;
	const struct function *function = &program->functions.items[index];

	FOR_RUN (s, function->sites)
		if (program->sites.items[s].kind == SITE_RETURN &&
		    !plan_check(planner, s, guard->scheme == SCHEME_SHADOW ? 0 : 2, 1))
			return false;
	if (guard->at_entry)
		return plan_capture(planner, index, guard, &planner->liveness.functions[index].at_entry,
		                    &guard->entry_scratch);
	FOR_RUN (c, function->callers) {
		uint32_t call = program->callers[c];

		if (!plan_capture(planner, program->sites.items[call].function, guard,
		                  &planner->liveness.before_site[call], &planner->plan->stubs[call].scratch))
			return false;
	}
	return true;
}

static void leave_unchecked(struct site *site, const char *failure)
{
	if (site->proven)
		site_decide(site, OUTCOME_PROVEN, "proven, and no check fits besides");
	else
		site_decide(site, OUTCOME_FALLBACK, failure);
}

static void plan_returns(struct planner *planner, uint32_t index)
{
	static const char *const reasons[] = {
		[SCHEME_SHADOW] = "checked against a shadow register",
		[SCHEME_CHAIN] = "checked against a keyed token, chained from a register",
		[SCHEME_TOKEN] =
			"replayable: no register is free, so checked against a keyed token in memory",
	};
	struct program *program = planner->program;
	const struct function *function = &program->functions.items[index];
	struct guard guard = {.cursor = RZ};
	const char *failure = find_link(planner, function, &guard);

	if (!failure)
		failure = choose_scheme(planner, index, &guard);
	if (!failure && !plan_guard_stubs(planner, index, &guard))
		failure = "no register can be had for the check";
	FOR_RUN (s, function->sites) {
		struct site *site = &program->sites.items[s];

		if (site->kind != SITE_RETURN || site->outcome != OUTCOME_PROTECTABLE)
			continue;
		if (failure)
			leave_unchecked(site, failure);
		else
			site_decide(site, OUTCOME_PROTECTED, reasons[guard.scheme]);
		planner->plan->stubs[s].present = !failure;
	}
	if (failure)
		return;
	planner->plan->guards[index] = guard;
	FOR_RUN (c, function->callers)
		planner->plan->stubs[program->callers[c]].present |= !guard.at_entry;
}

static void plan_forward_edge(struct planner *planner, uint32_t index)
{
	struct site *site = &planner->program->sites.items[index];
	struct set_needs needs = set_check_needs(planner->program, site);

	if (site->transfer.base != 0 || !plan_check(planner, index, needs.pairs, needs.predicates)) {
		leave_unchecked(site, "no register can be had for the check");
		return;
	}
	site->outcome = OUTCOME_PROTECTED;
	planner->plan->stubs[index].present = true;
}

static void inherit_from_callees(struct planner *planner, uint32_t index)
{
	const struct program *program = planner->program;
	const struct function *function = &program->functions.items[index];
	const struct frame *frame = &planner->plan->frames[index];
	struct demand *demand = &planner->plan->demands[planner->group];
	struct registers *touched = &planner->touched[planner->group];

	registers_merge(touched, &planner->liveness.functions[index].touched);
	planner->plan->awaits_matrices[function->section] |=
		planner->liveness.functions[index].multiplies_matrices;
	/* A whole program's stack attribute leaves out the frames of its functions. */
	demand->unbounded_stack |= !function->section || frame->dynamic ||
	                           (frame->moves && function->begin > 0) ||
	                           program->groups.items[planner->group].recursive;
	FOR_RUN (s, function->sites) {
		const struct site *site = &program->sites.items[s];

		if (site_is_blind_call(site)) {
			*touched = registers_all();
			demand->unbounded_stack = true;
		}
		FOR_RUN (t, site_callees(site)) {
			uint32_t callee = program->functions.items[program->targets.items[t]].group;
			const struct demand *below = &planner->plan->demands[callee];

			registers_merge(touched, &planner->touched[callee]);
			demand_registers(demand, below->registers);
			if (below->fixed_slots > demand->fixed_slots)
				demand->fixed_slots = below->fixed_slots;
			demand->uses_stack |= below->uses_stack;
			demand->unbounded_stack |= below->unbounded_stack;
		}
	}
}

static void find_free_registers(struct planner *planner)
{
	const struct program *program = planner->program;
	struct registers taken = planner->touched[planner->group];
	struct registers live = {0};

	registers_add(&taken, STACK_POINTER, 1);
	FOR_RUN (m, program->groups.items[planner->group].members) {
		const struct function_use *use = &planner->liveness.functions[program->members[m]];

		registers_merge(&taken, &use->at_entry.busy);
		registers_merge(&live, &use->at_entry.live);
		registers_merge(&live, &use->at_return.live);
	}
	planner->free = planner->reserved = (struct registers){0};
	registers_add(&planner->free, 0, planner->rooms[planner->group].register_limit);
	registers_remove(&planner->free, &taken);
	planner->dead = planner->free;
	registers_remove(&planner->dead, &live);
}

/* A cursor needs a call site at each way into the group, and a register for the chain's head besides. */
static unsigned reserve_cursor(struct planner *planner)
{
	const struct program *program = planner->program;
	const struct group *group = &program->groups.items[planner->group];
	struct registers rest = planner->free;
	uint8_t cursor;

	FOR_RUN (m, group->members) {
		const struct function *function = &program->functions.items[program->members[m]];

		if (function->called_indirectly || function->escapes ||
		    planner->plan->frames[program->members[m]].size < SMALLEST_FRAME)
			return RZ;
	}
	if (!group->recursive || !reserve_from(planner, &planner->dead, 1, &cursor))
		return RZ;
	registers_remove(&rest, &planner->reserved);
	if (!registers_extent(&rest)) {
		planner->reserved = (struct registers){0};
		return RZ;
	}
	planner->free = rest;
	return cursor;
}

static void assign_cursor(struct planner *planner, unsigned cursor)
{
	const struct program *program = planner->program;
	struct run members = program->groups.items[planner->group].members;

	FOR_RUN (m, members)
		if (planner->plan->guards[program->members[m]].scheme != SCHEME_CHAIN)
			return;
	FOR_RUN (m, members)
		planner->plan->guards[program->members[m]].cursor = (uint8_t)cursor;
}

static bool awaits_check(const struct site *site, bool returns)
{
	return site->outcome == OUTCOME_PROTECTABLE && (site->kind == SITE_RETURN) == returns;
}

static void plan_group(struct planner *planner)
{
	const struct program *program = planner->program;
	struct run members = program->groups.items[planner->group].members;

	FOR_RUN (m, members)
		inherit_from_callees(planner, program->members[m]);
	find_free_registers(planner);
	unsigned cursor = reserve_cursor(planner);
	/* Returns first: their registers must be reserved before any stub takes scratch. */
	FOR_RUN (m, members)
		FOR_RUN (s, program->functions.items[program->members[m]].sites)
			if (awaits_check(&program->sites.items[s], true))
				plan_returns(planner, program->members[m]);
	assign_cursor(planner, cursor);
	FOR_RUN (m, members)
		FOR_RUN (s, program->functions.items[program->members[m]].sites)
			if (awaits_check(&program->sites.items[s], false))
				plan_forward_edge(planner, s);
	registers_merge(&planner->touched[planner->group], &planner->reserved);
	demand_registers(&planner->plan->demands[planner->group], registers_extent(&planner->reserved));
}

static void total_stack(struct plan *plan)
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

static bool plan_involved(struct plan *plan, const bool *involved)
{
	struct program *program = plan->program;
	struct planner planner = {.plan = plan,
	                          .program = program,
	                          .rooms = array_new(program->groups.count, sizeof(struct room)),
	                          .touched = array_new(program->groups.count, sizeof(struct registers))};

	plan->guards = array_new(program->functions.count, sizeof(*plan->guards));
	plan->frames = array_new(program->functions.count, sizeof(*plan->frames));
	plan->stubs = array_new(program->sites.count, sizeof(*plan->stubs));
	plan->demands = array_new(program->groups.count, sizeof(*plan->demands));
	plan->awaits_matrices = array_new(program->cubin->elf.section_count, sizeof(bool));
	tracer_init(&planner.tracer, program);
	bool done = planner.rooms && planner.touched && plan->guards && plan->frames && plan->stubs &&
	            plan->demands && plan->awaits_matrices &&
	            liveness_analyse(&planner.liveness, program, involved);
	if (done) {
		for (uint32_t i = 0; i < program->own_function_count; i++)
			if (involved[i])
				plan->frames[i] = frame_of(program, &program->functions.items[i]);
		measure_rooms(program, &planner.liveness, plan->frames, planner.rooms);
		for (planner.group = 0; planner.group < program->groups.count; planner.group++)
			if (involved[program->members[program->groups.items[planner.group].members.first]])
				plan_group(&planner);
		total_stack(plan);
	}
	done = done && !planner.tracer.out_of_memory;
	tracer_free(&planner.tracer);
	liveness_free(&planner.liveness);
	free(planner.rooms);
	free(planner.touched);
	return done;
}

bool plan_make(struct plan *plan, struct program *program, const struct rewrite_options *options,
               struct error *err)
{
	bool *involved = array_new(program->functions.count, sizeof(*involved));
	bool done = involved && select_sites(program, options, involved);

	*plan = (struct plan){.program = program, .profile = options->profile, .mode = options->mode};
	if (done && memchr(involved, true, program->functions.count))
		done = plan_involved(plan, involved);
	free(involved);
	if (done)
		return true;
	plan_free(plan);
	return FAIL_NO_MEMORY(err);
}

void plan_free(struct plan *plan)
{
	free(plan->guards);
	free(plan->frames);
	free(plan->stubs);
	free(plan->demands);
	free(plan->awaits_matrices);
	*plan = (struct plan){0};
}

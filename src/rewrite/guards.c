/* Chooses where each function's pending return address is kept: see enum scheme. */
#include "rewrite/planner.h"

enum { SMALLEST_FRAME = 8, LARGEST_SHIFT = 8 };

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

	if (demand->calls_blindly)
		return "it reaches a call with no known targets, which may overwrite its slot";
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

void plan_guards(struct planner *planner)
{
	const struct program *program = planner->program;

	find_free_registers(planner);
	unsigned cursor = reserve_cursor(planner);
	FOR_RUN (m, program->groups.items[planner->group].members)
		FOR_RUN (s, program->functions.items[program->members[m]].sites)
			if (program->sites.items[s].kind == SITE_RETURN &&
			    program->sites.items[s].outcome == OUTCOME_PROTECTABLE)
				plan_returns(planner, program->members[m]);
	assign_cursor(planner, cursor);
}

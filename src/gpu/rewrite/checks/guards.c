/* Chooses how each function's pending return address is kept out of the program's reach. The schemes, best
 * first, are in enum scheme. Which one fits depends on the registers that stay free while the function and
 * all that it calls are running, and on whether it can be active twice.
 *
 * A function that calls itself from one place has just two pending addresses, however deep it goes, so a
 * count of its depth tells which is due. That spares it a store for each call, which is most of a chain's
 * cost.
 *
 * Any other recursive function needs a slot for each activation. The slot's place follows from how far the
 * stack pointer has gone down, which takes several instructions; where a second register is free, it serves
 * as a cursor that points at the innermost slot. */
#include "gpu/rewrite/checks/reason.h"
#include "gpu/rewrite/planner.h"

enum { SMALLEST_FRAME = 8, LARGEST_SHIFT = 8 };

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

/* A head that a callee has already taken costs the callers no further register. */
static bool reserve_head(struct planner *planner, uint8_t *head)
{
	struct group_registers *own = &planner->registers[planner->group];
	struct registers fresh = planner->free;
	struct registers shared = planner->free;

	registers_remove(&fresh, &own->heads);
	registers_remove(&shared, &fresh);
	if (!reserve_from(planner, &shared, 1, head) && !reserve_from(planner, &fresh, 1, head))
		return false;
	registers_add(&own->heads, *head, 1);
	return true;
}

/* Returns false, and reserves nothing, unless the group is one function that calls itself from one place. */
static bool reserve_counted_shadow(struct planner *planner)
{
	const struct program *program = planner->program;
	const struct group *group = &program->groups.items[planner->group];
	uint32_t index = program->members[group->members.first];
	const struct function *function = &program->functions.items[index];
	struct guard *guard = &planner->plan->guards[index];
	unsigned halves = guard->ret.absolute ? 2 : 1;
	unsigned own_calls = 0;
	uint8_t registers[1 + 2 * COUNT_OF(guard->registers)];

	if (!group->recursive || group->members.count != 1 || guard->at_entry ||
	    !awaits_guard(program, function))
		return false;
	FOR_RUN (c, function->callers)
		own_calls += program->sites.items[program->callers[c]].function == index;
	if (own_calls != 1 || !reserve_from(planner, &planner->dead, 1 + 2 * halves, registers))
		return false;
	guard->counts_depth = true;
	guard->depth = registers[0];
	memcpy(guard->registers, &registers[1], halves);
	memcpy(guard->outermost, &registers[1 + halves], halves);
	return true;
}

/* Gives the reason why the function cannot be guarded, or NULL. */
static const char *choose_scheme(struct planner *planner, uint32_t index, struct guard *guard)
{
	struct rewrite_plan *plan = planner->plan;
	struct demand *demand = &plan->demands[planner->group];
	uint32_t frame = plan->frames[index].size;

	if (planner->program->functions.items[index].calls_blindly)
		return "it reaches a call with no known targets, which may overwrite its slot";
	guard->per_activation = planner->program->groups.items[planner->group].recursive;
	guard->scheme = SCHEME_SHADOW;
	if (guard->counts_depth ||
	    (!guard->per_activation &&
	     reserve_from(planner, &planner->dead, guard->ret.absolute ? 2 : 1, guard->registers)))
		return NULL;
	if (!planner->rooms[planner->group].has_stack)
		return "no register is free, and a kernel that reaches it has no stack";
	guard->scheme = reserve_head(planner, guard->registers) ? SCHEME_CHAIN : SCHEME_TOKEN;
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
	struct program *program = planner->program;
	const struct function *function = &program->functions.items[index];
	struct guard *guard = &planner->plan->guards[index];
	const char *failure = choose_scheme(planner, index, guard);

	if (failure || !plan_guard_stubs(planner, index, guard)) {
		leave_unguarded(planner->plan, index,
		                failure ? failure : "no register can be had for the check");
		return;
	}
	guard->cursor = RZ;
	FOR_RUN (s, function->sites) {
		if (program->sites.items[s].kind != SITE_RETURN)
			continue;
		site_decide(&program->sites.items[s], OUTCOME_PROTECTED,
		            check_reason(&program->sites.items[s], guard->scheme, true));
		planner->plan->stubs[s].present = true;
	}
	FOR_RUN (c, function->callers)
		planner->plan->stubs[program->callers[c]].present |= !guard->at_entry;
}

/* A shadow or a cursor must stay out of memory, so it is no register that a chain saves, or will save. */
static void find_free_registers(struct planner *planner)
{
	const struct program *program = planner->program;
	const struct group_registers *own = &planner->registers[planner->group];

	planner->reserved = (struct registers){0};
	planner->free = planner->dead = planner_free_registers(planner, planner->group, &own->touched);
	registers_remove(&planner->free, &own->kept);
	registers_remove(&planner->dead, &own->heads);
	registers_remove(&planner->dead, &own->owed);
	FOR_RUN (m, program->groups.items[planner->group].members) {
		const struct function_use *use = &planner->liveness.functions[program->members[m]];

		registers_remove(&planner->dead, &use->at_entry.live);
		registers_remove(&planner->dead, &use->at_return.live);
	}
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
	unsigned cursor = reserve_counted_shadow(planner) ? RZ : reserve_cursor(planner);
	FOR_RUN (m, program->groups.items[planner->group].members)
		if (awaits_guard(program, &program->functions.items[program->members[m]]))
			plan_returns(planner, program->members[m]);
	assign_cursor(planner, cursor);
}

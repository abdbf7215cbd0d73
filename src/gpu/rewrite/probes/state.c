/* A clan's history, and then its pending calls, get a register that none of its functions touches, if its
 * kernels can have one and keep their occupancy. Else they lie in slots.
 *
 * A probe has two scratches. The one for each pass is as small as can be: with the history in a register it
 * is one predicate, and the probe then need not wait for the program's loads. The sender is large, and is
 * borrowed only to write records. Probes with the same sender share their routines, so it is kept from one to
 * the next, even where that means more spills. */
#include "gpu/rewrite/probes/state.h"

#include <stdlib.h>

#include "gpu/rewrite/probes/tracing.h"

#define FIELD_SECOND_PREDICATE_OUT FIELD(84, 3)

struct clan_room {
	struct registers touched;
	unsigned lacking; /* RZ less the clan's lowest register limit */
};

/* An instruction with no such result has other things in these fields, which errs on the safe side. */
static uint8_t unsettled_predicates(const struct program *program, const struct function *function)
{
	unsigned mask = 0;

	for (uint32_t i = function->begin; i < function->end; i++) {
		struct instruction word = program_word(program, function, i);

		if (get_field(word, FIELD_WRITE_BARRIER) != NO_BARRIER)
			mask |= 1U << get_field(word, FIELD_PREDICATE_OUT) |
			        1U << get_field(word, FIELD_SECOND_PREDICATE_OUT);
	}
	return mask & ALL_PREDICATES;
}

/* A function with no probes counts too: a stray call may enter it, and must not change its results. */
static void measure_function(struct planner *planner, uint32_t index, struct clan_room *room)
{
	const struct program *program = planner->program;
	const struct function *function = &program->functions.items[index];
	unsigned lacking = RZ - planner->rooms[function->group].register_limit;

	registers_merge(&room->touched, &planner->registers[function->group].touched);
	registers_merge(&room->touched, &planner->liveness.functions[index].at_entry.busy);
	if (function->escapes && !function->is_kernel)
		room->touched = registers_all();
	room->lacking = lacking > room->lacking ? lacking : room->lacking;
	clan_of(planner->plan, index)->state.unsettled |= unsettled_predicates(program, function);
}

static uint8_t take_register(struct clan_room *room)
{
	for (unsigned reg = 0; reg < RZ - room->lacking; reg++) {
		if (reg != STACK_POINTER && !registers_has(&room->touched, reg)) {
			registers_add(&room->touched, reg, 1);
			return (uint8_t)reg;
		}
	}
	return RZ;
}

static void demand_state(struct demand *demand, const struct lane_state *state)
{
	demand_registers(demand, state->history == RZ ? 0 : state->history + 1U);
	demand_registers(demand, state->calls == RZ ? 0 : state->calls + 1U);
}

bool plan_states(struct planner *planner)
{
	struct rewrite_plan *plan = planner->plan;
	uint32_t count = planner->program->own_function_count;
	struct clan_room *rooms = array_new(count, sizeof(*rooms));

	if (!rooms)
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (clan_of(plan, i)->wanted && !clan_of(plan, i)->failure)
			measure_function(planner, i, &rooms[clan_head(plan, i)]);
	for (uint32_t i = 0; i < count; i++) {
		struct lane_state *state = &plan->tracings[i].state;

		if (clan_head(plan, i) != i)
			continue;
		state->history = take_register(&rooms[i]);
		state->calls = state->call_bits ? take_register(&rooms[i]) : RZ;
	}
	for (uint32_t i = 0; i < count; i++)
		if (plan->traced[i])
			demand_state(&plan->demands[planner->program->functions.items[i].group],
			             &clan_of(plan, i)->state);
	free(rooms);
	return true;
}

/* What both scratches must leave alone. */
static struct scratch_request common_request(struct planner *planner, const struct graph_point *point,
                                             const struct probe *probe)
{
	const struct program *program = planner->program;
	const struct lane_state *state = &clan_of(planner->plan, point->function)->state;
	const struct site *site = point_site(program, point);
	struct point use =
		site ? planner->liveness.before_site[site - program->sites.items]
		     : liveness_after(&planner->liveness, point->function, point->offset / INSTRUCTION_SIZE);
	struct scratch_request request = planner_request(planner, point->function, &use);

	registers_add(&request.forbidden, state->history, 1);
	registers_add(&request.forbidden, state->calls, 1);
	if (site && probe->has_ways)
		registers_add(&request.forbidden, site->transfer.reg, 2);
	return request;
}

static bool plan_sender(struct planner *planner, uint32_t function, struct scratch_request request,
                        struct scratch *sender)
{
	struct scratch_request same;

	request.quad = true;
	request.pairs = SCRATCH_PAIRS;
	request.predicates = SCRATCH_PREDICATES;
	request.live.words[PREDICATE_WORD] = ALL_PREDICATES;
	same = request;
	same.forbidden = registers_all();
	registers_remove(&same.forbidden, &planner->sender.used);
	registers_merge(&same.forbidden, &request.forbidden);
	if (planner_grant(planner, function, &same, sender, true)) {
		sender->quad = planner->sender.quad;
		sender->predicate_store = planner->sender.predicate_store;
		memcpy(sender->pairs, planner->sender.pairs, sizeof(sender->pairs));
		return true;
	}
	if (!planner_grant(planner, function, &request, sender, true))
		return false;
	planner->sender = *sender;
	return true;
}

bool plan_scratch(struct planner *planner, uint32_t index)
{
	const struct graph_point *point = &planner->plan->points->all.items[index];
	const struct lane_state *state = &clan_of(planner->plan, point->function)->state;
	struct probe *probe = &planner->plan->probes[index];
	struct instruction word = point_word(planner->program, point);
	struct scratch_request request = common_request(planner, point, probe);

	if (!plan_sender(planner, point->function, request, &probe->sender))
		return false;
	request.quad = probe->has_ways &&
	               (point->absolute || point_site(planner->program, point)->transfer.reg >= RZ);
	request.pairs = probe->has_ways ? 2 : state->history == RZ || (probe->call && state->calls == RZ);
	request.predicates = 1;
	request.kept_predicates =
		1U << (get_field(word, FIELD_GUARD) & PT) | 1U << (get_field(word, FIELD_PREDICATE_IN) & PT);
	if (!request.pairs)
		request.live.words[PREDICATE_WORD] |= state->unsettled;
	return planner_grant(planner, point->function, &request, &probe->scratch, true);
}

void emit_get_state(struct assembler *as, unsigned to, unsigned home, enum state_slot slot, unsigned work)
{
	if (home != RZ) {
		emit_move(as, to, REGISTER(home));
		return;
	}
	emit_read_special(as, work, SPECIAL_STACK_BOTTOM);
	emit_load_slot(as, to, work, slot);
}

void emit_set_state(struct assembler *as, unsigned home, enum state_slot slot, uint32_t value, unsigned work)
{
	emit_move(as, home == RZ ? work + 1 : home, NUMBER(value));
	if (home != RZ)
		return;
	emit_read_special(as, work, SPECIAL_STACK_BOTTOM);
	emit_store_slot(as, work, slot, work + 1);
}

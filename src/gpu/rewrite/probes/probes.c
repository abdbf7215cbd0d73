/* The probe of a point adds the point's bits to each lane's history (see wire/trace.h), and then makes the
 * transfer. That is all that it does, nearly each time. Four things send it on a detour, which borrows the
 * sender:
 *
 *   a lane's history has no room     all active lanes send theirs, so that they stay in step
 *   nor has its word of calls        it puts that away
 *   a target is none of the ways     they send their histories, and then their targets, before the transfer;
 *                                    or, at a return, a lane only takes its older calls back
 *   a lane exits                     it is counted
 *
 * A probe parts no lanes that the program would not. Each branch to a detour is taken by all the active lanes
 * or by none, and the program's own condition, of whatever kind, is the hardware's to decide. A detour first
 * gives back what the probe has borrowed, and most end by starting the probe again. */
#include <stdlib.h>

#include "gpu/rewrite/patcher.h"
#include "gpu/rewrite/probes/older_calls.h"
#include "gpu/rewrite/probes/state.h"
#include "gpu/rewrite/probes/targets.h"
#include "gpu/rewrite/probes/tracing.h"

enum detour_kind { DETOUR_FULL, DETOUR_DEEP, DETOUR_STRAY, DETOUR_EXIT };

struct detour {
	enum detour_kind kind;
	uint32_t point;
	struct label label;
	uint32_t start; /* these two are indices: of its probe, and of where it goes on after sending */
	uint32_t resume;
};

struct prober {
	struct patcher *patcher;
	struct assembler *as;
	const struct rewrite_plan *plan;
	const struct lane_state *state;
	ARRAY_OF(struct detour) detours;
	/* The rest is for the point at hand. */
	uint32_t index;
	const struct graph_point *point;
	const struct probe *probe;
	uint32_t at;
	struct instruction word;
	uint32_t start;
};

static void take_up(struct prober *prober, uint32_t index)
{
	prober->index = index;
	prober->point = &prober->plan->points->all.items[index];
	prober->probe = &prober->plan->probes[index];
	prober->at = prober->point->offset / INSTRUCTION_SIZE;
	prober->word = point_word(prober->plan->program, prober->point);
}

static unsigned flag_of(const struct prober *prober)
{
	return prober->probe->scratch.predicates[0];
}

/* The program may have written a predicate just before, and that takes longer to be saved than a branch does.
 */
static void emit_take_over(struct assembler *as, const struct scratch *scratch)
{
	if (scratch->saved_predicates)
		assembler_pause(as, 1);
	emit_borrow(as, scratch);
}

/* A probe that borrows no register waits for nothing. */
static void open_probe(struct prober *prober)
{
	const struct scratch *scratch = &prober->probe->scratch;

	prober->start = registers_extent(&scratch->used) ? patcher_open_stub(prober->patcher)
	                                                 : assembler_quick_entry(prober->as);
	emit_take_over(prober->as, scratch);
}

/* All lanes take the detour if the flag is set in any. */
static void emit_detour_if(struct prober *prober, enum detour_kind kind)
{
	struct detour detour = {kind, prober->index, assembler_label(prober->as), prober->start,
	                        prober->start};

	emit_any_lane(prober->as, flag_of(prober), flag_of(prober));
	assembler_add_branch(prober->as, flag_of(prober), detour.label);
	prober->as->failed |= !ARRAY_PUSH(&prober->detours, detour);
}

/* Gives the register in which to change a word of the state: its home, or one of the scratch's first pair. */
static unsigned emit_take_out(const struct prober *prober, unsigned home, enum state_slot slot)
{
	unsigned bottom = prober->probe->scratch.pairs[0];

	if (home != RZ)
		return home;
	emit_get_state(prober->as, bottom + 1, RZ, slot, bottom);
	return bottom + 1;
}

static void emit_put_back(const struct prober *prober, unsigned home, enum state_slot slot)
{
	unsigned bottom = prober->probe->scratch.pairs[0];

	if (home == RZ)
		emit_store_slot(prober->as, bottom, slot, bottom + 1);
}

/* Gives the register of a history that has room for so many bits. */
static unsigned emit_open_history(struct prober *prober, unsigned bits)
{
	unsigned history = emit_take_out(prober, prober->state->history, SLOT_HISTORY);

	emit_compare(prober->as, flag_of(prober), history, COMPARE_GREATER, NUMBER(UINT32_MAX >> bits),
	             COMBINE_AND, PT);
	emit_detour_if(prober, DETOUR_FULL);
	return history;
}

/* Appends the code of the way that each lane has found. */
static void emit_append_way(struct prober *prober)
{
	struct assembler *as = prober->as;
	unsigned history = emit_take_out(prober, prober->state->history, SLOT_HISTORY);
	unsigned found = prober->probe->scratch.pairs[1];
	unsigned lost = found + 1;

	emit_shift_pair_left(as, lost, RZ, history, found);
	emit_compare(as, flag_of(prober), lost, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_AND, PT);
	emit_detour_if(prober, DETOUR_FULL);
	emit_shift_pair_left(as, history, history, found, found);
	emit_put_back(prober, prober->state->history, SLOT_HISTORY);
}

static void emit_shift_in(struct assembler *as, unsigned reg, unsigned bits, uint32_t value)
{
	if (bits == 1) {
		emit_double_add(as, reg, reg, (int32_t)value);
		return;
	}
	emit_multiply_add(as, reg, reg, NUMBER(1U << bits), RZ);
	if (value)
		emit_add(as, reg, reg, (int32_t)value);
}

static void emit_append(struct prober *prober, unsigned bits, uint32_t value)
{
	emit_shift_in(prober->as, emit_open_history(prober, bits), bits, value);
	emit_put_back(prober, prober->state->history, SLOT_HISTORY);
}

static void emit_room_for_call(struct prober *prober)
{
	if (!prober->probe->call || !prober->state->has_older_calls)
		return;
	emit_calls_are_full(prober->as, flag_of(prober),
	                    emit_take_out(prober, prober->state->calls, SLOT_CALLS), prober->state);
	emit_detour_if(prober, DETOUR_DEEP);
}

static void emit_pending_calls(const struct prober *prober)
{
	const struct probe *probe = prober->probe;
	struct assembler *as = prober->as;
	unsigned bits = prober->state->call_bits;
	bool pops = prober->point->kind == POINT_RETURN && probe->has_ways;

	if (!bits || (!pops && !probe->call))
		return;
	unsigned calls = emit_take_out(prober, prober->state->calls, SLOT_CALLS);
	unsigned found = probe->scratch.pairs[1];

	if (pops) {
		emit_shift_right(as, calls, calls, bits);
	} else if (!probe->may_not_push) {
		emit_shift_in(as, calls, bits, probe->call);
	} else {
		emit_test_logic(as, flag_of(prober), LOGIC_AND, found, NUMBER(FOUND_PUSHES), RZ);
		emit_move(as, found + 1, REGISTER(calls));
		emit_shift_in(as, calls, bits, probe->call);
		emit_select(as, calls, flag_of(prober), calls, REGISTER(found + 1));
	}
	emit_put_back(prober, prober->state->calls, SLOT_CALLS);
}

static void emit_original(const struct prober *prober, struct instruction word)
{
	patcher_note_move(prober->patcher, prober->at, assembler_add_moved(prober->as, word, prober->at));
}

/* The probe of a point that all its lanes take. */
static void emit_taken(struct prober *prober)
{
	const struct probe *probe = prober->probe;

	open_probe(prober);
	emit_room_for_call(prober);
	size_t stray = prober->detours.count;

	if (probe->has_ways) {
		emit_find_way(prober->as, prober->plan, prober->index);
		emit_detour_if(prober, DETOUR_STRAY);
		emit_append_way(prober);
	} else {
		unsigned bits = packed_bits(probe->code);

		emit_append(prober, bits, probe->code ^ 1U << bits);
	}
	emit_pending_calls(prober);
	emit_give_back(prober->as, &probe->scratch);
	if (probe->has_ways && !prober->as->failed)
		prober->detours.items[stray].resume = assembler_here(prober->as);
	emit_original(prober, unconditional(prober->word));
}

static void emit_go_past(const struct prober *prober)
{
	emit_give_back(prober->as, &prober->probe->scratch);
	assembler_add_jump(prober->as, prober->at + 1);
}

/* The history first says that the branch is taken, and lanes that it leaves behind put that right. */
static void emit_branch(struct prober *prober, struct transfer transfer)
{
	struct assembler *as = prober->as;
	struct label taken = assembler_label(as);
	unsigned home = prober->state->history;
	bool is_direct = home != RZ && !scratch_needs_restoring(&prober->probe->scratch);

	open_probe(prober);
	unsigned history = emit_open_history(prober, 1);

	emit_shift_in(as, history, 1, 1);
	if (is_direct) {
		emit_original(prober, prober->word);
	} else {
		patcher_note_move(prober->patcher, prober->at, assembler_here(as));
		assembler_add_aimed(as, prober->word, taken);
	}
	emit_add(as, history, history, -1);
	emit_put_back(prober, home, SLOT_HISTORY);
	emit_go_past(prober);
	if (is_direct)
		return;
	assembler_bind(as, taken);
	emit_put_back(prober, home, SLOT_HISTORY);
	emit_give_back(as, &prober->probe->scratch);
	assembler_add_jump(as, (uint32_t)(transfer.base / INSTRUCTION_SIZE));
}

/* A call, a jump or a return with a condition, at block level. */
static void emit_either(struct prober *prober)
{
	struct assembler *as = prober->as;
	struct label taken = assembler_label(as);

	(void)assembler_quick_entry(as);
	assembler_add_aimed(as, assembler_detour(as->generation, prober->word, true, prober->at, prober->at),
	                    taken);
	open_probe(prober);
	emit_append(prober, 1, 0);
	emit_go_past(prober);
	assembler_bind(as, taken);
	emit_taken(prober);
}

static void emit_condition(const struct prober *prober, unsigned to)
{
	emit_both(prober->as, to, get_field(prober->word, FIELD_GUARD),
	          get_field(prober->word, FIELD_PREDICATE_IN));
}

/* Lanes that leave an exit behind must not be parted from those that take it, which the code after it does
 * not expect. So all of them take the detour, and those that are left come here again. */
static void emit_conditional_exit(struct prober *prober)
{
	open_probe(prober);
	emit_condition(prober, flag_of(prober));
	emit_detour_if(prober, DETOUR_EXIT);
	if (prober->plan->treatment.trace == LEVEL_BLOCK)
		emit_append(prober, 1, 0);
	emit_go_past(prober);
}

static void emit_exit(const struct prober *prober, bool is_certain)
{
	const struct scratch *sender = &prober->probe->sender;

	if (!is_certain)
		emit_take_over(prober->as, sender);
	emit_condition(prober, sender_ending(sender));
	emit_send(prober->as, prober->plan, &prober->patcher->tails, prober->index, TRACE_EXIT);
	if (!is_certain)
		emit_give_back(prober->as, sender);
	emit_original(prober, prober->word);
}

/* A return that finds no call pending starts again if any lane has older ones. */
static void emit_return_again(const struct prober *prober, uint32_t start)
{
	const struct scratch *sender = &prober->probe->sender;
	struct assembler *as = prober->as;
	struct label strays = assembler_label(as);
	unsigned took = emit_take_calls_back(as, prober->state, sender);

	emit_any_lane(as, took, took);
	assembler_add_branch(as, took | NOT, strays);
	emit_give_back(as, sender);
	assembler_add_jump(as, start);
	assembler_bind(as, strays);
}

/* After a stray target the pending calls are in doubt, so they are forgotten, and their returns are sent. */
static void emit_stray(const struct prober *prober, uint32_t start)
{
	struct probe_tails *tails = &prober->patcher->tails;
	struct assembler *as = prober->as;
	struct claim claim;

	if (prober->point->kind == POINT_RETURN && prober->state->has_older_calls)
		emit_return_again(prober, start);
	emit_send(as, prober->plan, tails, prober->index, TRACE_STRETCH);
	emit_target_records(as, prober->plan, prober->index, &claim);
	keep_claim(as, tails, claim);
	emit_forget_calls(as, prober->state, prober->probe->sender.pairs[0]);
}

static void emit_errand(const struct prober *prober, const struct detour *detour)
{
	const struct scratch *sender = &prober->probe->sender;

	emit_take_over(prober->as, sender);
	if (detour->kind == DETOUR_FULL)
		emit_send(prober->as, prober->plan, &prober->patcher->tails, prober->index, TRACE_STRETCH);
	else if (detour->kind == DETOUR_DEEP)
		emit_put_calls_away(prober->as, prober->state, sender);
	else
		emit_stray(prober, detour->start);
	emit_give_back(prober->as, sender);
}

static void emit_detour(struct prober *prober, const struct detour *detour)
{
	take_up(prober, detour->point);
	assembler_bind(prober->as, detour->label);
	(void)patcher_open_stub(prober->patcher);
	emit_give_back(prober->as, &prober->probe->scratch);
	if (detour->kind == DETOUR_EXIT)
		emit_exit(prober, false);
	else
		emit_errand(prober, detour);
	assembler_add_jump(prober->as, detour->resume);
}

static void patch_point(struct prober *prober)
{
	const struct graph_point *point = prober->point;
	struct transfer transfer = transfer_decode(prober->as->generation, prober->word, prober->at);
	bool takes_all_lanes = transfer.conditional &&
	                       (point->kind == POINT_EXIT || prober->plan->treatment.trace == LEVEL_BLOCK);

	patcher_divert(prober->patcher, prober->at, !takes_all_lanes, assembler_here(prober->as));
	if (prober->plan->empty_probes) {
		(void)assembler_quick_entry(prober->as);
		emit_original(prober, prober->word);
		assembler_add_jump(prober->as, prober->at + 1);
	} else if (point->kind == POINT_EXIT && !transfer.conditional) {
		(void)patcher_open_stub(prober->patcher);
		emit_exit(prober, true);
	} else if (point->kind == POINT_EXIT) {
		emit_conditional_exit(prober);
	} else if (!takes_all_lanes) {
		emit_taken(prober);
	} else if (point->kind == POINT_BRANCH) {
		emit_branch(prober, transfer);
	} else {
		emit_either(prober);
	}
}

void patch_points(struct patcher *patcher, uint32_t function)
{
	const struct rewrite_plan *plan = patcher->plan;
	struct prober prober = {patcher, &patcher->as, plan, .state = &clan_of(plan, function)->state};

	FOR_RUN (p, plan->points->functions[function].points) {
		take_up(&prober, p);
		if (prober.probe->present)
			patch_point(&prober);
	}
	for (size_t i = 0; i < prober.detours.count; i++)
		emit_detour(&prober, &prober.detours.items[i]);
	free(prober.detours.items);
}

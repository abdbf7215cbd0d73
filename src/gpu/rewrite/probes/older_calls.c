/* Full words lie in a ring of slots, and SLOT_DEPTH counts them. A slot is cleared when its word is taken
 * back. So a word that a deeper one has overwritten comes back as 0, which is no call's number, and those
 * returns are sent. Lanes that have nothing to move store to SLOT_TAG, so none of this branches. */
#include "gpu/rewrite/probes/older_calls.h"

#include "gpu/rewrite/probes/state.h"

struct mover {
	struct assembler *as;
	const struct lane_state *state;
	unsigned bottom;
	unsigned address;
	unsigned calls;
	unsigned depth;
	unsigned work;
	unsigned moves; /* a predicate */
};

void emit_calls_are_full(struct assembler *as, unsigned to, unsigned calls, const struct lane_state *state)
{
	emit_compare(as, to, calls, COMPARE_GREATER, NUMBER(UINT32_MAX >> state->call_bits), COMBINE_AND, PT);
}

static struct mover emit_begin(struct assembler *as, const struct lane_state *state,
                               const struct scratch *sender)
{
	const struct mover m = {as,
	                        state,
	                        sender->pairs[0],
	                        sender->pairs[0] + 1U,
	                        sender->pairs[1],
	                        sender->pairs[1] + 1U,
	                        sender->quad,
	                        sender->predicates[0]};

	emit_get_state(as, m.depth, RZ, SLOT_DEPTH, m.bottom);
	emit_get_state(as, m.calls, state->calls, SLOT_CALLS, m.bottom);
	return m;
}

/* Makes the address that of the word of this number, as if it were the first. */
static void emit_find_slot(const struct mover *m, unsigned number)
{
	emit_logic(m->as, m->address, LOGIC_AND, number, NUMBER(OLDER_WORDS - 1), RZ);
	emit_select(m->as, m->address, m->moves, m->address, NUMBER(SLOT_TAG - SLOT_OLDER));
	emit_multiply_add(m->as, m->address, m->address, NUMBER(SLOT_SIZE), m->bottom);
}

/* The lanes that move get these. */
static void emit_end(const struct mover *m, unsigned calls, int32_t deeper)
{
	emit_select(m->as, m->calls, m->moves, calls, REGISTER(m->calls));
	if (m->state->calls == RZ)
		emit_store_slot(m->as, m->bottom, SLOT_CALLS, m->calls);
	else
		emit_move(m->as, m->state->calls, REGISTER(m->calls));
	emit_add(m->as, m->work, m->depth, deeper);
	emit_select(m->as, m->depth, m->moves, m->work, REGISTER(m->depth));
	emit_store_slot(m->as, m->bottom, SLOT_DEPTH, m->depth);
}

void emit_put_calls_away(struct assembler *as, const struct lane_state *state, const struct scratch *sender)
{
	const struct mover m = emit_begin(as, state, sender);

	emit_calls_are_full(as, m.moves, m.calls, state);
	emit_find_slot(&m, m.depth);
	emit_store_slot(as, m.address, SLOT_OLDER, m.calls);
	emit_end(&m, RZ, 1);
}

unsigned emit_take_calls_back(struct assembler *as, const struct lane_state *state,
                              const struct scratch *sender)
{
	const struct mover m = emit_begin(as, state, sender);

	emit_compare(as, m.moves, m.depth, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_AND, PT);
	emit_compare(as, m.moves, m.calls, COMPARE_AT_MOST, REGISTER(RZ), COMBINE_AND, m.moves);
	emit_add(as, m.work, m.depth, -1);
	emit_find_slot(&m, m.work);
	emit_load_slot(as, m.work, m.address, SLOT_OLDER);
	emit_store_slot(as, m.address, SLOT_OLDER, RZ);
	emit_end(&m, m.work, -1);
	return m.moves;
}

void emit_forget_calls(struct assembler *as, const struct lane_state *state, unsigned work)
{
	if (state->call_bits)
		emit_set_state(as, state->calls, SLOT_CALLS, 0, work);
	if (state->has_older_calls)
		emit_set_state(as, RZ, SLOT_DEPTH, 0, work);
}

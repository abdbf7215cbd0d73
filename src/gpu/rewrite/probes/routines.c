/* A thread writes nothing until its history is full, or a target is none of its point's ways. Only then does
 * it enter, and get a ticket. A thread that ends before that has its whole path in one word, and looks for it
 * in its ring's table of paths. If it is there, the thread is only counted.
 *
 * A path is put in the table after its records have their slots, and a thread is counted after it has looked.
 * So in a ring, a tally comes after the paths of all the threads that it counts.
 *
 * The sender's third pair holds the offset to return to, and the tag of the record. */
#include "gpu/rewrite/probes/routines.h"

#include <stdlib.h>

#include "gpu/rewrite/probes/grid.h"
#include "gpu/rewrite/probes/state.h"
#include "gpu/rewrite/probes/tally.h"
#include "gpu/rewrite/probes/tracing.h"

enum { WORD_BITS = 32 };

struct writer {
	struct assembler *as;
	struct probe_tails *tails;
	const struct scratch *sender;
	const struct lane_state *state;
	uint32_t ring_size;
	unsigned quad;
	unsigned work;
	unsigned result;
	unsigned tag;
	unsigned flag;
	unsigned sending; /* a predicate */
};

void keep_claim(struct assembler *as, struct probe_tails *tails, struct claim claim)
{
	as->failed |= !ARRAY_PUSH(&tails->claims, claim);
}

static struct claim one_slot(const struct writer *w)
{
	return (struct claim){w->sender, w->ring_size, .slots = 1};
}

/* `kernel` holds SLOT_KERNEL. */
static void emit_lacks_ticket(const struct writer *w, unsigned kernel)
{
	emit_compare(w->as, w->flag, kernel, COMPARE_AT_MOST, NUMBER(~HAS_TICKET), COMBINE_AND, w->sending);
}

/* The sending lanes that have no ticket get one, together. Lanes that end do not note that they have it. */
static void emit_enter(const struct writer *w, bool ends)
{
	struct assembler *as = w->as;
	struct label entered = assembler_label(as);
	struct claim claim = one_slot(w);
	unsigned lanes = w->quad + RECORD_LANES;
	unsigned ticket = w->result + 1;

	emit_read_special(as, w->work, SPECIAL_STACK_BOTTOM);
	emit_store_slot(as, w->work, SLOT_TAG, w->tag);
	emit_load_slot(as, w->tag, w->work, SLOT_KERNEL);
	emit_lacks_ticket(w, w->tag);
	emit_lanes_with(as, lanes, w->flag);
	emit_any_lane(as, w->flag, w->flag);
	assembler_add_branch(as, w->flag | NOT, entered);
	emit_elect(as, w->sender);
	emit_ring_and_warp(as, w->sender);
	emit_claim(as, &claim);
	emit_grid_id(as, w->quad + RECORD_VALUE, w->work);
	emit_record(as, &claim, 0, REGISTER(w->tag));
	emit_claim_end(as, &claim);
	keep_claim(as, w->tails, claim);
	emit_add(as, w->quad, lanes, -1);
	emit_logic(as, w->quad, LOGIC_LACKS_OR, lanes, REGISTER(w->quad), RZ);
	emit_count_ones(as, w->quad, w->quad);
	emit_copy_from_lane(as, ticket, ticket, w->quad);
	emit_read_special(as, w->work, SPECIAL_STACK_BOTTOM);
	emit_load_slot(as, w->result, w->work, SLOT_TICKET);
	emit_lacks_ticket(w, w->tag);
	emit_select(as, ticket, w->flag, ticket, REGISTER(w->result));
	emit_store_slot(as, w->work, SLOT_TICKET, ticket);
	if (!ends) {
		emit_logic(as, w->tag, LOGIC_OR, w->tag, NUMBER(HAS_TICKET), RZ);
		emit_store_slot(as, w->work, SLOT_KERNEL, w->tag);
	}
	assembler_bind(as, entered);
}

static void emit_get_history(const struct writer *w, unsigned to)
{
	emit_get_state(w->as, to, w->state->history, SLOT_HISTORY, to);
}

/* Sending lanes with the same ticket and the same history share a record. */
static void emit_histories(const struct writer *w, bool ends)
{
	struct assembler *as = w->as;
	struct claim claim = one_slot(w);
	unsigned lanes = w->quad + RECORD_LANES;

	emit_enter(w, ends);
	emit_read_special(as, w->work, SPECIAL_STACK_BOTTOM);
	emit_load_slot(as, w->quad + RECORD_TICKET, w->work, SLOT_TICKET);
	emit_load_slot(as, w->tag, w->work, SLOT_TAG);
	emit_get_history(w, w->quad);
	emit_match_pair(as, lanes, w->quad);
	emit_lanes_with(as, w->quad + RECORD_VALUE, w->sending);
	emit_logic(as, lanes, LOGIC_AND, lanes, REGISTER(w->quad + RECORD_VALUE), RZ);
	emit_elect(as, w->sender);
	emit_ring(as, w->sender);
	emit_claim(as, &claim);
	emit_get_history(w, w->quad + RECORD_VALUE);
	emit_record(as, &claim, 0, REGISTER(w->tag));
	emit_claim_end(as, &claim);
	keep_claim(as, w->tails, claim);
}

/* Puts SLOT_KERNEL and the history in the result pair, and the address of their path's entry in the work
 * pair. */
static void emit_find_path(const struct writer *w)
{
	struct assembler *as = w->as;
	unsigned hash = w->quad + 1;

	emit_ring(as, w->sender);
	emit_get_state(as, w->result, RZ, SLOT_KERNEL, w->result);
	emit_get_history(w, w->result + 1);
	emit_multiply_add(as, hash, w->result, NUMBER(HINT_MULTIPLIER), w->tag);
	emit_multiply_add(as, hash, hash, NUMBER(HINT_MULTIPLIER), w->result + 1);
	emit_multiply_add(as, hash, hash, NUMBER(HINT_MULTIPLIER), RZ);
	emit_shift_right(as, hash, hash, WORD_BITS - TRACE_TABLE_BITS);
	emit_multiply_add(as, w->quad, w->quad, NUMBER(1U << TRACE_TABLE_BITS), hash);
	emit_counters_address(as, w->sender, TRACE_PATH_SIZE);
}

/* No entry has HAS_TICKET, so lanes that have entered always send. */
static void emit_ending(const struct writer *w)
{
	struct assembler *as = w->as;
	struct label known = assembler_label(as);
	struct label done = assembler_label(as);
	struct claim claim = one_slot(w);
	const unsigned key[] = {w->result, w->result + 1, w->tag};

	emit_find_path(w);
	emit_load_system_quad(as, w->quad, w->work, TRACE_PATHS_AT);
	for (unsigned i = 0; i < COUNT_OF(key); i++)
		emit_logic(as, w->quad, LOGIC_DIFFERS_OR, w->quad + i, REGISTER(key[i]), i ? w->quad : RZ);
	emit_compare(as, w->sending, w->quad, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_AND,
	             sender_ending(w->sender));
	emit_any_lane(as, w->flag, w->sending);
	assembler_add_branch(as, w->flag | NOT, known);
	emit_histories(w, true);
	emit_find_path(w);
	for (unsigned i = 0; i < COUNT_OF(key); i++)
		emit_move(as, w->quad + i, REGISTER(key[i]));
	emit_move(as, w->quad + 3, REGISTER(RZ));
	emit_lacks_ticket(w, w->result);
	emit_store_system_quad(as, w->flag, w->work, TRACE_PATHS_AT, w->quad);
	assembler_bind(as, known);
	emit_tally(as, &claim, done);
	keep_claim(as, w->tails, claim);
	assembler_bind(as, done);
}

static void emit_routine(struct assembler *as, const struct rewrite_plan *plan, struct probe_tails *tails,
                         const struct routine *routine)
{
	const struct scratch *sender = routine->sender;
	const struct writer w = {as,
	                         tails,
	                         sender,
	                         routine->state,
	                         plan->ring_size,
	                         sender->quad,
	                         sender->pairs[0],
	                         sender->pairs[1],
	                         sender->pairs[2] + 1U,
	                         sender->predicates[1],
	                         routine->ends ? sender->predicates[2] : PT};

	assembler_bind(as, routine->label);
	if (routine->ends) {
		emit_ending(&w);
	} else {
		emit_histories(&w, false);
		emit_set_state(as, w.state->history, SLOT_HISTORY, TRACE_EMPTY_HISTORY, w.work);
	}
	emit_move(as, w.tag, REGISTER(RZ));
	assembler_add_return(as, sender->pairs[2]);
}

static struct label find_routine(struct assembler *as, struct probe_tails *tails, struct routine wanted)
{
	for (size_t i = tails->routines.count; i-- > 0;) {
		const struct routine *routine = &tails->routines.items[i];

		if (routine->ends == wanted.ends && routine->state == wanted.state &&
		    routine->sender->quad == wanted.sender->quad &&
		    memcmp(routine->sender->pairs, wanted.sender->pairs, SCRATCH_PAIRS) == 0)
			return routine->label;
	}
	wanted.label = assembler_label(as);
	as->failed |= !ARRAY_PUSH(&tails->routines, wanted);
	return wanted.label;
}

void emit_send(struct assembler *as, const struct rewrite_plan *plan, struct probe_tails *tails,
               uint32_t index, enum trace_kind kind)
{
	const struct graph_point *point = &plan->points->all.items[index];
	const struct scratch *sender = &plan->probes[index].sender;
	const struct routine wanted = {sender, &clan_of(plan, point->function)->state,
	                               .ends = kind == TRACE_EXIT};

	emit_move(as, sender->pairs[2] + 1U, NUMBER(trace_tag(kind, point_place(plan->program, point))));
	emit_move(as, sender->pairs[2], NUMBER((assembler_here(as) + 2) * INSTRUCTION_SIZE));
	assembler_add_call(as, find_routine(as, tails, wanted));
	(void)assembler_entry(as);
}

void emit_probe_tails(struct assembler *as, const struct rewrite_plan *plan, struct probe_tails *tails)
{
	for (size_t i = 0; i < tails->routines.count; i++)
		emit_routine(as, plan, tails, &tails->routines.items[i]);
	for (size_t i = 0; i < tails->claims.count; i++)
		emit_claim_wait(as, &tails->claims.items[i]);
	tails->routines.count = tails->claims.count = 0;
}

void probe_tails_free(struct probe_tails *tails)
{
	free(tails->routines.items);
	free(tails->claims.items);
}

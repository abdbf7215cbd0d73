/* A tally is one word of 64 bits in device memory, found by the ring and the grid's id. Its low half is a
 * count of threads. Its high half is the owner, a hash of the kernel, the id and the ring's share of the
 * grid. Lanes that end take the word if it is 0, and add themselves. Those that complete the share put back
 * 0, and send it.
 *
 * Two grids that run at once may meet at one word. All of a grid's lanes must then decide alike, or its count
 * would never be complete. So lanes that find another owner spoil the word, with its top bit, and send their
 * own count. The owner goes on counting, but no grid can take a spoiled word again.
 *
 * Grids with the same owner add up in one word, as they do in the verifier. If that passes a share without
 * meeting it, the word is emptied and spoiled in one exchange, and what it held is sent. */
#include "gpu/rewrite/probes/tally.h"

#include "gpu/rewrite/probes/grid.h"
#include "gpu/rewrite/probes/state.h"

#define SPOILED UINT32_C(0x80000000)
#define MIXER UINT32_C(0x85ebca6b)

struct tallier {
	struct assembler *as;
	const struct scratch *scratch;
	unsigned quad; /* an atomic's operands, of which the last is the owner */
	unsigned address;
	unsigned old;
	unsigned share;
	unsigned leader;  /* the lane that counts for all */
	unsigned refused; /* it must send its own count */
	unsigned counts;
	unsigned ending;
};

enum { OWNER = 3 };

static void emit_kernel_number(struct assembler *as, unsigned to)
{
	emit_get_state(as, to, RZ, SLOT_KERNEL, to);
	emit_logic(as, to, LOGIC_AND, to, NUMBER(TRACE_NUMBER_MASK), RZ);
}

static void emit_find_word(const struct tallier *t)
{
	struct assembler *as = t->as;
	unsigned owner = t->quad + OWNER;
	unsigned id = t->quad + 1;

	emit_lanes_with(as, t->quad + RECORD_LANES, t->ending);
	emit_elect(as, t->scratch);
	emit_kernel_number(as, owner);
	emit_ring(as, t->scratch);
	emit_ring_share(as, t->scratch, t->share);
	emit_grid_id(as, id, t->old);
	emit_multiply_add(as, owner, owner, NUMBER(HINT_MULTIPLIER), t->share);
	emit_multiply_add(as, owner, owner, NUMBER(MIXER), id);
	/* The id's lowest bit is in the word's address, so it can give way to one that keeps the owner from
	 * 0. */
	emit_logic(as, owner, LOGIC_AND, owner, NUMBER(~SPOILED), RZ);
	emit_logic(as, owner, LOGIC_OR, owner, NUMBER(1), RZ);
	emit_logic(as, id, LOGIC_AND, id, NUMBER((1U << TRACE_TABLE_BITS) - 1), RZ);
	emit_multiply_add(as, t->quad, t->quad, NUMBER(1U << TRACE_TABLE_BITS), id);
	emit_counters_address(as, t->scratch, TRACE_TALLY_SIZE);
}

/* The operand is a pair, or for ATOMIC_SWAP_IF the one that is expected. */
static void emit_change(const struct tallier *t, unsigned guard, enum atomic_operation operation,
                        struct sass_source low, struct sass_source high)
{
	emit_move(t->as, t->quad, low);
	emit_move(t->as, t->quad + 1, high);
	emit_atomic_system(t->as, guard, operation, t->old, t->address, TRACE_TALLIES_AT, t->quad);
}

/* to = (the word had another owner, combined with `with`). Uses the quad's first register. */
static void emit_is_foreign(const struct tallier *t, unsigned to, unsigned owner, unsigned with)
{
	emit_logic(t->as, t->quad, LOGIC_AND, t->old + 1, NUMBER(~SPOILED), RZ);
	emit_compare(t->as, to, t->quad, COMPARE_DIFFERS, REGISTER(owner), COMBINE_AND, with);
}

static void emit_own_count(const struct tallier *t, unsigned to)
{
	emit_lanes_with(t->as, to, t->ending);
	emit_count_ones(t->as, to, to);
}

/* Leaves `counts` set if the share is complete. */
static void emit_count(const struct tallier *t)
{
	struct assembler *as = t->as;
	unsigned owner = t->quad + OWNER;
	unsigned own = t->quad + 2;

	emit_move(as, t->quad + 2, REGISTER(RZ));
	emit_change(t, t->leader, ATOMIC_SWAP_IF, REGISTER(RZ), REGISTER(RZ));
	emit_own_count(t, own);
	emit_logic(as, t->old, LOGIC_OR, t->old, REGISTER(t->old + 1), RZ);
	emit_compare(as, t->refused, t->old, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_AND, t->leader);
	emit_is_foreign(t, t->refused, owner, t->refused);
	emit_change(t, t->refused, ATOMIC_OR, REGISTER(RZ), NUMBER(SPOILED));
	emit_is_foreign(t, t->refused, owner, t->refused);
	emit_both(as, t->counts, t->refused | NOT, t->leader);
	emit_change(t, t->counts, ATOMIC_ADD, REGISTER(own), REGISTER(RZ));
	emit_is_foreign(t, t->refused, owner, t->leader);
	emit_multiply_add(as, t->old, t->old, NUMBER(1), own);
	emit_compare(as, t->counts, t->share, COMPARE_AT_MOST, REGISTER(t->old), COMBINE_AND, t->leader);
	emit_both(as, t->counts, t->refused | NOT, t->counts);
}

/* Leaves in the record's ticket the count that the leader is to send. */
static void emit_collect(const struct tallier *t)
{
	struct assembler *as = t->as;
	unsigned threads = t->quad + RECORD_TICKET;

	emit_move(as, t->quad, REGISTER(t->share));
	emit_move(as, t->quad + 1, REGISTER(t->quad + OWNER));
	emit_move(as, t->share, REGISTER(t->quad + OWNER));
	emit_move(as, t->quad + 2, REGISTER(RZ));
	emit_move(as, t->quad + 3, REGISTER(RZ));
	emit_atomic_system(as, t->counts, ATOMIC_SWAP_IF, t->old, t->address, TRACE_TALLIES_AT, t->quad);
	emit_logic(as, t->quad, LOGIC_XOR, t->old, REGISTER(t->quad), RZ);
	emit_logic(as, t->quad, LOGIC_DIFFERS_OR, t->old + 1, REGISTER(t->share), t->quad);
	emit_compare(as, t->counts, t->quad, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_AND, t->counts);
	emit_change(t, t->counts, ATOMIC_SWAP, REGISTER(RZ), NUMBER(SPOILED));
	emit_is_foreign(t, t->counts, t->share, PT);
	emit_select(as, t->old, t->counts | NOT, t->old, NUMBER(0));
	emit_own_count(t, threads);
	emit_select(as, threads, t->refused, threads, REGISTER(t->old));
}

void emit_tally(struct assembler *as, struct claim *claim, struct label done)
{
	const struct scratch *scratch = claim->scratch;
	const uint8_t *predicates = scratch->predicates;
	const struct tallier t = {as,
	                          scratch,
	                          scratch->quad,
	                          scratch->pairs[0],
	                          scratch->pairs[1],
	                          scratch->pairs[2] + 1U,
	                          predicates[0],
	                          predicates[1],
	                          predicates[2],
	                          predicates[3]};

	emit_find_word(&t);
	emit_count(&t);
	emit_select(as, t.quad, t.counts | NOT, RZ, NUMBER(1));
	emit_compare(as, t.leader, t.quad, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_OR, t.refused);
	emit_any_lane(as, t.leader, t.leader);
	assembler_add_branch(as, t.leader | NOT, done);
	emit_collect(&t);
	emit_lanes_with(as, t.quad + RECORD_LANES, t.ending);
	emit_elect(as, scratch);
	emit_move(as, t.quad + RECORD_LANES, REGISTER(RZ));
	emit_kernel_number(as, t.share);
	emit_ring(as, scratch);
	emit_claim(as, claim);
	emit_grid_id(as, t.quad + RECORD_VALUE, t.address);
	emit_record(as, claim, 0, REGISTER(t.share));
	emit_claim_end(as, claim);
}

/* Every branch here is taken by all the active lanes or by none, and nothing sleeps or yields: the code
 * around a stub may count on its lanes being converged. */
#include "gpu/rewrite/probes/trace_writer.h"

#include "gpu/rewrite/checks/token.h"

enum {
	/* A waiting warp reads the host's limit once in this many looks at the device's copy, which any of
	 * the ring's warps refreshes. Thousands may wait, and must not flood the bus. */
	LOOKS_PER_QUESTION = 256,
	TICK = 2,          /* the timer's high half, 4.3 s, as it counts in the watch */
	PATIENT_TICKS = 1, /* one more, and the warp traps */
};

static unsigned spare_predicate(const struct claim *claim)
{
	return claim->scratch->predicates[1];
}

/* Puts the address of the warp's part of an array in the work pair. The ring's number is in the quad's first
 * register. */
static void emit_address(struct assembler *as, const struct scratch *scratch, enum hole_kind low,
                         uint32_t stride)
{
	unsigned address = scratch->pairs[0];

	emit_move(as, address, HOLE(low, 0));
	emit_move(as, address + 1, HOLE(low + 1, 0));
	emit_multiply_add_wide(as, address, scratch->quad, NUMBER(stride), address);
}

void emit_counters_address(struct assembler *as, const struct scratch *scratch, uint32_t stride)
{
	emit_address(as, scratch, HOLE_COUNTERS_LOW, stride);
}

void emit_elect(struct assembler *as, const struct scratch *scratch)
{
	unsigned lanes = scratch->quad + RECORD_LANES;
	unsigned work = scratch->pairs[0];

	emit_read_special(as, work + 1, SPECIAL_OWN_LANE);
	emit_subtract(as, work, RZ, lanes);
	emit_test_logic(as, scratch->predicates[0], LOGIC_AND_ALL, lanes, REGISTER(work), work + 1);
}

/* Leaves in `to` a number that is negative unless all the lane's slots lie below the limit. */
static void emit_room(struct assembler *as, const struct claim *claim, unsigned to, unsigned limit)
{
	emit_subtract(as, to, limit, claim_result(claim) + 1);
	emit_add(as, to, to, -(int32_t)claim->slots);
	emit_compare(as, spare_predicate(claim), to, COMPARE_AT_MOST, NUMBER(INT32_MAX), COMBINE_AND,
	             claim_pending(claim));
}

void emit_claim(struct assembler *as, struct claim *claim)
{
	unsigned result = claim_result(claim);

	claim->retry = assembler_label(as);
	claim->wait = assembler_label(as);
	emit_move(as, result, REGISTER(RZ));
	emit_move(as, result + 1, NUMBER(claim->slots));
	emit_counters_address(as, claim->scratch, TRACE_COUNTER_STRIDE);
	emit_fetch_add_system(as, claim_pending(claim), claim_work(claim), result);
	assembler_bind(as, claim->retry);
	emit_room(as, claim, result, result);
	emit_compare(as, claim_pending(claim), result, COMPARE_GREATER, NUMBER(INT32_MAX), COMBINE_AND,
	             claim_pending(claim));
	emit_move(as, result, REGISTER(claim->scratch->quad));
}

void emit_record(struct assembler *as, const struct claim *claim, unsigned slot, struct sass_source tag)
{
	unsigned quad = claim->scratch->quad;
	unsigned ring = claim_result(claim);
	unsigned first = ring + 1;
	uint32_t lap_factor = TRACE_LAP_BIT / claim->ring_size;

	if (slot)
		emit_add(as, quad, first, (int32_t)slot);
	emit_logic(as, quad, LOGIC_AND, slot ? quad : first, NUMBER(claim->ring_size - 1), RZ);
	emit_multiply_add(as, quad, ring, NUMBER(claim->ring_size), quad);
	emit_address(as, claim->scratch, HOLE_TRACE_LOW, sizeof(struct trace_record));
	emit_multiply_add(as, quad, first, NUMBER(lap_factor), RZ);
	if (slot)
		emit_add(as, quad, quad, (int32_t)(slot * lap_factor));
	emit_logic(as, quad, LOGIC_LACKS_OR, quad, NUMBER(TRACE_LAP_BIT), RZ);
	emit_logic(as, quad, LOGIC_XOR, quad, tag, RZ);
	emit_store_system_quad(as, spare_predicate(claim), claim_work(claim), sizeof(struct trace_memory),
	                       quad);
}

void emit_claim_end(struct assembler *as, const struct claim *claim)
{
	emit_any_lane(as, spare_predicate(claim), claim_pending(claim));
	assembler_add_branch(as, spare_predicate(claim), claim->wait);
}

/* The watch holds the heartbeat plus the time, as of the heartbeat's last change. It starts odd, which no
 * such sum is. */
static void emit_watch(struct assembler *as, const struct claim *claim, unsigned heartbeat, struct label trap)
{
	unsigned watch = claim->scratch->quad + RECORD_VALUE;
	unsigned passed = claim_result(claim);
	unsigned flag = spare_predicate(claim);

	emit_read_timer_high(as, passed);
	emit_multiply_add(as, heartbeat, passed, NUMBER(TICK), heartbeat);
	emit_subtract(as, passed, heartbeat, watch);
	emit_test_logic(as, flag, LOGIC_AND, passed, NUMBER(~(uint32_t)(TRACE_BEAT - TICK)), RZ);
	emit_move_if(as, flag, watch, REGISTER(heartbeat));
	emit_compare(as, flag, passed, COMPARE_GREATER, NUMBER(PATIENT_TICKS * TICK), COMBINE_AND,
	             flag | NOT);
	assembler_add_branch(as, flag, trap);
}

void emit_claim_wait(struct assembler *as, const struct claim *claim)
{
	struct label ask = assembler_label(as);
	struct label look = assembler_label(as);
	struct label go = assembler_label(as);
	struct label trap = assembler_label(as);
	unsigned work = claim_work(claim);
	unsigned result = claim_result(claim);
	unsigned flag = spare_predicate(claim);

	assembler_bind(as, claim->wait);
	emit_move(as, claim->scratch->quad, REGISTER(result));
	emit_move(as, claim->scratch->quad + RECORD_VALUE, NUMBER(1));
	assembler_bind(as, ask);
	emit_address(as, claim->scratch, HOLE_TRACE_LOW, sizeof(struct trace_control));
	emit_load_system_pair(as, work, work, 0);
	emit_watch(as, claim, work + 1, trap);
	emit_move(as, result, REGISTER(work));
	emit_counters_address(as, claim->scratch, TRACE_COUNTER_STRIDE);
	emit_store_system(as, claim_pending(claim), work, 0, result);
	emit_move(as, result, NUMBER(LOOKS_PER_QUESTION));
	assembler_bind(as, look);
	emit_counters_address(as, claim->scratch, TRACE_COUNTER_STRIDE);
	emit_load_system_pair(as, work, work, 0);
	emit_room(as, claim, work + 1, work);
	emit_any_lane(as, flag, flag);
	assembler_add_branch(as, flag, go);
	emit_add(as, result, result, -1);
	emit_compare(as, flag, result, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_AND, PT);
	assembler_add_branch(as, flag, look);
	assembler_add_branch(as, PT, ask);
	assembler_bind(as, go);
	emit_move(as, result, REGISTER(work));
	assembler_add_branch(as, PT, claim->retry);
	assembler_bind(as, trap);
	emit_trap(as);
}

#include "gpu/rewrite/probes/entry.h"

#include "gpu/analysis/describe.h"
#include "gpu/rewrite/checks/token.h"
#include "gpu/rewrite/probes/grid.h"
#include "gpu/rewrite/probes/state.h"
#include "gpu/rewrite/probes/tracing.h"

enum { WORD = 4, HALF_WORD = 1 << 16, ENTRY_WORK = 10 };

static const struct scratch entry_scratch = {.quad = 4, .pairs = {2, 8}, .predicates = {0, 1}};

static void emit_sizes(struct assembler *as, unsigned sizes)
{
	unsigned quad = entry_scratch.quad;

	emit_read_constant(as, quad + RECORD_TICKET, BANK_LAUNCH, sizes);
	emit_read_constant(as, quad + RECORD_LANES, BANK_LAUNCH, sizes + WORD);
	emit_read_constant(as, ENTRY_WORK, BANK_LAUNCH, sizes + 2 * WORD);
	emit_multiply_add(as, quad + RECORD_LANES, ENTRY_WORK, NUMBER(HALF_WORD), quad + RECORD_LANES);
}

static uint32_t bytes_in_word(const struct hint_layout *layout, uint32_t word)
{
	uint32_t mask = 0;

	for (uint32_t byte = 0; byte < WORD; byte++)
		for (uint32_t i = 0; i < layout->count; i++)
			if (word * WORD + byte - layout->parameters[i].offset < layout->parameters[i].size)
				mask |= UINT32_C(0xff) << 8 * byte;
	return mask;
}

static void emit_hint(struct assembler *as, const struct hint_layout *layout, uint32_t parameters)
{
	unsigned value = entry_scratch.quad + RECORD_VALUE;

	emit_move(as, value, REGISTER(RZ));
	for (uint32_t word = 0; word < hint_words(layout); word++) {
		emit_read_constant(as, ENTRY_WORK, BANK_LAUNCH, parameters + WORD * word);
		if (bytes_in_word(layout, word) != UINT32_MAX)
			emit_logic(as, ENTRY_WORK, LOGIC_AND, ENTRY_WORK, NUMBER(bytes_in_word(layout, word)),
			           RZ);
		emit_multiply_add(as, value, value, NUMBER(HINT_MULTIPLIER), ENTRY_WORK);
	}
}

static void emit_grid_records(struct assembler *as, const struct rewrite_plan *plan, uint32_t ordinal,
                              struct claim *claim)
{
	const struct kernel_description *kernel = &plan->kernels->kernels.items[ordinal];
	uint32_t section = plan->program->functions.items[kernel->function].section;

	*claim = (struct claim){&entry_scratch, plan->ring_size, .slots = 2};
	emit_move(as, entry_scratch.quad, REGISTER(RZ));
	emit_lanes_with(as, entry_scratch.quad + RECORD_LANES, PT);
	emit_elect(as, &entry_scratch);
	emit_claim(as, claim);
	emit_sizes(as, as->generation->grid_size);
	emit_grid_id(as, entry_scratch.quad + RECORD_VALUE, ENTRY_WORK);
	emit_record(as, claim, 0, HOLE(HOLE_KERNEL, trace_tag(TRACE_GRID, ordinal)));
	emit_sizes(as, as->generation->block_size);
	emit_hint(as, &kernel->hint, parameters_offset(plan->program->cubin, section));
	emit_record(as, claim, 1, HOLE(HOLE_KERNEL, trace_tag(TRACE_BLOCK, ordinal)));
	emit_claim_end(as, claim);
}

/* The grid's first warp records the grid, and then all go on at `done`. A whole warp takes the branch, or
 * none of it. */
static void emit_announcement(struct assembler *as, const struct rewrite_plan *plan, uint32_t kernel,
                              struct claim *claim, struct label done)
{
	unsigned flag = entry_scratch.predicates[1];
	unsigned first = entry_scratch.quad;

	for (unsigned i = 0; i < 3; i++) {
		emit_read_special(as, first + i, (enum special_register)(SPECIAL_THREAD_X + i));
		emit_read_special(as, first + 3 + i, (enum special_register)(SPECIAL_BLOCK_X + i));
	}
	emit_logic(as, first, LOGIC_OR, first, REGISTER(first + 1), first + 2);
	emit_logic(as, first + 3, LOGIC_OR, first + 3, REGISTER(first + 4), first + 5);
	emit_test_logic(as, flag, LOGIC_OR, first, REGISTER(first + 3), RZ);
	emit_any_lane(as, flag, flag | NOT);
	assembler_add_branch(as, flag | NOT, done);
	emit_grid_records(as, plan, plan->tracings[kernel].ordinal, claim);
	assembler_bind(as, done);
}

/* The state's registers may be among the entry's, so they are set last. */
void emit_entry_probe(struct assembler *as, const struct rewrite_plan *plan, uint32_t kernel,
                      struct claim *claim)
{
	const struct lane_state *state = &clan_of(plan, kernel)->state;
	unsigned bottom = ENTRY_WORK;
	unsigned number = entry_scratch.pairs[0];

	emit_announcement(as, plan, kernel, claim, assembler_label(as));
	emit_read_special(as, bottom, SPECIAL_STACK_BOTTOM);
	emit_move(as, number, HOLE(HOLE_KERNEL, trace_tag(TRACE_ENTER, plan->tracings[kernel].ordinal)));
	emit_store_slot(as, bottom, SLOT_KERNEL, number);
	if (state->history == RZ) {
		emit_move(as, number + 1, NUMBER(TRACE_EMPTY_HISTORY));
		emit_store_slot(as, bottom, SLOT_HISTORY, number + 1);
	}
	if (state->call_bits && state->calls == RZ)
		emit_store_slot(as, bottom, SLOT_CALLS, RZ);
	if (state->has_older_calls)
		emit_store_slot(as, bottom, SLOT_DEPTH, RZ);
	if (state->history != RZ)
		emit_move(as, state->history, NUMBER(TRACE_EMPTY_HISTORY));
	if (state->calls != RZ)
		emit_move(as, state->calls, REGISTER(RZ));
}

void emit_child_probe(struct assembler *as, const struct rewrite_plan *plan, uint32_t kernel,
                      struct claim *claim)
{
	struct label done = assembler_label(as);
	unsigned flag = entry_scratch.predicates[1];
	unsigned work = entry_scratch.pairs[0];

	emit_read_constant(as, work, BANK_LAUNCH, as->generation->grid_id + WORD);
	emit_compare(as, flag, work, COMPARE_AT_MOST, NUMBER(INT32_MAX), COMBINE_AND, PT);
	assembler_add_branch(as, flag, done);
	emit_announcement(as, plan, kernel, claim, done);
}

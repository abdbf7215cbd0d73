/* Stubs never branch on a lane's own data unless it has failed, so they leave convergence as it was. */
#include "rewrite/stubs.h"

#include "rewrite/ring_writer.h"
#include "rewrite/token.h"

/* Odd constants that spread a thread's coordinates over a word. */
static const uint32_t thread_mixers[] = {0x9e3779b1, 0x85ebca6b, 0xc2b2ae35, 0x27d4eb2f};

struct slot {
	unsigned base;
	int32_t offset;
};

/* Starts the slow reads, so that other work can overlap them. */
static void emit_slot_inputs(struct assembler *as, const struct guard *guard, unsigned base, unsigned work)
{
	emit_read_special(as, base, SPECIAL_STACK_BOTTOM);
	if (guard->per_activation)
		emit_read_launch_constant(as, work, as->generation->stack_top);
}

static struct slot emit_slot_address(struct assembler *as, const struct plan *plan, const struct guard *guard,
                                     unsigned base, unsigned work)
{
	if (!guard->per_activation)
		return (struct slot){base, (int32_t)(guard->slot * SLOT_SIZE)};
	emit_subtract(as, work, work, STACK_POINTER);
	emit_shift_right(as, work, work, plan->slots.shift);
	emit_multiply_add(as, base, work, NUMBER(plan->slots.lanes * SLOT_SIZE), base);
	return (struct slot){base, (int32_t)((plan->slots.fixed + guard->slot) * SLOT_SIZE)};
}

/* Leaves the stack pointer and the thread's coordinates, mixed, in the second of `b`. */
static void emit_thread_context(struct assembler *as, unsigned a, unsigned b)
{
	const unsigned parts[] = {b + 1, a, a + 1, b};

	emit_read_special(as, parts[0], SPECIAL_THREAD);
	for (unsigned i = 1; i < COUNT_OF(parts); i++)
		emit_read_special(as, parts[i], (enum special_register)(SPECIAL_BLOCK_X + i - 1));
	for (unsigned i = 0; i < COUNT_OF(parts); i++)
		emit_multiply_add(as, b + 1, parts[i], NUMBER(thread_mixers[i]), i ? b + 1 : STACK_POINTER);
}

/* Leaves the token in `a`, and its context in the second of `b`. */
static struct slot emit_thread_token(struct assembler *as, const struct plan *plan, const struct guard *guard,
                                     const struct scratch *scratch, struct source low, unsigned high)
{
	unsigned a = scratch->pairs[0];
	unsigned b = scratch->pairs[1];

	emit_thread_context(as, a, b);
	emit_token(as, a, a, b + 1, low, high);
	emit_slot_inputs(as, guard, b, a + 1);
	return emit_slot_address(as, plan, guard, b, a + 1);
}

void emit_capture(struct assembler *as, const struct plan *plan, const struct guard *guard,
                  const struct site *call, const struct scratch *scratch)
{
	struct source low = REGISTER(guard->link);
	unsigned high = guard->ret.absolute ? guard->link + 1U : RZ;
	unsigned a = scratch->pairs[0];
	unsigned b = scratch->pairs[1];
	struct slot slot;

	if (call && !guard->ret.absolute)
		low = NUMBER(((int64_t)call->index + 1) * INSTRUCTION_SIZE - guard->ret.base);
	emit_borrow(as, scratch);
	switch (guard->scheme) {
	case SCHEME_SHADOW:
		emit_move(as, guard->registers[0], low);
		if (guard->ret.absolute)
			emit_move(as, guard->registers[1], REGISTER(high));
		break;
	case SCHEME_CHAIN:
		emit_slot_inputs(as, guard, b, b + 1);
		emit_token(as, a, a, guard->registers[0], low, high);
		slot = emit_slot_address(as, plan, guard, b, b + 1);
		emit_store_local(as, slot.base, slot.offset, guard->registers[0]);
		emit_move(as, guard->registers[0], REGISTER(a));
		break;
	default:
		slot = emit_thread_token(as, plan, guard, scratch, low, high);
		emit_store_local(as, slot.base, slot.offset, a);
	}
	emit_give_back(as, scratch);
}

static void emit_shadow_check(struct assembler *as, const struct guard *guard, struct check *check)
{
	unsigned target = check->target;

	check->expected[0] = guard->registers[0];
	if (!guard->ret.absolute) {
		emit_test_logic(as, check->failed, LOGIC_DIFFERS_OR, target, REGISTER(guard->registers[0]),
		                target + 1);
		return;
	}
	check->expected[1] = guard->registers[1];
	emit_compare(as, check->failed, target, COMPARE_DIFFERS, REGISTER(guard->registers[0]), COMBINE_AND,
	             PT);
	emit_compare(as, check->failed, target + 1, COMPARE_DIFFERS, REGISTER(guard->registers[1]),
	             COMBINE_OR, check->failed);
}

/* Fails unless the stored token is that of the address to which the lane is about to return. */
static void emit_token_check(struct assembler *as, const struct plan *plan, const struct guard *guard,
                             const struct scratch *scratch, struct check *check)
{
	unsigned a = scratch->pairs[0];
	unsigned b = scratch->pairs[1];
	unsigned head = guard->registers[0];
	unsigned high = guard->ret.absolute ? check->target + 1 : RZ;
	unsigned must_be_zero = guard->ret.absolute ? RZ : check->target + 1;
	struct slot slot;

	check->expected[0] = a + 1;
	check->context = b + 1;
	if (guard->scheme == SCHEME_TOKEN) {
		slot = emit_thread_token(as, plan, guard, scratch, REGISTER(check->target), high);
		emit_load_local(as, a + 1, slot.base, slot.offset);
		emit_store_local(as, slot.base, slot.offset, RZ);
		emit_test_logic(as, check->failed, LOGIC_DIFFERS_OR, a, REGISTER(a + 1), must_be_zero);
		return;
	}
	emit_slot_inputs(as, guard, b, b + 1);
	slot = emit_slot_address(as, plan, guard, b, b + 1);
	emit_load_local(as, b + 1, slot.base, slot.offset);
	emit_token(as, a, a, b + 1, REGISTER(check->target), high);
	emit_test_logic(as, check->failed, LOGIC_DIFFERS_OR, a, REGISTER(head), must_be_zero);
	emit_move(as, a + 1, REGISTER(head));
	emit_move(as, head, REGISTER(b + 1));
}

/* Fails unless the target is in the site's set. */
static void emit_set_check(struct assembler *as, const struct program *program, const struct site *site,
                           const struct scratch *scratch, const struct check *check)
{
	struct label matched = assembler_label(as);
	unsigned spare = scratch->predicates[1];

	for (uint32_t i = 0; i < site->targets.count; i++) {
		uint32_t target = program->targets.items[site->targets.first + i];
		unsigned so_far = i ? check->failed : PT;

		if (i && i % VOTE_INTERVAL == 0) {
			emit_any_lane(as, spare, check->failed);
			assembler_add_branch(as, spare | NOT, matched);
		}
		if (site->transfer.absolute) {
			uint32_t symbol = program->functions.items[target].symbol;

			emit_compare(as, spare, check->target, COMPARE_DIFFERS, HOLE(HOLE_SYMBOL_LOW, symbol),
			             COMBINE_AND, PT);
			emit_compare_high(as, check->failed, check->target + 1,
			                  HOLE(HOLE_SYMBOL_HIGH, symbol), spare, so_far);
			continue;
		}
		uint32_t place =
			site->kind == SITE_INDIRECT_CALL ? program->functions.items[target].begin : target;
		emit_compare(as, check->failed, check->target, COMPARE_DIFFERS,
		             NUMBER(place * INSTRUCTION_SIZE), COMBINE_AND, so_far);
	}
	if (site->targets.count > VOTE_INTERVAL)
		assembler_bind(as, matched);
	if (!site->transfer.absolute)
		emit_compare(as, check->failed, check->target + 1, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_OR,
		             check->failed);
}

uint32_t emit_displaced(struct assembler *as, const struct program *program, const struct site *site,
                        unsigned guard)
{
	struct instruction word =
		program_word(program, &program->functions.items[site->function], site->index);

	set_field(&word, FIELD_GUARD, guard);
	set_field(&word, FIELD_PREDICATE_IN, PT);
	return assembler_add_moved(as, word, site->index);
}

static unsigned emit_target_pair(struct assembler *as, const struct site *site, const struct scratch *scratch)
{
	if (site->transfer.reg < UR0)
		return site->transfer.reg;
	unsigned pair = scratch->pairs[scratch->pair_count - 1];
	emit_move(as, pair, REGISTER(site->transfer.reg));
	emit_move(as, pair + 1, REGISTER(site->transfer.reg + 1));
	return pair;
}

uint32_t emit_check(struct assembler *as, const struct plan *plan, uint32_t site, struct check *check)
{
	const struct site *checked = &plan->program->sites.items[site];
	const struct guard *guard = &plan->guards[checked->function];
	const struct scratch *scratch = &plan->stubs[site].scratch;

	*check = (struct check){
		.site = site, .failed = scratch->predicates[0], .expected = {RZ, RZ}, .context = RZ};
	check->report = assembler_label(as);
	check->resume = assembler_label(as);
	emit_borrow(as, scratch);
	if (plan->profile == PROFILE_FULL)
		emit_count_check(as, scratch);
	check->target = emit_target_pair(as, checked, scratch);
	if (checked->kind != SITE_RETURN)
		emit_set_check(as, plan->program, checked, scratch, check);
	else if (guard->scheme == SCHEME_SHADOW)
		emit_shadow_check(as, guard, check);
	else
		emit_token_check(as, plan, guard, scratch, check);

	if (scratch_needs_restoring(scratch)) {
		assembler_add_branch(as, check->failed, check->report);
		assembler_bind(as, check->resume);
		emit_give_back(as, scratch);
		return emit_displaced(as, plan->program, checked, PT);
	}
	/* With nothing to restore, the lanes that passed leave at once and save a branch. */
	assembler_bind(as, check->resume);
	uint32_t moved = emit_displaced(as, plan->program, checked, check->failed | NOT);
	assembler_add_branch(as, PT, check->report);
	return moved;
}

/* A return is checked by two stubs. A capture runs at the call, or at the function's entry if it can be
 * called through a pointer, and notes the return address as the function's scheme says. The check runs in
 * place of the return, and compares. A forward edge has only a check, which set_check.c emits.
 *
 * Every check leaves a predicate set in the lanes that failed, and those branch to the code of ring_writer.c.
 * No other branch depends on a lane's data, so stubs leave the warp's convergence as it was. */
#include "gpu/rewrite/checks/stubs.h"

#include "gpu/rewrite/checks/ring_writer.h"
#include "gpu/rewrite/checks/set_check.h"
#include "gpu/rewrite/checks/token.h"

/* Odd constants that spread a thread's coordinates over a word. */
static const uint32_t thread_mixers[] = {0x9e3779b1, 0x85ebca6b, 0xc2b2ae35, 0x27d4eb2f};

/* The slot lies at this offset from the address that emit_slot_address() gives. */
static int32_t slot_offset(const struct rewrite_plan *plan, const struct guard *guard)
{
	return (int32_t)(((guard->per_activation ? plan->slots.fixed : 0) + guard->slot) * SLOT_SIZE);
}

static int32_t row_size(const struct rewrite_plan *plan)
{
	return (int32_t)(plan->slots.lanes * SLOT_SIZE);
}

static void emit_slot_address(struct assembler *as, const struct rewrite_plan *plan,
                              const struct guard *guard, unsigned to, unsigned work)
{
	emit_read_special(as, to, SPECIAL_STACK_BOTTOM);
	if (!guard->per_activation)
		return;
	emit_read_constant(as, work, BANK_LAUNCH, as->generation->stack_top);
	emit_subtract(as, work, work, STACK_POINTER);
	emit_shift_right(as, work, work, plan->slots.shift);
	emit_multiply_add(as, to, work, NUMBER(row_size(plan)), to);
}

/* Leaves the function's tag, the stack pointer and the thread's coordinates, mixed, in the second of `b`. */
static void emit_thread_context(struct assembler *as, uint32_t function, unsigned a, unsigned b)
{
	const unsigned parts[] = {b + 1, a, a + 1, b};

	emit_read_special(as, parts[0], SPECIAL_THREAD);
	for (unsigned i = 1; i < COUNT_OF(parts); i++)
		emit_read_special(as, parts[i], (enum special_register)(SPECIAL_BLOCK_X + i - 1));
	for (unsigned i = 0; i < COUNT_OF(parts); i++)
		emit_multiply_add(as, b + 1, parts[i], NUMBER(thread_mixers[i]), i ? b + 1 : STACK_POINTER);
	emit_logic(as, b + 1, LOGIC_XOR, b + 1, HOLE(HOLE_FUNCTION_TAG, function), RZ);
}

/* Leaves the token in the first pair, and the slot's address and the token's context in the second. */
static void emit_thread_token(struct assembler *as, const struct rewrite_plan *plan,
                              const struct guard *guard, const struct scratch *scratch,
                              struct sass_source low, unsigned high)
{
	unsigned a = scratch->pairs[0];
	unsigned b = scratch->pairs[1];

	emit_thread_context(as, (uint32_t)(guard - plan->guards), a, b);
	emit_token(as, a, a, b + 1, low, high);
	emit_slot_address(as, plan, guard, b, a + 1);
}

/* Saves the chain's head in the slot, and makes the token over it the new head. */
static void emit_chain_push(struct assembler *as, const struct rewrite_plan *plan, const struct guard *guard,
                            bool from_inside, const struct scratch *scratch, struct sass_source low,
                            unsigned high)
{
	unsigned head = guard->registers[0];
	unsigned base = guard->cursor != RZ ? guard->cursor : scratch->pairs[1];
	bool advances = guard->cursor != RZ && from_inside;

	if (!advances)
		emit_slot_address(as, plan, guard, base, scratch->pairs[1] + 1U);
	emit_store_local(as, base, slot_offset(plan, guard) + (advances ? row_size(plan) : 0), head);
	emit_token(as, head, scratch->pairs[0], head, low, high);
	if (advances)
		emit_add(as, base, base, row_size(plan));
}

static void emit_shadow_capture(struct assembler *as, const struct guard *guard, bool from_inside,
                                struct sass_source low, unsigned high)
{
	const uint8_t *shadow = guard->counts_depth && !from_inside ? guard->outermost : guard->registers;

	emit_move(as, shadow[0], low);
	if (guard->ret.absolute)
		emit_move(as, shadow[1], REGISTER(high));
	if (guard->counts_depth)
		emit_add(as, guard->depth, from_inside ? guard->depth : RZ, from_inside);
}

void emit_capture(struct assembler *as, const struct rewrite_plan *plan, uint32_t function,
                  const struct site *call)
{
	const struct program *program = plan->program;
	const struct guard *guard = &plan->guards[function];
	const struct scratch *scratch =
		call ? &plan->stubs[call - program->sites.items].scratch : &guard->entry_scratch;
	bool from_inside = call && program->functions.items[call->function].group ==
	                                   program->functions.items[function].group;
	struct sass_source low = REGISTER(guard->link);
	unsigned high = guard->ret.absolute ? guard->link + 1U : RZ;

	if (call && !guard->ret.absolute)
		low = NUMBER(((int64_t)call->index + 1) * INSTRUCTION_SIZE - guard->ret.base);
	emit_borrow(as, scratch);
	if (guard->scheme == SCHEME_SHADOW) {
		emit_shadow_capture(as, guard, from_inside, low, high);
	} else if (guard->scheme == SCHEME_CHAIN) {
		emit_chain_push(as, plan, guard, from_inside, scratch, low, high);
	} else {
		emit_thread_token(as, plan, guard, scratch, low, high);
		emit_store_local(as, scratch->pairs[1], slot_offset(plan, guard), scratch->pairs[0]);
	}
	emit_give_back(as, scratch);
}

/* Gives the shadow the outermost address in the lanes that are about to leave their last activation. */
static void emit_ascent(struct assembler *as, const struct guard *guard, unsigned is_inner)
{
	emit_compare(as, is_inner, guard->depth, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_AND, PT);
	emit_add(as, guard->depth, guard->depth, -1);
	emit_move_if(as, is_inner | NOT, guard->registers[0], REGISTER(guard->outermost[0]));
	if (guard->ret.absolute)
		emit_move_if(as, is_inner | NOT, guard->registers[1], REGISTER(guard->outermost[1]));
}

static void emit_shadow_check(struct assembler *as, const struct guard *guard, struct check *check)
{
	unsigned target = check->target;

	if (guard->counts_depth)
		emit_ascent(as, guard, check->failed);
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
static void emit_token_check(struct assembler *as, const struct rewrite_plan *plan, const struct guard *guard,
                             const struct scratch *scratch, struct check *check)
{
	unsigned a = scratch->pairs[0];
	unsigned b = scratch->pairs[1];
	unsigned high = guard->ret.absolute ? check->target + 1 : RZ;
	unsigned must_be_zero = guard->ret.absolute ? RZ : check->target + 1;
	unsigned base = guard->cursor != RZ ? guard->cursor : b;

	check->context = b + 1;
	if (guard->scheme == SCHEME_TOKEN) {
		check->expected[0] = a + 1;
		emit_thread_token(as, plan, guard, scratch, REGISTER(check->target), high);
		emit_load_local(as, a + 1, b, slot_offset(plan, guard));
		emit_store_local(as, b, slot_offset(plan, guard), RZ);
	} else {
		check->expected[0] = guard->registers[0];
		if (guard->cursor == RZ)
			emit_slot_address(as, plan, guard, b, b + 1);
		emit_load_local(as, b + 1, base, slot_offset(plan, guard));
		emit_token(as, a, a, b + 1, REGISTER(check->target), high);
		if (guard->cursor != RZ)
			emit_add(as, base, base, -row_size(plan));
	}
	emit_test_logic(as, check->failed, LOGIC_DIFFERS_OR, a, REGISTER(check->expected[0]), must_be_zero);
}

uint32_t emit_displaced(struct assembler *as, const struct program *program, const struct site *site,
                        unsigned guard)
{
	struct instruction word =
		unconditional(program_word(program, &program->functions.items[site->function], site->index));

	set_field(&word, FIELD_GUARD, guard);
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

uint32_t emit_check(struct assembler *as, const struct rewrite_plan *plan, uint32_t site, struct check *check)
{
	const struct site copy = site_as_checked(&plan->program->sites.items[site]);
	const struct site *checked = &copy;
	const struct guard *guard = &plan->guards[checked->function];
	const struct scratch *scratch = &plan->stubs[site].scratch;

	*check = (struct check){
		.site = site, .failed = scratch->predicates[0], .expected = {RZ, RZ}, .context = RZ};
	check->report = assembler_label(as);
	check->resume = assembler_label(as);
	emit_borrow(as, scratch);
	if (plan_counts_checks(plan))
		emit_count_check(as, scratch);
	check->target = emit_target_pair(as, checked, scratch);
	if (checked->kind != SITE_RETURN)
		emit_set_check(as, plan->program, checked, scratch, check->target);
	else if (guard->scheme == SCHEME_SHADOW)
		emit_shadow_check(as, guard, check);
	else
		emit_token_check(as, plan, guard, scratch, check);

	/* With nothing to restore, the lanes that passed leave at once and save a branch. */
	unsigned leaving = scratch_needs_restoring(scratch) ? PT : check->failed | NOT;
	if (leaving == PT)
		assembler_add_branch(as, check->failed, check->report);
	assembler_bind(as, check->resume);
	if (checked->kind == SITE_RETURN && guard->scheme == SCHEME_CHAIN)
		emit_move_if(as, leaving, guard->registers[0], REGISTER(check->context));
	emit_give_back(as, scratch);
	uint32_t moved = emit_displaced(as, plan->program, checked, leaving);
	if (leaving != PT)
		assembler_add_branch(as, PT, check->report);
	return moved;
}

#include "gpu/rewrite/halving.h"

static void emit_branch_unless_any(const struct halving *halving, unsigned predicate, struct label label)
{
	emit_any_lane(halving->as, halving->spare, predicate);
	assembler_add_branch(halving->as, halving->spare | NOT, label);
}

/* NOLINTNEXTLINE(misc-no-recursion): each call halves the list */
static void emit_tree(const struct halving *halving, struct run items, struct label end)
{
	uint32_t lower = (items.count + 1) / 2;

	if (items.count <= halving->leaf_size) {
		halving->emit_leaf(halving->context, items);
		emit_branch_unless_any(halving, halving->failed, end);
		return;
	}
	struct label upper = assembler_label(halving->as);

	halving->emit_is_lower(halving->context, items.first + lower - 1);
	emit_branch_unless_any(halving, halving->spare, upper);
	emit_tree(halving, (struct run){items.first, lower}, end);
	assembler_bind(halving->as, upper);
	emit_tree(halving, (struct run){items.first + lower, items.count - lower}, end);
}

void emit_halving(const struct halving *halving, struct run items)
{
	struct assembler *as = halving->as;
	struct label again = assembler_label(as);
	struct label end = assembler_label(as);
	unsigned key = halving->doubted_key;

	if (key != RZ)
		assembler_bind(as, again);
	emit_tree(halving, items, end);
	if (key != RZ) {
		emit_compare(as, halving->spare, key, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_AND,
		             halving->failed);
		emit_move(as, key, REGISTER(RZ));
		emit_any_lane(as, halving->spare, halving->spare);
		assembler_add_branch(as, halving->spare, again);
	}
	assembler_bind(as, end);
}

/* A small set's targets are compared one by one, with no branch. Where they lie close together, which is
 * where a check's cost shows most, one bit test does instead.
 *
 * A large set is such a list in the order of its places, and is searched by halves. */
#include "gpu/rewrite/checks/set_check.h"

#include <stdlib.h>
#include <sys/param.h>

#include "gpu/rewrite/checks/token.h"
#include "gpu/rewrite/halving.h"

enum {
	MOST_LISTED = 16,
	LEAF_TARGETS = 8,
	BITMAP_BITS = 32,
	LEAST_BITMAP_TARGETS = 4,
	INSTRUCTION_SHIFT = 4
};

struct bitmap {
	uint32_t first;
	uint32_t bits; /* 0 if the set does not suit one */
};

static uint32_t place_of(const struct program *program, const struct site *site, uint32_t target)
{
	return site->kind == SITE_INDIRECT_CALL ? program->functions.items[target].begin : target;
}

static struct bitmap bitmap_of(const struct program *program, const struct site *site)
{
	struct bitmap bitmap = {UINT32_MAX, 0};

	if (site->transfer.absolute || site->targets.count < LEAST_BITMAP_TARGETS ||
	    site->targets.count > BITMAP_BITS)
		return bitmap;
	FOR_RUN (t, site->targets)
		bitmap.first = MIN(bitmap.first, place_of(program, site, program->targets.items[t]));
	FOR_RUN (t, site->targets) {
		uint32_t bit = place_of(program, site, program->targets.items[t]) - bitmap.first;

		if (bit >= BITMAP_BITS)
			return (struct bitmap){0, 0};
		bitmap.bits |= 1U << bit;
	}
	return bitmap;
}

/* The driver's functions are few, and lie in no order that we know. */
static bool is_tree(const struct site *site)
{
	return site->targets.count > MOST_LISTED && !site_calls_through_slots(site);
}

struct set_needs set_check_needs(const struct program *program, const struct site *site)
{
	if (bitmap_of(program, site).bits)
		return (struct set_needs){1, 1};
	return (struct set_needs){site_calls_through_slots(site) ||
	                                  (site->transfer.absolute && is_tree(site)),
	                          site->transfer.absolute || is_tree(site) ? 2 : 1};
}

/* The rotation turns an offset inside an instruction into a very large bit number. */
static void emit_bitmap_check(struct assembler *as, struct bitmap bitmap, const struct scratch *scratch,
                              unsigned target)
{
	unsigned work = scratch->pairs[0];

	emit_add(as, work, target, -(int32_t)(bitmap.first * INSTRUCTION_SIZE));
	emit_rotate_right(as, work, work, INSTRUCTION_SHIFT);
	emit_shift_number_right(as, work, bitmap.bits, work);
	emit_test_logic(as, scratch->predicates[0], LOGIC_LACKS_OR, work, NUMBER(1), target + 1);
}

void emit_callee_address(struct assembler *as, const struct program *program, const struct site *site,
                         uint32_t callee, unsigned work, struct sass_source halves[2])
{
	const struct function *function = &program->functions.items[callee];

	halves[0] = HOLE(HOLE_SYMBOL_LOW, function->symbol);
	halves[1] = HOLE(HOLE_SYMBOL_HIGH, function->symbol);
	for (unsigned half = 0; site_calls_through_slots(site) && half < 2; half++) {
		halves[half] = REGISTER(work + half);
		emit_read_constant(as, work + half, BANK_ADDRESSES, function->slot + 4 * half);
	}
}

struct search {
	struct assembler *as;
	const struct program *program;
	const struct site *site;
	const uint32_t *targets; /* in the order of their places */
	unsigned target;
	unsigned work;
	unsigned key; /* what guides the search */
	unsigned failed;
	unsigned spare;
};

/* The low half of a target, as its lane has it. */
static struct sass_source low_half(const struct search *search, uint32_t target)
{
	if (search->site->transfer.absolute)
		return HOLE(HOLE_SYMBOL_LOW, search->program->functions.items[target].symbol);
	return NUMBER(place_of(search->program, search->site, target) * INSTRUCTION_SIZE);
}

/* Leaves `failed` set where `so_far` is, and the lane's target is none of these. */
static void emit_list(const struct search *search, struct run list, unsigned so_far)
{
	struct assembler *as = search->as;

	FOR_RUN (i, list) {
		struct sass_source halves[2];

		if (search->site->transfer.absolute) {
			emit_callee_address(as, search->program, search->site, search->targets[i],
			                    search->work, halves);
			emit_compare(as, search->spare, search->target, COMPARE_DIFFERS, halves[0],
			             COMBINE_AND, PT);
			emit_compare_high(as, search->failed, search->target + 1, halves[1], search->spare,
			                  so_far);
		} else {
			emit_compare(as, search->failed, search->target, COMPARE_DIFFERS,
			             low_half(search, search->targets[i]), COMBINE_AND, so_far);
		}
		so_far = search->failed;
	}
}

static void emit_is_lower(const void *context, uint32_t item)
{
	const struct search *search = context;

	emit_compare(search->as, search->spare, search->key, COMPARE_AT_MOST,
	             low_half(search, search->targets[item]), COMBINE_AND, search->failed);
}

static void emit_leaf(const void *context, struct run list)
{
	const struct search *search = context;

	emit_list(search, list, search->failed);
}

static void emit_tree(struct search *search, struct run list)
{
	bool is_address = search->site->transfer.absolute;

	if (is_address) {
		search->key = search->work;
		emit_move(search->as, search->key, REGISTER(search->target));
	}
	emit_halving(&(struct halving){search->as, LEAF_TARGETS, search->failed, search->spare,
	                               is_address ? search->key : RZ, emit_is_lower, emit_leaf, search},
	             list);
}

/* Functions are numbered in the order of their places, so a sorted list is in that order. */
static void emit_search(struct assembler *as, const struct program *program, const struct site *site,
                        const struct scratch *scratch, unsigned target)
{
	const struct run all = {0, site->targets.count};
	uint32_t *sorted = array_new(all.count, sizeof(*sorted));
	struct search search = {as,
	                        program,
	                        site,
	                        sorted,
	                        target,
	                        scratch->pairs[0],
	                        target,
	                        scratch->predicates[0],
	                        scratch->predicates[1]};

	as->failed |= !sorted;
	if (!sorted)
		return;
	FOR_RUN (i, all)
		sorted[i] = program->targets.items[site->targets.first + i];
	array_sort(sorted, all.count, sizeof(*sorted), compare_u32);
	if (!all.count || is_tree(site))
		emit_compare(as, search.failed, RZ, COMPARE_DIFFERS, NUMBER(1), COMBINE_AND, PT);
	if (is_tree(site))
		emit_tree(&search, all);
	else
		emit_list(&search, all, PT);
	if (!site->transfer.absolute)
		emit_compare(as, search.failed, target + 1, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_OR,
		             search.failed);
	free(sorted);
}

void emit_set_check(struct assembler *as, const struct program *program, const struct site *site,
                    const struct scratch *scratch, unsigned target)
{
	struct bitmap bitmap = bitmap_of(program, site);

	if (bitmap.bits)
		emit_bitmap_check(as, bitmap, scratch, target);
	else
		emit_search(as, program, site, scratch, target);
}

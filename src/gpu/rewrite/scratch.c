#include "gpu/rewrite/scratch.h"

#include "gpu/sass/emit.h"

enum { COST_FRESH = 1, COST_SPILL = 4, COST_IMPOSSIBLE = 64 };

static unsigned cost_of(const struct scratch *scratch, const struct scratch_request *request, unsigned reg)
{
	if (reg == STACK_POINTER || reg >= request->limit || registers_has(&request->forbidden, reg) ||
	    registers_has(&scratch->used, reg))
		return COST_IMPOSSIBLE;
	if (registers_has(&request->live, reg))
		return request->may_spill ? COST_SPILL : COST_IMPOSSIBLE;
	return registers_has(&request->preferred, reg) ? 0 : COST_FRESH;
}

/* Takes the cheapest `count` registers that start at a multiple of `count`. */
static bool take(struct scratch *scratch, const struct scratch_request *request, unsigned count,
                 uint8_t *first)
{
	unsigned best = COST_IMPOSSIBLE;

	for (unsigned reg = 0; best && reg < request->limit; reg += count) {
		unsigned cost = 0;

		for (unsigned i = 0; i < count; i++)
			cost += cost_of(scratch, request, reg + i);
		if (cost < best) {
			best = cost;
			*first = (uint8_t)reg;
		}
	}
	if (best == COST_IMPOSSIBLE)
		return false;
	registers_add(&scratch->used, *first, count);
	for (unsigned reg = *first; reg < *first + count; reg++) {
		if (registers_has(&request->live, reg)) {
			registers_add(&scratch->spilled, reg, 1);
			scratch->spill_count++;
		}
	}
	return true;
}

/* Takes a dead predicate, or else one to save. It looks from the top, as compilers allocate from the bottom.
 */
static unsigned take_predicate(struct scratch *scratch, const struct scratch_request *request)
{
	unsigned chosen = PT;

	for (unsigned p = PREDICATE_COUNT; p-- > 0;) {
		if (registers_has_predicate(&scratch->used, p) || request->kept_predicates >> p & 1)
			continue;
		if (!registers_has_predicate(&request->live, p)) {
			registers_add_predicate(&scratch->used, p);
			return p;
		}
		if (chosen == PT)
			chosen = p;
	}
	registers_add_predicate(&scratch->used, chosen);
	scratch->saved_predicates |= (uint8_t)(1U << chosen);
	return chosen;
}

bool scratch_choose(struct scratch *scratch, const struct scratch_request *request)
{
	*scratch = (struct scratch){.pair_count = (uint8_t)request->pairs,
	                            .first_spill = (uint8_t)request->first_spill};
	for (unsigned i = 0; i < request->predicates; i++)
		scratch->predicates[i] = (uint8_t)take_predicate(scratch, request);
	if (request->quad && !take(scratch, request, 4, &scratch->quad))
		return false;
	for (unsigned i = 0; i < request->pairs; i++)
		if (!take(scratch, request, 2, &scratch->pairs[i]))
			return false;
	if (scratch->saved_predicates && !take(scratch, request, 1, &scratch->predicate_store))
		return false;
	return (scratch->first_spill + scratch->spill_count) * sizeof(uint32_t) <= SPILL_AREA_SIZE;
}

static void emit_spills(struct assembler *as, const struct scratch *scratch, bool reload)
{
	int32_t offset = -4 * scratch->first_spill;

	FOR_REGISTERS (reg, &scratch->spilled) {
		offset -= 4;
		if (reload)
			emit_load_local(as, reg, STACK_POINTER, offset);
		else
			emit_store_local(as, STACK_POINTER, offset, reg);
	}
}

void emit_borrow(struct assembler *as, const struct scratch *scratch)
{
	emit_spills(as, scratch, false);
	if (scratch->saved_predicates)
		emit_save_predicates(as, scratch->predicate_store);
}

void emit_give_back(struct assembler *as, const struct scratch *scratch)
{
	if (scratch->saved_predicates)
		emit_restore_predicates(as, scratch->predicate_store, scratch->saved_predicates);
	emit_spills(as, scratch, true);
}

#include "gpu/rewrite/patcher.h"
#include "gpu/rewrite/probes/entry.h"

/* The kernel's first instruction moves to the end of the probe. */
static void patch_entry(struct patcher *patcher, uint32_t kernel, bool only_children)
{
	uint32_t first = patcher->plan->program->functions.items[kernel].begin;
	uint32_t stub = assembler_entry(&patcher->as);
	struct claim claim;

	if (!patcher->plan->empty_probes) {
		(only_children ? emit_child_probe : emit_entry_probe)(&patcher->as, patcher->plan, kernel,
		                                                      &claim);
		keep_claim(&patcher->as, &patcher->tails, claim);
	}
	patcher_note_move(patcher, first,
	                  assembler_add_moved(&patcher->as, patcher_word(patcher, first), first));
	assembler_add_jump(&patcher->as, first + 1);
	patcher_divert(patcher, first, false, stub);
}

void patch_child_probe(struct patcher *patcher, uint32_t kernel)
{
	patch_entry(patcher, kernel, true);
}

/* Gives a barrier to each load and store that has none. Without it a probe could not use, nor even spill, the
 * registers of one that is still queued. */
static void add_signals(struct patcher *patcher, const struct function *function)
{
	for (uint32_t i = function->begin; i < function->end; i++) {
		struct instruction word = patcher_word(patcher, i);

		assembler_add_signal(patcher->as.generation, &word);
		patcher_replace(patcher, i, word);
	}
}

void patch_probes(struct patcher *patcher, uint32_t function)
{
	const struct function *patched = &patcher->plan->program->functions.items[function];

	add_signals(patcher, patched);
	if (patched->is_kernel)
		patch_entry(patcher, function, false);
	patch_points(patcher, function);
}

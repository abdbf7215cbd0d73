/* A site's instruction becomes a branch to its stub, which ends with that instruction. Nothing else moves
 * but the first instruction of a function that captures its return address on entry. */
#include "gpu/rewrite/patcher.h"

/* The stub must be the last that was emitted. */
static void divert(struct patcher *patcher, uint32_t function, uint32_t site, uint32_t index, uint32_t stub)
{
	struct code_patch patch = {function, site, stub * INSTRUCTION_SIZE,
	                           .stub_size = (assembler_here(&patcher->as) - stub) * INSTRUCTION_SIZE};
	struct instruction word = patcher_word(patcher, index);

	memcpy(patch.original, &word, sizeof(word));
	patcher_divert(patcher, index, site != PATCH_AT_ENTRY, stub);
	word = patcher_word(patcher, index);
	/* The stub waits for every barrier, so a branch that all lanes take can overlap the target's load. */
	if (!transfer_decode(patcher->as.generation, word, index).conditional) {
		set_field(&word, FIELD_WAIT, 0);
		patcher_replace(patcher, index, word);
	}
	memcpy(patch.replacement, &word, sizeof(word));
	patcher->as.failed |= !ARRAY_PUSH(&patcher->patched->patches, patch);
}

static void patch_site(struct patcher *patcher, uint32_t index)
{
	const struct rewrite_plan *plan = patcher->plan;
	const struct site *site = &plan->program->sites.items[index];
	struct assembler *as = &patcher->as;
	uint32_t stub = patcher_open_stub(patcher);
	struct check check;

	if (site->kind == SITE_DIRECT_CALL) {
		emit_capture(as, plan, plan->program->targets.items[site->targets.first], site);
		patcher_note_move(patcher, site->index, emit_displaced(as, plan->program, site, PT));
	} else {
		patcher_note_move(patcher, site->index, emit_check(as, plan, index, &check));
		as->failed |= !ARRAY_PUSH(&patcher->checks, check);
	}
	divert(patcher, site->function, index, site->index, stub);
}

/* Comes after the function's sites, as its first instruction may by now be a branch to one of their stubs. */
static void patch_entry(struct patcher *patcher, uint32_t index)
{
	const struct program *program = patcher->plan->program;
	const struct function *function = &program->functions.items[index];
	const struct site *site = program_site_at(program, function, function->begin);
	struct assembler *as = &patcher->as;
	uint32_t stub = patcher_open_stub(patcher);

	emit_capture(as, patcher->plan, index, NULL);
	/* A loop back to the entry must not capture again. */
	FOR_RUN (e, program_edges_to(program, function, function->begin)) {
		uint32_t from = program->edges.items[e].from;
		struct instruction branch = patcher_word(patcher, from);

		transfer_aim(as->generation, &branch, from, (int64_t)assembler_here(as) * INSTRUCTION_SIZE);
		patcher_replace(patcher, from, branch);
	}
	uint32_t moved = assembler_add_moved(as, patcher_word(patcher, function->begin), function->begin);
	assembler_add_jump(as, function->begin + 1);
	if (!site || !patcher->plan->stubs[site - program->sites.items].present)
		patcher_note_move(patcher, function->begin, moved);
	divert(patcher, index, PATCH_AT_ENTRY, function->begin, stub);
}

void patch_checks(struct patcher *patcher, uint32_t function)
{
	const struct rewrite_plan *plan = patcher->plan;

	FOR_RUN (s, plan->program->functions.items[function].sites)
		if (plan->stubs[s].present)
			patch_site(patcher, s);
	if (plan->guards[function].at_entry)
		patch_entry(patcher, function);
}

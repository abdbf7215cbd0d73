/* Stubs are appended to their section, and the program's instructions keep their offsets: return addresses
 * and jump tables are plain numbers. What seldom runs, reports and waits, comes after all the stubs. */
#include "gpu/rewrite/patch.h"

#include <stdlib.h>

#include "gpu/rewrite/checks/ring_writer.h"
#include "gpu/rewrite/checks/token.h"
#include "gpu/rewrite/places/table.h"

static void patch_function(struct patcher *patcher, uint32_t index)
{
	const struct rewrite_plan *plan = patcher->plan;
	const struct function *function = &plan->program->functions.items[index];
	bool traced = plan->traced && plan->traced[index];

	if (!plan->changes_code || (!plan->treatment.checks && !traced))
		return;
	/* A kernel with no use for its stack pointer never waits for the load that sets it. */
	if (plan->frames[index].loads_pointer && plan->demands[function->group].uses_stack) {
		struct instruction load = patcher_word(patcher, plan->frames[index].load_index);

		assembler_make_awaitable(patcher->as.generation, &load);
		patcher_replace(patcher, plan->frames[index].load_index, load);
	}
	if (plan->treatment.checks)
		patch_checks(patcher, index);
	else
		patch_probes(patcher, index);
	if (plan->treatment.checks && traced)
		patch_child_probe(patcher, index);
	uint32_t stack = metadata_grant_resources(&patcher->editor, plan, function);
	patcher->as.failed |=
		stack && !ARRAY_PUSH(&patcher->patched->stacks, (struct granted_stack){index, stack});
}

static bool finish_section(struct patcher *patcher)
{
	struct assembler *as = &patcher->as;

	for (size_t i = 0; i < patcher->checks.count; i++)
		emit_report(as, patcher->plan, &patcher->checks.items[i]);
	emit_probe_tails(as, patcher->plan, &patcher->tails);
	if (!assembler_finish(as))
		return false;
	editor_append(&patcher->editor, patcher->section, as->words.items,
	              as->words.count * INSTRUCTION_SIZE);
	metadata_follow_moves(&patcher->editor, patcher->section, patcher->moves.items, patcher->moves.count);
	for (size_t i = 0; i < as->holes.count; i++) {
		struct hole hole = as->holes.items[i];

		if (hole.kind == HOLE_SYMBOL_LOW || hole.kind == HOLE_SYMBOL_HIGH)
			editor_add_relocation(&patcher->editor, patcher->section,
			                      (uint64_t)hole.index * INSTRUCTION_SIZE,
			                      hole.kind == HOLE_SYMBOL_LOW ? RELOCATION_LOW : RELOCATION_HIGH,
			                      hole.argument);
		else if (!ARRAY_PUSH(&patcher->patched->holes, (struct open_hole){0, patcher->section, hole}))
			return false;
	}
	return true;
}

static bool patch_sections(struct patcher *patcher, struct error *err)
{
	const struct program *program = patcher->plan->program;
	bool covers_all = places_cover_all(patcher->plan);

	for (uint32_t next = 0; next < program->own_function_count;) {
		uint32_t first = next;

		patcher->section = program->functions.items[first].section;
		const struct elf_section *section = &program->cubin->elf.sections[patcher->section];

		assembler_init(&patcher->as, program->generation,
		               (uint32_t)(section->bytes.size / INSTRUCTION_SIZE));
		patcher->moves.count = patcher->checks.count = 0;
		while (next < program->own_function_count &&
		       program->functions.items[next].section == patcher->section)
			patch_function(patcher, next++);
		places_add(patcher, first, covers_all);
		bool done = !patcher->as.failed && (!patcher->as.words.count || finish_section(patcher));
		assembler_free(&patcher->as);
		if (!done)
			return FAIL_AT(err, section->header.sh_offset,
			               "the stubs for section %u could not be assembled", patcher->section);
	}
	return true;
}

bool patch_cubin(const struct rewrite_plan *plan, struct patched_cubin *patched, struct error *err)
{
	struct patcher patcher = {.plan = plan, .patched = patched};

	*patched = (struct patched_cubin){0};
	editor_init(&patcher.editor, plan->program->cubin);
	bool done = patch_sections(&patcher, err);
	if (done) {
		metadata_extend_symbols(&patcher.editor);
		places_finish(&patcher);
	}
	done = done && editor_write(&patcher.editor, &patched->bytes, err);
	for (size_t i = 0; done && i < patched->holes.count; i++) {
		struct open_hole *open = &patched->holes.items[i];

		open->at = patcher.editor.sections.items[open->section].header.sh_offset +
		           (uint64_t)open->hole.index * INSTRUCTION_SIZE + FIELD_IMMEDIATE.at / 8;
		if (!slice_holds(buffer_slice(&patched->bytes), open->at, sizeof(uint32_t)))
			done = FAIL(err, "the cubin's sections overlap");
	}
	editor_free(&patcher.editor);
	free(patcher.moves.items);
	free(patcher.checks.items);
	probe_tails_free(&patcher.tails);
	if (!done)
		patched_cubin_free(patched);
	return done;
}

void patched_cubin_free(struct patched_cubin *patched)
{
	buffer_free(&patched->bytes);
	free(patched->holes.items);
	free(patched->patches.items);
	free(patched->stacks.items);
	free(patched->places.items);
	*patched = (struct patched_cubin){0};
}

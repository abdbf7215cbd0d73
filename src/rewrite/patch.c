/* A site's instruction becomes a branch to its stub, which ends with that instruction. Nothing else moves
 * but the first instruction of a function that captures its return address on entry: return addresses and
 * jump tables are plain numbers. The reports, which seldom run, come after all of a section's stubs. */
#include "rewrite/patch.h"

#include <stdlib.h>

#include "rewrite/metadata.h"
#include "rewrite/ring_writer.h"
#include "rewrite/token.h"

struct patcher {
	const struct plan *plan;
	struct cubin_editor editor;
	struct patched_cubin *patched;
	/* Of the section at hand: */
	uint32_t section;
	struct assembler as;
	ARRAY_OF(struct move) moves;
	ARRAY_OF(struct check) checks;
};

static uint64_t file_offset(const struct patcher *patcher, uint32_t index)
{
	return patcher->editor.cubin->elf.sections[patcher->section].header.sh_offset +
	       (uint64_t)index * INSTRUCTION_SIZE;
}

static struct instruction current_word(const struct patcher *patcher, uint32_t index)
{
	struct instruction word = {0, 0};

	(void)slice_read(buffer_slice(&patcher->editor.image), file_offset(patcher, index), &word,
	                 sizeof(word));
	return word;
}

static void replace(struct patcher *patcher, uint32_t index, struct instruction word)
{
	editor_patch(&patcher->editor, file_offset(patcher, index), &word, sizeof(word));
}

static void divert(struct patcher *patcher, uint32_t index, bool is_transfer, uint32_t stub)
{
	replace(patcher, index,
	        assembler_detour(patcher->as.generation, current_word(patcher, index), is_transfer, index,
	                         stub));
}

static void note_move(struct patcher *patcher, uint32_t from, uint32_t to)
{
	patcher->as.failed |=
		!ARRAY_PUSH(&patcher->moves, (struct move){from * INSTRUCTION_SIZE, to * INSTRUCTION_SIZE});
}

static uint32_t open_stub(struct patcher *patcher)
{
	uint32_t index = assembler_entry(&patcher->as);

	if (patcher->plan->awaits_matrices[patcher->section])
		assembler_await_matrices(&patcher->as);
	return index;
}

static void patch_site(struct patcher *patcher, uint32_t index)
{
	const struct plan *plan = patcher->plan;
	const struct site *site = &plan->program->sites.items[index];
	struct assembler *as = &patcher->as;
	struct check check;

	divert(patcher, site->index, true, open_stub(patcher));
	if (site->kind == SITE_DIRECT_CALL) {
		emit_capture(as, plan, plan->program->targets.items[site->targets.first], site);
		note_move(patcher, site->index, emit_displaced(as, plan->program, site, PT));
		return;
	}
	note_move(patcher, site->index, emit_check(as, plan, index, &check));
	as->failed |= !ARRAY_PUSH(&patcher->checks, check);
}

/* Comes after the function's sites, as its first instruction may by now be a branch to one of their stubs. */
static void patch_entry(struct patcher *patcher, uint32_t index)
{
	const struct program *program = patcher->plan->program;
	const struct function *function = &program->functions.items[index];
	const struct site *site = program_site_at(program, function, function->begin);
	struct assembler *as = &patcher->as;
	uint32_t stub = open_stub(patcher);

	emit_capture(as, patcher->plan, index, NULL);
	/* A loop back to the entry must not capture again. */
	FOR_RUN (e, program_edges_to(program, function, function->begin)) {
		uint32_t from = program->edges.items[e].from;
		struct instruction branch = current_word(patcher, from);

		transfer_aim(as->generation, &branch, from, (int64_t)assembler_here(as) * INSTRUCTION_SIZE);
		replace(patcher, from, branch);
	}
	uint32_t moved = assembler_add_moved(as, current_word(patcher, function->begin), function->begin);
	assembler_add_jump(as, function->begin + 1);
	if (!site || !patcher->plan->stubs[site - program->sites.items].present)
		note_move(patcher, function->begin, moved);
	divert(patcher, function->begin, false, stub);
}

static void patch_function(struct patcher *patcher, uint32_t index)
{
	const struct plan *plan = patcher->plan;
	const struct function *function = &plan->program->functions.items[index];

	FOR_RUN (s, function->sites)
		if (plan->stubs[s].present)
			patch_site(patcher, s);
	if (plan->guards[index].at_entry)
		patch_entry(patcher, index);
	/* A kernel with no use for its stack pointer never waits for the load that sets it. */
	if (plan->frames[index].loads_pointer && plan->demands[function->group].uses_stack) {
		struct instruction load = current_word(patcher, plan->frames[index].load_index);

		assembler_make_awaitable(patcher->as.generation, &load);
		replace(patcher, plan->frames[index].load_index, load);
	}
	metadata_grant_resources(&patcher->editor, plan, function);
}

static bool finish_section(struct patcher *patcher)
{
	struct assembler *as = &patcher->as;

	for (size_t i = 0; i < patcher->checks.count; i++)
		emit_report(as, patcher->plan, &patcher->checks.items[i]);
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

	for (uint32_t next = 0; next < program->own_function_count;) {
		patcher->section = program->functions.items[next].section;
		const struct elf_section *section = &program->cubin->elf.sections[patcher->section];

		assembler_init(&patcher->as, program->generation,
		               (uint32_t)(section->bytes.size / INSTRUCTION_SIZE));
		patcher->moves.count = patcher->checks.count = 0;
		while (next < program->own_function_count &&
		       program->functions.items[next].section == patcher->section)
			patch_function(patcher, next++);
		bool done = !patcher->as.failed && (!patcher->as.words.count || finish_section(patcher));
		assembler_free(&patcher->as);
		if (!done)
			return FAIL_AT(err, section->header.sh_offset,
			               "the checks for section %u could not be assembled", patcher->section);
	}
	return true;
}

bool patch_cubin(const struct plan *plan, struct patched_cubin *patched, struct error *err)
{
	struct patcher patcher = {.plan = plan, .patched = patched};

	*patched = (struct patched_cubin){0};
	editor_init(&patcher.editor, plan->program->cubin);
	bool done = patch_sections(&patcher, err);
	if (done)
		metadata_extend_symbols(&patcher.editor);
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
	if (!done)
		patched_cubin_free(patched);
	return done;
}

void patched_cubin_free(struct patched_cubin *patched)
{
	buffer_free(&patched->bytes);
	free(patched->holes.items);
	*patched = (struct patched_cubin){0};
}

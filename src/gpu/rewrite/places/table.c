/* The driver fills the table in, through a relocation for each entry, so no code is changed for it. But it
 * then loads all those functions at once, where it would have loaded each at its first use. So in a large
 * image only the kernels that have stubs get an entry. */
#include "gpu/rewrite/places/table.h"

#include <sys/param.h>

#include "base/size.h"
#include "wire/code_map.h"

/* The driver was seen to set aside about so much beside each function that it loads. */
enum { FUNCTION_OVERHEAD = 16 << 10, SMALL_IMAGE = 2 << 20 };

/* Code with no stub is read only where we have seen what the driver changes in it. */
enum { SURVEYED_SM = 90 };

/* A small overrun of the program's last variable ends in this gap, and not in the table. */
enum { GAP = 256 };

#define DATA_SECTION ".nv.global.init"

/* With a unified function table, a device function's address need not be its code's. */
static bool has_address(const struct program *program, const struct function *function)
{
	return function->symbol && !function->begin &&
	       (function->is_kernel || (program->linked && !program->cubin->has_function_table));
}

bool places_cover_all(const struct rewrite_plan *plan)
{
	const struct program *program = plan->program;
	uint64_t size = 0;

	if (!plan->treatment.trace || program->generation->first_sm != SURVEYED_SM)
		return false;
	for (uint32_t i = 0; i < program->own_function_count; i++) {
		const struct function *function = &program->functions.items[i];

		if (has_address(program, function))
			size += program->cubin->elf.sections[function->section].bytes.size +
			        FUNCTION_OVERHEAD;
	}
	return size && size <= SMALL_IMAGE;
}

bool places_are_wanted(const struct rewrite_plan *plan)
{
	const struct program *program = plan->program;

	for (uint32_t i = 0; plan->treatment.trace && i < program->own_function_count; i++) {
		const struct function *function = &program->functions.items[i];

		if (function->address_taken && !function->is_kernel && has_address(program, function))
			return true;
	}
	return places_cover_all(plan);
}

void places_add(struct patcher *patcher, uint32_t index, bool covers_all)
{
	const struct program *program = patcher->plan->program;
	const struct function *function = &program->functions.items[index];
	struct placed_section placed = {index,
	                                (uint32_t)program->cubin->elf.sections[function->section].bytes.size};

	if (patcher->plan->treatment.trace && has_address(program, function) &&
	    (covers_all || !function->is_kernel || patcher->as.words.count))
		patcher->as.failed |= !ARRAY_PUSH(&patcher->patched->places, placed);
}

static uint32_t data_section(struct cubin_editor *editor)
{
	const struct elf *elf = &editor->cubin->elf;

	for (uint32_t i = 1; i < elf->section_count; i++)
		if (strcmp(elf->sections[i].name, DATA_SECTION) == 0)
			return i;
	return editor_add_section(editor, "", DATA_SECTION,
	                          (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_flags = SHF_WRITE | SHF_ALLOC});
}

void places_finish(struct patcher *patcher)
{
	static const uint8_t zeros[GAP + CODE_PLACE_SIZE];
	const struct function *functions = patcher->plan->program->functions.items;
	const struct patched_cubin *patched = patcher->patched;
	struct cubin_editor *editor = &patcher->editor;
	uint32_t section = patched->places.count ? data_section(editor) : 0;

	if (!section || editor->failed)
		return;
	Elf64_Shdr *header = &editor->sections.items[section].header;
	uint64_t start = ROUND_UP(header->sh_size, CODE_PLACE_SIZE) + GAP;

	header->sh_addralign = MAX(header->sh_addralign, sizeof(uint64_t));
	editor_append(editor, section, zeros, start - header->sh_size);
	for (size_t i = 0; i < patched->places.count; i++) {
		editor_append(editor, section, zeros, CODE_PLACE_SIZE);
		editor_add_relocation(editor, section, start + i * CODE_PLACE_SIZE, RELOCATION_ADDRESS,
		                      functions[patched->places.items[i].function].symbol);
	}
	editor_add_symbol(editor, CODE_PLACES_NAME,
	                  (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
	                              .st_shndx = (uint16_t)section,
	                              .st_value = start,
	                              .st_size = patched->places.count * CODE_PLACE_SIZE});
}

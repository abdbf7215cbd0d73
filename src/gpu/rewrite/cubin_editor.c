/* The new file is the old one with bytes inserted, so the order of sections, their alignment and the
 * segments that cover them stay as the compiler made them. The driver takes a cubin's length from its
 * header tables, so a section that had no bytes gets its place just before those. */
#include "gpu/rewrite/cubin_editor.h"

#include <stdlib.h>

#include "base/segment.h"

enum { LEAST_ALIGNMENT = 16, MOST_ALIGNMENT = 1024 };

#define HEADER_TABLE UINT32_MAX

struct insertion {
	uint64_t at;      /* in the old file */
	uint32_t section; /* or HEADER_TABLE */
	bool was_empty;
	uint64_t shift; /* of all that follows it */
};

struct layout {
	ARRAY_OF(struct insertion) insertions;
};

void editor_init(struct cubin_editor *editor, const struct cubin *cubin)
{
	*editor = (struct cubin_editor){.cubin = cubin};
	buffer_append(&editor->image, cubin->elf.bytes.data, cubin->elf.extent);
	for (uint32_t i = 0; i < cubin->elf.section_count; i++)
		editor->failed |= !ARRAY_PUSH(&editor->sections,
		                              (struct edited_section){cubin->elf.sections[i].name,
		                                                      cubin->elf.sections[i].header,
		                                                      .rela = cubin->companions[i].rela});
}

void editor_free(struct cubin_editor *editor)
{
	for (size_t i = 0; i < editor->sections.count; i++)
		buffer_free(&editor->sections.items[i].growth);
	free(editor->sections.items);
	buffer_free(&editor->image);
	*editor = (struct cubin_editor){0};
}

void editor_patch(struct cubin_editor *editor, uint64_t at, const void *data, size_t size)
{
	buffer_patch(&editor->image, at, data, size);
}

void editor_append(struct cubin_editor *editor, uint32_t section, const void *data, size_t size)
{
	if (editor->failed)
		return;
	buffer_append(&editor->sections.items[section].growth, data, size);
	editor->failed = editor->sections.items[section].growth.failed;
}

uint32_t editor_add_section(struct cubin_editor *editor, const char *prefix, const char *name,
                            Elf64_Shdr header)
{
	const struct elf *elf = &editor->cubin->elf;
	uint32_t names = elf->header.e_shstrndx;

	editor->failed |= names >= elf->section_count || editor->sections.count + 1 >= SHN_LORESERVE;
	if (editor->failed)
		return 0;
	header.sh_name =
		(uint32_t)(elf->sections[names].bytes.size + editor->sections.items[names].growth.size);
	editor_append(editor, names, prefix, strlen(prefix));
	editor_append(editor, names, name, strlen(name) + 1);
	editor->failed |= !ARRAY_PUSH(&editor->sections, (struct edited_section){name, .header = header});
	return (uint32_t)editor->sections.count - 1;
}

static void add_relocation_table(struct cubin_editor *editor, uint32_t section)
{
	uint32_t table = editor_add_section(editor, ".rela", editor->sections.items[section].name,
	                                    (Elf64_Shdr){.sh_type = SHT_RELA,
	                                                 .sh_flags = SHF_INFO_LINK,
	                                                 .sh_link = editor->cubin->symbol_table,
	                                                 .sh_info = section,
	                                                 .sh_addralign = sizeof(uint64_t),
	                                                 .sh_entsize = sizeof(Elf64_Rela)});

	editor->sections.items[section].rela = table;
}

void editor_add_relocation(struct cubin_editor *editor, uint32_t section, uint64_t offset, uint32_t type,
                           uint32_t symbol)
{
	Elf64_Rela entry = {offset, ELF64_R_INFO(symbol, type), 0};

	if (!editor->failed && !editor->sections.items[section].rela)
		add_relocation_table(editor, section);
	if (!editor->failed)
		editor_append(editor, editor->sections.items[section].rela, &entry, sizeof(entry));
}

void editor_add_symbol(struct cubin_editor *editor, const char *name, Elf64_Sym symbol)
{
	const struct elf *elf = &editor->cubin->elf;
	uint32_t names = elf->sections[editor->cubin->symbol_table].header.sh_link;

	editor->failed |= names >= elf->section_count;
	if (editor->failed)
		return;
	symbol.st_name =
		(uint32_t)(elf->sections[names].bytes.size + editor->sections.items[names].growth.size);
	editor_append(editor, names, name, strlen(name) + 1);
	editor_append(editor, editor->cubin->symbol_table, &symbol, sizeof(symbol));
}

static int compare_insertions(const void *left, const void *right)
{
	const struct insertion *a = left;
	const struct insertion *b = right;

	if (a->at != b->at)
		return COMPARE(a->at, b->at);
	return a->was_empty != b->was_empty ? COMPARE(a->was_empty, b->was_empty)
	                                    : COMPARE(a->section, b->section);
}

static bool list_insertions(const struct cubin_editor *editor, struct layout *layout)
{
	const struct elf *elf = &editor->cubin->elf;
	struct insertion table = {.at = elf->header.e_shoff + elf->section_count * sizeof(Elf64_Shdr),
	                          .section = HEADER_TABLE};

	for (uint32_t i = 0; i < editor->sections.count; i++) {
		const Elf64_Shdr *header = &editor->sections.items[i].header;
		bool empty = i >= elf->section_count || !elf->sections[i].bytes.size;
		uint64_t at = empty ? elf->header.e_shoff : header->sh_offset + header->sh_size;

		if (editor->sections.items[i].growth.size &&
		    !ARRAY_PUSH(&layout->insertions, (struct insertion){at, i, empty, 0}))
			return false;
	}
	if (editor->sections.count > elf->section_count && !ARRAY_PUSH(&layout->insertions, table))
		return false;
	ARRAY_SORT(&layout->insertions, compare_insertions);
	return true;
}

static int compare_to_offset(const void *insertion, const void *offset)
{
	return ((const struct insertion *)insertion)->at <= *(const uint64_t *)offset ? -1 : 1;
}

static uint64_t shifted(const struct layout *layout, uint64_t offset)
{
	size_t before = ARRAY_LOWER_BOUND(&layout->insertions, &offset, compare_to_offset);

	return offset + (before && layout->insertions.items ? layout->insertions.items[before - 1].shift : 0);
}

static void copy_with_insertions(const struct cubin_editor *editor, struct layout *layout, struct buffer *out)
{
	const struct elf *elf = &editor->cubin->elf;
	uint64_t alignment = LEAST_ALIGNMENT;
	uint64_t copied = 0;

	for (uint32_t i = 0; i < elf->section_count; i++)
		while (alignment < elf->sections[i].header.sh_addralign && alignment < MOST_ALIGNMENT)
			alignment *= 2;
	for (size_t i = 0; i < layout->insertions.count; i++) {
		struct insertion *insertion = &layout->insertions.items[i];
		struct slice bytes = {NULL,
		                      (editor->sections.count - elf->section_count) * sizeof(Elf64_Shdr)};

		if (insertion->section != HEADER_TABLE)
			bytes = buffer_slice(&editor->sections.items[insertion->section].growth);
		buffer_append(out, editor->image.data + copied, insertion->at - copied);
		copied = insertion->at;
		size_t size = (bytes.size + alignment - 1) / alignment * alignment;
		uint8_t *room = buffer_extend(out, size);
		if (room)
			memset(room, 0, size);
		if (room && bytes.data)
			memcpy(room, bytes.data, bytes.size);
		insertion->shift = out->size - copied;
	}
	buffer_append(out, editor->image.data + copied, editor->image.size - copied);
}

static void write_section_headers(struct cubin_editor *editor, const struct layout *layout, uint64_t table,
                                  struct buffer *out)
{
	struct edited_section *sections = editor->sections.items;

	for (size_t i = 1; i < editor->sections.count; i++)
		sections[i].header.sh_offset = shifted(layout, sections[i].header.sh_offset);
	for (size_t i = 0; i < layout->insertions.count; i++) {
		const struct insertion *insertion = &layout->insertions.items[i];

		if (insertion->section == HEADER_TABLE)
			continue;
		Elf64_Shdr *header = &sections[insertion->section].header;
		if (insertion->was_empty)
			header->sh_size = 0;
		header->sh_offset = insertion->at + (i ? insertion[-1].shift : 0) - header->sh_size;
		header->sh_size += sections[insertion->section].growth.size;
	}
	for (size_t i = 0; i < editor->sections.count; i++)
		buffer_patch(out, table + i * sizeof(Elf64_Shdr), &sections[i].header, sizeof(Elf64_Shdr));
}

static void write_segments(const struct cubin_editor *editor, const struct layout *layout, struct buffer *out)
{
	const struct elf *elf = &editor->cubin->elf;
	uint32_t growing = PF_X;
	Elf64_Phdr segment;

	for (uint32_t i = 0; i < elf->section_count; i++)
		if (elf->sections[i].header.sh_flags & SHF_WRITE && editor->sections.items[i].growth.size)
			growing |= PF_W;
	for (size_t i = 0;
	     elf->header.e_phentsize == sizeof(segment) && segment_read(elf->bytes, i, &segment); i++) {
		uint64_t start = shifted(layout, segment.p_offset);
		uint64_t growth =
			shifted(layout, segment.p_offset + segment.p_filesz) - start - segment.p_filesz;
		/* Only code and data grow inside a segment; a table of relocations may be put just after one.
		 */
		if (segment.p_flags & growing) {
			segment.p_filesz += growth;
			segment.p_memsz += growth;
		}
		segment.p_offset = start;
		buffer_patch(out, shifted(layout, elf->header.e_phoff) + i * sizeof(segment), &segment,
		             sizeof(segment));
	}
}

/* Sections may share all their bytes, as they do from sm_100 on. One that shares a part would be torn. */
static const struct elf_section *find_torn(const struct elf *elf, const struct layout *layout)
{
	for (const struct elf_section *each = elf->sections; each < elf->sections + elf->section_count;
	     each++) {
		uint64_t first = each->header.sh_offset;

		if (each->bytes.size &&
		    shifted(layout, first + each->bytes.size - 1) - shifted(layout, first) >=
		            each->bytes.size)
			return each;
	}
	return NULL;
}

bool editor_write(struct cubin_editor *editor, struct buffer *out, struct error *err)
{
	const struct elf *elf = &editor->cubin->elf;
	Elf64_Ehdr header = elf->header;
	struct layout layout = {0};
	const struct elf_section *torn = NULL;
	bool done = !editor->failed && !editor->image.failed && list_insertions(editor, &layout);

	if (done) {
		copy_with_insertions(editor, &layout, out);
		header.e_shoff = shifted(&layout, header.e_shoff);
		header.e_phoff = header.e_phnum ? shifted(&layout, header.e_phoff) : header.e_phoff;
		if (header.e_shnum)
			header.e_shnum = (uint16_t)editor->sections.count;
		buffer_patch(out, 0, &header, sizeof(header));
		write_section_headers(editor, &layout, header.e_shoff, out);
		write_segments(editor, &layout, out);
		torn = find_torn(elf, &layout);
	}
	free(layout.insertions.items);
	if (torn)
		return FAIL(err, "section %.100s overlaps one that must grow; a section header is damaged",
		            torn->name);
	return (done && !out->failed) ||
	       FAIL(err, "the rewritten cubin does not fit in memory or in an ELF file");
}

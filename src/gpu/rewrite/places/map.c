/* The map is read off the rewritten cubin, so that it has the stubs' own relocations, and the moved ones. */
#include <stdlib.h>
#include <sys/param.h>

#include "gpu/rewrite/metadata.h"
#include "gpu/rewrite/state.h"
#include "gpu/sass/transfer.h"
#include "wire/code_map.h"

struct mapper {
	struct cubin cubin;
	ARRAY_OF(struct code_piece) pieces;
	ARRAY_OF(struct code_hole) holes;
	size_t next_hole; /* the first that no piece has yet */
	bool failed;
};

/* A relocation that we do not know may set any bit. */
static struct code_hole hole_of(const struct relocation *relocation)
{
	uint64_t offset = relocation->offset - relocation->offset % INSTRUCTION_SIZE;

	switch (offset == relocation->offset ? relocation->type : 0) {
	case RELOCATION_LOW:
	case RELOCATION_HIGH:
		return (struct code_hole){offset, {UINT64_MAX << 32, 0}};
	case RELOCATION_CALL:
	case RELOCATION_SPLIT_CALL:
		return (struct code_hole){offset, {UINT64_MAX << 16, (1 << 18) - 1}};
	default:
		return (struct code_hole){offset, {UINT64_MAX, UINT64_MAX}};
	}
}

/* The compiler names an instruction so that the driver can patch it, as for a fault of some chip. */
static void add_named(uint64_t at, uint32_t offset, void *context)
{
	struct mapper *mapper = context;

	(void)at;
	mapper->failed |= !ARRAY_PUSH(&mapper->holes, hole_of(&(struct relocation){.offset = offset}));
}

/* The driver finds memory barriers by itself. It changes their schedules, and puts a branch to code of its
 * own in the place of one whose scope is the system. */
static void add_barriers(struct mapper *mapper, struct slice code)
{
	for (uint32_t i = 0; i < code.size / INSTRUCTION_SIZE; i++)
		if (is_memory_barrier(instruction_at(code, i)))
			add_named(0, i * INSTRUCTION_SIZE, mapper);
}

static int compare_holes(const void *a, const void *b)
{
	return COMPARE(((const struct code_hole *)a)->offset, ((const struct code_hole *)b)->offset);
}

static void add_holes(struct mapper *mapper, uint32_t section)
{
	struct slice code = mapper->cubin.elf.sections[section].bytes;
	size_t count;
	const struct relocation *relocations =
		cubin_relocations(&mapper->cubin, section, 0, code.size, &count);

	mapper->next_hole = mapper->holes.count;
	for (size_t i = 0; i < count; i++)
		mapper->failed |= !ARRAY_PUSH(&mapper->holes, hole_of(&relocations[i]));
	metadata_visit_named(&mapper->cubin, section, add_named, mapper);
	add_barriers(mapper, code);
	if (mapper->holes.count)
		array_sort(mapper->holes.items + mapper->next_hole, mapper->holes.count - mapper->next_hole,
		           sizeof(struct code_hole), compare_holes);
}

/* Adds the section's bytes from the piece's offset up to `end`. */
static void add_pieces(struct mapper *mapper, const struct elf_section *section, struct code_piece piece,
                       uint64_t end)
{
	end = MIN(end, section->bytes.size) / INSTRUCTION_SIZE * INSTRUCTION_SIZE;
	piece.offset -= piece.offset % INSTRUCTION_SIZE;
	while (mapper->next_hole < mapper->holes.count &&
	       mapper->holes.items[mapper->next_hole].offset < piece.offset)
		mapper->next_hole++;
	for (; piece.offset < end;
	     piece.offset += piece.size, piece.begins_function = piece.begins_kernel = false) {
		piece.at = section->header.sh_offset + piece.offset;
		piece.size = (uint32_t)MIN(end - piece.offset, CODE_PIECE_LIMIT);
		piece.first_hole = (uint32_t)mapper->next_hole;
		while (mapper->next_hole < mapper->holes.count &&
		       mapper->holes.items[mapper->next_hole].offset < piece.offset + piece.size)
			mapper->next_hole++;
		piece.hole_count = (uint32_t)mapper->next_hole - piece.first_hole;
		mapper->failed |= !ARRAY_PUSH(&mapper->pieces, piece);
	}
}

static void add_place(struct mapper *mapper, const struct coverage *coverage, uint32_t place,
                      const struct placed_section *placed)
{
	const struct coverage_function *functions = coverage->functions;
	uint32_t index = functions[placed->function].section_index;

	mapper->failed |= !cubin_is_code(&mapper->cubin, index);
	if (mapper->failed)
		return;
	const struct elf_section *section = &mapper->cubin.elf.sections[index];

	add_holes(mapper, index);
	for (uint32_t i = placed->function;
	     i < coverage->function_count && functions[i].section_index == index; i++) {
		bool is_last = i + 1 == coverage->function_count || functions[i + 1].section_index != index;

		add_pieces(mapper, section,
		           (struct code_piece){.place = place,
		                               functions[i].offset,
		                               .function = i,
		                               true,
		                               functions[i].is_kernel},
		           is_last ? placed->stubs : functions[i + 1].offset);
	}
	add_pieces(mapper, section,
	           (struct code_piece){
			   .place = place, placed->stubs, .function = placed->function, .is_stubs = true},
	           section->bytes.size);
}

bool rewrite_has_places(const struct rewrite *rewrite)
{
	return rewrite->patched.places.count != 0;
}

bool rewrite_code_map(const struct rewrite *rewrite, struct buffer *out, struct error *err)
{
	struct mapper mapper = {.failed = false};
	bool opened = cubin_open(&mapper.cubin, buffer_slice(&rewrite->patched.bytes), err);

	for (uint32_t i = 0; opened && i < rewrite->patched.places.count; i++)
		add_place(&mapper, &rewrite->coverage, i, &rewrite->patched.places.items[i]);
	struct code_map map = {rewrite->patched.places.count, mapper.pieces.count, mapper.holes.count};

	buffer_append(out, &map, sizeof(map));
	buffer_append(out, mapper.pieces.items, map.pieces * sizeof(*mapper.pieces.items));
	buffer_append(out, mapper.holes.items, map.holes * sizeof(*mapper.holes.items));
	free(mapper.pieces.items);
	free(mapper.holes.items);
	cubin_close(&mapper.cubin);
	return opened && ((!mapper.failed && !out->failed) || FAIL_NO_MEMORY(err));
}

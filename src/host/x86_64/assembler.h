/* Encodes x86-64 instructions into two sections, and resolves labels last. After a failed allocation `failed`
 * stays set, so a writer checks once, at its end. */
#ifndef WARPGUARD_HOST_X86_64_ASSEMBLER_H
#define WARPGUARD_HOST_X86_64_ASSEMBLER_H

#include "host/twin.h"

enum reg { RAX, RCX, RSP = 4, R10 = 10, R11 };

/* What binding adds to a word. */
enum hole {
	HOLE_NONE,
	HOLE_THREAD,
	HOLE_TO_MODULE,
	HOLE_TO_TWIN,
	HOLE_PLACE,
};

struct number {
	int32_t value;
	enum hole hole;
};

struct label {
	uint32_t number;
};

enum operand_kind {
	OPERAND_REGISTER,
	OPERAND_MEMORY,
	OPERAND_INDEXED,
	OPERAND_THREAD,
	OPERAND_LABEL,
	OPERAND_MODULE,
};

struct operand {
	enum operand_kind kind;
	enum reg base;
	enum reg index;
	unsigned shift;
	int64_t value; /* a displacement, a label's number, or an address in the module */
};

/* An instruction with a ModRM byte. */
struct form {
	bool is_wide;
	uint8_t opcode;
	unsigned reg; /* or the opcode's extension */
	size_t immediate_size;
};

/* The cold one follows the hot one, which begins the twin. */
enum section { SECTION_HOT, SECTION_COLD };

struct reference {
	uint32_t at;
	struct label label;
};

struct assembler {
	struct buffer sections[2];
	enum section section;
	ARRAY_OF(uint32_t) labels;
	ARRAY_OF(struct reference) references;
	ARRAY_OF(struct twin_fixup) holes;
	uint32_t cold_start; /* once they are joined */
	bool failed;
};

void x86_assembler_free(struct assembler *as);

/* Gives the first of `count`, which are numbered in a row. */
struct label x86_new_labels(struct assembler *as, size_t count);
void x86_place(struct assembler *as, struct label label);
/* Gives the section that was in use. */
enum section x86_switch(struct assembler *as, enum section section);

static inline size_t x86_size(const struct assembler *as)
{
	return as->sections[as->section].size;
}

void x86_bytes(struct assembler *as, const void *bytes, size_t size);
void x86_number(struct assembler *as, struct number number);
/* The 32 bits that lead from an instruction's end, which is `trailing` bytes after them, to a label or into
 * the module. */
void x86_relative(struct assembler *as, struct operand target, size_t trailing);
/* The immediate, if it has one, is the caller's to add. */
void x86_encode(struct assembler *as, struct form form, struct operand operand);
/* A jump or a branch: short, if it leads a little way back. `condition` is -1 for a jump. */
void x86_jump(struct assembler *as, int condition, struct operand target);
/* Pads with no-ops to a multiple of 16, unless that takes more than `most` bytes. */
void x86_align(struct assembler *as, size_t most);

/* Moves both sections to the twin's bytes. Labels then have their offsets, and more can be placed. */
bool x86_join(struct assembler *as, struct twin *twin, struct error *err);
uint32_t x86_offset_of(const struct assembler *as, struct label label);
void x86_place_at(struct assembler *as, struct label label, uint64_t offset);
/* Fills in the references, and adds the holes to the twin's fixups. */
bool x86_resolve(struct assembler *as, struct twin *twin, struct error *err);

bool x86_fill(uint32_t *word, uint32_t kind, const struct twin_binding *binding);

#endif

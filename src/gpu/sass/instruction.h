/* A 128-bit SASS instruction and the fields that all opcodes share. */
#ifndef WARPGUARD_GPU_SASS_INSTRUCTION_H
#define WARPGUARD_GPU_SASS_INSTRUCTION_H

#include "base/slice.h"

enum { INSTRUCTION_SIZE = 16 };

/* Registers are numbered R0 to RZ, then the uniform ones. The standard calling convention keeps
 * the stack pointer in R1, and passes the return address in R20 and R21. */
enum { STACK_POINTER = 1, STANDARD_LINK = 20, RZ = 255, UR0 = 256 };
enum { FIRST_ARGUMENT = 4, ARGUMENT_REGISTERS = 12 };

/* A predicate operand is its number, plus NOT if it is negated. */
enum { PREDICATE_COUNT = 7, PT = 7, NOT = 8 };

enum { BARRIER_COUNT = 6, NO_BARRIER = 7, ALL_BARRIERS = 0x3f };

struct instruction {
	uint64_t low;
	uint64_t high;
};

struct field {
	uint8_t at;
	uint8_t width;
};

#define FIELD(at, width) ((struct field){at, width})
#define FIELD_OPCODE FIELD(0, 12)
#define FIELD_OPERATION FIELD(0, 9) /* the opcode less its operand form */
#define FIELD_FORM FIELD(9, 3)
#define FIELD_GUARD FIELD(12, 4)
#define FIELD_DESTINATION FIELD(16, 8)
#define FIELD_A FIELD(24, 8)
#define FIELD_B FIELD(32, 8)
#define FIELD_C FIELD(64, 8)
#define FIELD_IMMEDIATE FIELD(32, 32)
#define FIELD_WIDE_IMMEDIATE FIELD(24, 64)
#define FIELD_MEMORY_OFFSET FIELD(40, 24)
#define FIELD_BANK_OFFSET FIELD(38, 16)
#define FIELD_BANK FIELD(54, 5)
#define FIELD_MODIFIERS FIELD(72, 33)
#define FIELD_PREDICATE_OUT FIELD(81, 3)
#define FIELD_PREDICATE_IN FIELD(87, 4)
#define FIELD_UNIFORM FIELD(91, 1)
#define FIELD_STALL FIELD(105, 4)
#define FIELD_NO_YIELD FIELD(109, 1)
#define FIELD_WRITE_BARRIER FIELD(110, 3)
#define FIELD_READ_BARRIER FIELD(113, 3)
#define FIELD_WAIT FIELD(116, 6)
#define FIELD_REUSE FIELD(122, 4)

/* Where an arithmetic instruction finds its second and third operands. */
enum form {
	FORM_REGISTERS = 1,
	FORM_IMMEDIATE_LAST = 2,
	FORM_CONSTANT_LAST = 3,
	FORM_IMMEDIATE = 4,
	FORM_CONSTANT = 5,
	FORM_UNIFORM = 6,
	FORM_UNIFORM_LAST = 7,
};

static inline uint64_t field_mask(struct field field)
{
	return field.width == 64 ? UINT64_MAX : ((uint64_t)1 << field.width) - 1;
}

static inline uint64_t get_wide(struct instruction word, struct field field)
{
	if (field.at >= 64)
		return word.high >> (field.at - 64) & field_mask(field);
	uint64_t value = word.low >> field.at;
	if (field.at + field.width > 64)
		value |= word.high << (64 - field.at);
	return value & field_mask(field);
}

static inline uint32_t get_field(struct instruction word, struct field field)
{
	return (uint32_t)get_wide(word, field);
}

static inline int64_t get_signed(struct instruction word, struct field field)
{
	uint64_t sign = (uint64_t)1 << (field.width - 1);

	return (int64_t)((get_wide(word, field) ^ sign) - sign);
}

static inline bool get_bit(struct instruction word, uint8_t at)
{
	return get_field(word, FIELD(at, 1));
}

static inline void set_field(struct instruction *word, struct field field, uint64_t value)
{
	uint64_t mask = field_mask(field);

	value &= mask;
	if (field.at >= 64) {
		word->high = (word->high & ~(mask << (field.at - 64))) | value << (field.at - 64);
		return;
	}
	word->low = (word->low & ~(mask << field.at)) | value << field.at;
	if (field.at + field.width > 64)
		word->high = (word->high & ~(mask >> (64 - field.at))) | value >> (64 - field.at);
}

static inline struct instruction instruction_at(struct slice code, uint32_t index)
{
	struct instruction word = {0, 0};

	(void)slice_read(code, (uint64_t)index * INSTRUCTION_SIZE, &word, sizeof(word));
	return word;
}

#endif

/* Loads, stores, and the arithmetic from which compilers build their addresses. Only the low 32 bits of an
 * address are described. */
#ifndef WARPGUARD_GPU_SASS_ADDRESSING_H
#define WARPGUARD_GPU_SASS_ADDRESSING_H

#include "gpu/sass/generation.h"
#include "gpu/sass/instruction.h"

/* `reg` + `number`, or the word at that offset of a constant bank. RZ also stands for URZ. */
struct sum_operand {
	uint16_t reg;
	bool is_constant;
	uint8_t bank;
	uint32_t number;
};

/* factors[0] * factors[1] + terms[0] + terms[1] */
struct sum {
	struct sum_operand factors[2];
	struct sum_operand terms[2];
};

/* Whether what the instruction puts in `reg` is such a sum. */
bool sum_decode(const struct generation *generation, struct instruction word, unsigned reg, struct sum *sum);

/* Whether the instruction loads the whole of `reg` from memory, other than a constant bank, and from where.
 */
bool load_decode(const struct generation *generation, struct instruction word, unsigned reg,
                 struct sum *address);

enum memory_use {
	MEMORY_UNTOUCHED, /* but for the constant banks */
	MEMORY_LOADS_OWN, /* from the stack or from shared memory */
	MEMORY_LOADS,     /* from a generic or a global address */
	MEMORY_CHANGES,   /* it stores, or lets other code do so, and takes no value from memory */
	MEMORY_ANY,
};

enum memory_use memory_use_of(const struct generation *generation, struct instruction word);

/* Whether the instruction is a MOV or a SEL with an immediate, and then the immediate's low 32 bits. */
bool may_move_number(struct instruction word, uint32_t *number);

#endif

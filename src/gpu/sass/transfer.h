/* Decoding and re-aiming of the instructions that move control. */
#ifndef WARPGUARD_GPU_SASS_TRANSFER_H
#define WARPGUARD_GPU_SASS_TRANSFER_H

#include "gpu/sass/generation.h"
#include "gpu/sass/instruction.h"

enum transfer_kind {
	TRANSFER_NONE,
	TRANSFER_BRANCH, /* to a fixed place */
	TRANSFER_CALL,   /* to a fixed place */
	TRANSFER_CALL_INDIRECT,
	TRANSFER_JUMP_INDIRECT,
	TRANSFER_RETURN,
	TRANSFER_EXIT,
	TRANSFER_UNKNOWN, /* an opcode among the control instructions that we have never seen */
};

enum transfer_operand { OPERAND_NONE, OPERAND_REGISTERS, OPERAND_CONSTANT };

struct transfer {
	enum transfer_kind kind;
	enum transfer_operand operand;
	bool absolute;
	bool conditional;  /* control may also go on to the next instruction */
	bool collective;   /* a WARPSYNC, which goes on to its target through the next instructions */
	bool counts_depth; /* a call without .NOINC */
	uint16_t reg;      /* the first of the pair that holds the target; may be uniform */
	/* What the instruction adds to its operand, or goes to if it has none: an offset into the
	 * section, or an address if `absolute`. */
	int64_t base;
};

/* A quick test, with no false negative. */
static inline bool may_transfer(struct instruction word)
{
	return (word.low & 0x1e0) == 0x140;
}

static inline bool is_memory_barrier(struct instruction word)
{
	return get_field(word, FIELD_OPERATION) == 0x192;
}

struct transfer transfer_decode(const struct generation *generation, struct instruction word, uint32_t index);

/* BPT.TRAP with no guard, which ends the kernel. */
bool always_traps(struct instruction word);

/* An EXIT that ends each lane whose predicates hold. */
bool exit_is_plain(struct instruction word);

/* The transfer, with its predicates taken to hold. */
static inline struct instruction unconditional(struct instruction word)
{
	set_field(&word, FIELD_GUARD, PT);
	set_field(&word, FIELD_PREDICATE_IN, PT);
	return word;
}

/* Points a relative transfer that lies at `index` at a section offset. */
void transfer_aim(const struct generation *generation, struct instruction *word, uint32_t index,
                  int64_t target);

/* Re-encodes any instruction to do at index `to` what it did at `from`. False if none can. */
bool instruction_move(const struct generation *generation, struct instruction *word, uint32_t from,
                      uint32_t to);

#endif

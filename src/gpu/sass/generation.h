/* What differs between SM generations. A new generation is a new row. */
#ifndef WARPGUARD_GPU_SASS_GENERATION_H
#define WARPGUARD_GPU_SASS_GENERATION_H

#include <stdbool.h>
#include <stdint.h>

struct generation {
	unsigned first_sm;
	unsigned last_sm;
	bool split_offset;     /* a branch keeps its offset's low byte in bits 16-23 */
	bool wide_integers;    /* MOV, SEL, ISETP, IMNMX and IADD have 64-bit forms */
	uint8_t uniform_zero;  /* the number of URZ */
	uint8_t system_scope;  /* bits 77-80 of a STRONG.SYS access */
	uint8_t address_delay; /* cycles from a result to a memory instruction that reads it */
	uint16_t stack_top;    /* where constant bank 0 holds a thread's first stack pointer */
	uint16_t block_size;   /* where it holds blockDim */
	uint16_t grid_size;
	uint16_t grid_id;
	uint16_t windows[2]; /* where it says at which generic addresses shared and local memory start */
};

/* Returns an SM's generation, or NULL if we cannot decode it. */
const struct generation *generation_of(unsigned sm);

#endif

/* The pending calls of one ring's lanes. A call is known by its number in its kernel, which has `bits` bits.
 *
 * A lane's latest calls are packed in one word, below a leading 1, with the very latest at the bottom. Older
 * ones lie in the ring's pool, in layers. Equal layers have one number, and share what lies below. */
#ifndef WARPGUARD_VERIFY_GPU_CALLS_H
#define WARPGUARD_VERIFY_GPU_CALLS_H

#include <stdint.h>

#include "base/array.h"
#include "wire/trace.h"

enum { NO_LAYER = 0, NO_CALLS = 1 };

struct call_stack {
	uint64_t latest;
	uint32_t older;
};

struct call {
	uint32_t number;
	uint64_t return_address; /* if its record has it, as only the first encoding's do; or 0 */
};

struct call_layer {
	uint32_t below;
	uint32_t calls;          /* packed */
	uint64_t return_address; /* a call that has one is a layer by itself */
};

/* A zeroed pool is empty. */
struct call_pool {
	ARRAY_OF(struct call_layer) layers; /* NO_LAYER is never used; each comes after the one below it */
	uint32_t *index;                    /* a hash table of their numbers */
	size_t index_size;
	size_t kept; /* by the last sweep */
};

static inline uint64_t low_bits(uint64_t word, unsigned bits)
{
	return word & ((UINT64_C(1) << bits) - 1);
}

/* Packs the word's last bits. */
static inline uint64_t packed_part(uint64_t word, unsigned bits)
{
	return UINT64_C(1) << bits | low_bits(word, bits);
}

/* False if there is no room for it. */
bool calls_push(struct call_pool *pool, struct call_stack *stack, unsigned bits, struct call call);
/* False if no call is pending. */
bool calls_pop(const struct call_pool *pool, struct call_stack *stack, unsigned bits, struct call *call);

/* A layer stays until a sweep. One is due when most may be of no lane any more. */
static inline bool calls_need_sweeping(const struct call_pool *pool)
{
	enum { LEAST_SWEPT = 1 << 14 };

	return pool->layers.count > LEAST_SWEPT && pool->layers.count > 2 * pool->kept;
}

/* `numbers` has a word for each layer, which is not 0 for those that lanes have. It gets their new numbers.
 */
void calls_sweep(struct call_pool *pool, uint32_t *numbers);

size_t calls_weight(const struct call_pool *pool);
void calls_free(struct call_pool *pool);

#endif

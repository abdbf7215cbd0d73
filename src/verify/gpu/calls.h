/* The pending calls of one ring's lanes. Equal stacks of calls have one number, and share what lies below. */
#ifndef WARPGUARD_VERIFY_GPU_CALLS_H
#define WARPGUARD_VERIFY_GPU_CALLS_H

#include <stdint.h>

#include "base/array.h"

enum { NO_CALL = 0 };

struct call {
	uint32_t below;
	uint32_t point;
	uint64_t return_address; /* if its record has it, as only the first encoding's do */
};

/* A zeroed pool is empty. */
struct call_pool {
	ARRAY_OF(struct call) calls; /* NO_CALL is never used; each comes after the one below it */
	uint32_t *index;             /* a hash table of their numbers */
	size_t index_size;
	size_t kept; /* by the last sweep */
};

/* Gives the call's number, or NO_CALL if there is no room for it. */
uint32_t calls_push(struct call_pool *pool, struct call call);

/* A call stays until a sweep. One is due when most may be of no lane any more. */
static inline bool calls_need_sweeping(const struct call_pool *pool)
{
	enum { LEAST_SWEPT = 1 << 14 };

	return pool->calls.count > LEAST_SWEPT && pool->calls.count > 2 * pool->kept;
}

/* `numbers` has a word for each call, which is not 0 for those that lanes are in. It gets their new numbers.
 */
void calls_sweep(struct call_pool *pool, uint32_t *numbers);

size_t calls_weight(const struct call_pool *pool);
void calls_free(struct call_pool *pool);

#endif

#include "verify/gpu/calls.h"

#include <stdlib.h>
#include <string.h>

#include "base/mix.h"

enum { MOST_CALLS = 1 << 23, LEAST_INDEX_SIZE = 64 };

/* Gives the call's slot in the index, or the empty one where it would be. */
static uint32_t *find_slot(const struct call_pool *pool, struct call call)
{
	size_t slot = mix((uint64_t)call.below << 32 | call.point, call.return_address);

	for (;; slot++) {
		uint32_t *number = &pool->index[slot & (pool->index_size - 1)];

		if (*number == NO_CALL || memcmp(&pool->calls.items[*number], &call, sizeof(call)) == 0)
			return number;
	}
}

static void drop_index(struct call_pool *pool)
{
	free(pool->index);
	pool->index = NULL;
	pool->index_size = 0;
}

/* The index is at most half full. */
static bool make_index(struct call_pool *pool)
{
	size_t size = LEAST_INDEX_SIZE;

	while (size < 2 * pool->calls.count)
		size *= 2;
	drop_index(pool);
	pool->index = array_new(size, sizeof(*pool->index));
	if (!pool->index)
		return false;
	pool->index_size = size;
	for (uint32_t i = NO_CALL + 1; i < pool->calls.count; i++)
		*find_slot(pool, pool->calls.items[i]) = i;
	return true;
}

uint32_t calls_push(struct call_pool *pool, struct call call)
{
	if (!pool->calls.count && !ARRAY_PUSH(&pool->calls, call))
		return NO_CALL;
	if (2 * pool->calls.count > pool->index_size && !make_index(pool))
		return NO_CALL;
	uint32_t *number = find_slot(pool, call);

	if (*number == NO_CALL && pool->calls.count < MOST_CALLS && ARRAY_PUSH(&pool->calls, call))
		*number = (uint32_t)pool->calls.count - 1;
	return *number;
}

void calls_sweep(struct call_pool *pool, uint32_t *numbers)
{
	struct call *calls = pool->calls.items;
	uint32_t kept = NO_CALL + 1;

	for (size_t i = pool->calls.count; --i > NO_CALL;)
		numbers[calls[i].below] |= numbers[i];
	numbers[NO_CALL] = NO_CALL;
	for (size_t i = NO_CALL + 1; i < pool->calls.count; i++) {
		if (!numbers[i])
			continue;
		calls[kept] = (struct call){numbers[calls[i].below], calls[i].point, calls[i].return_address};
		numbers[i] = kept++;
	}
	pool->kept = pool->calls.count = kept;
	drop_index(pool);
}

size_t calls_weight(const struct call_pool *pool)
{
	return pool->calls.capacity * sizeof(struct call) + pool->index_size * sizeof(*pool->index);
}

void calls_free(struct call_pool *pool)
{
	free(pool->calls.items);
	free(pool->index);
}

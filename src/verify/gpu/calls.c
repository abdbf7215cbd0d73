#include "verify/gpu/calls.h"

#include <stdlib.h>
#include <string.h>

#include "base/mix.h"

enum { MOST_LAYERS = 1 << 23, LEAST_INDEX_SIZE = 64, LAYER_BITS = 31, LATEST_BITS = 63 };

/* Gives the layer's slot in the index, or the empty one where it would be. */
static uint32_t *find_slot(const struct call_pool *pool, struct call_layer layer)
{
	size_t slot = mix((uint64_t)layer.below << 32 | layer.calls, layer.return_address);

	for (;; slot++) {
		uint32_t *number = &pool->index[slot & (pool->index_size - 1)];

		if (*number == NO_LAYER || memcmp(&pool->layers.items[*number], &layer, sizeof(layer)) == 0)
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

	while (size < 2 * pool->layers.count)
		size *= 2;
	drop_index(pool);
	pool->index = array_new(size, sizeof(*pool->index));
	if (!pool->index)
		return false;
	pool->index_size = size;
	for (uint32_t i = NO_LAYER + 1; i < pool->layers.count; i++)
		*find_slot(pool, pool->layers.items[i]) = i;
	return true;
}

/* Gives the layer's number, or NO_LAYER if there is no room for it. */
static uint32_t add_layer(struct call_pool *pool, struct call_layer layer)
{
	if (!pool->layers.count && !ARRAY_PUSH(&pool->layers, layer))
		return NO_LAYER;
	if (2 * pool->layers.count > pool->index_size && !make_index(pool))
		return NO_LAYER;
	uint32_t *number = find_slot(pool, layer);

	if (*number == NO_LAYER && pool->layers.count < MOST_LAYERS && ARRAY_PUSH(&pool->layers, layer))
		*number = (uint32_t)pool->layers.count - 1;
	return *number;
}

/* Moves the oldest of the latest calls to the pool, as many as a layer holds. */
static bool spill(struct call_pool *pool, struct call_stack *stack, unsigned bits, uint64_t return_address)
{
	unsigned all = packed_bits(stack->latest);
	unsigned kept = all > LAYER_BITS ? all - LAYER_BITS / bits * bits : 0;

	stack->older = add_layer(
		pool, (struct call_layer){stack->older, (uint32_t)(stack->latest >> kept), return_address});
	stack->latest = packed_part(stack->latest, kept);
	return stack->older != NO_LAYER;
}

bool calls_push(struct call_pool *pool, struct call_stack *stack, unsigned bits, struct call call)
{
	while (packed_bits(stack->latest) > (call.return_address ? 0 : LATEST_BITS - bits))
		if (!spill(pool, stack, bits, 0))
			return false;
	stack->latest = stack->latest << bits | call.number;
	return !call.return_address || spill(pool, stack, bits, call.return_address);
}

bool calls_pop(const struct call_pool *pool, struct call_stack *stack, unsigned bits, struct call *call)
{
	call->return_address = 0;
	if (stack->latest == NO_CALLS) {
		if (stack->older == NO_LAYER)
			return false;
		const struct call_layer *layer = &pool->layers.items[stack->older];

		*stack = (struct call_stack){layer->calls, layer->below};
		call->return_address = layer->return_address;
	}
	call->number = (uint32_t)low_bits(stack->latest, bits);
	stack->latest >>= bits;
	return true;
}

void calls_sweep(struct call_pool *pool, uint32_t *numbers)
{
	struct call_layer *layers = pool->layers.items;
	uint32_t kept = NO_LAYER + 1;

	for (size_t i = pool->layers.count; --i > NO_LAYER;)
		numbers[layers[i].below] |= numbers[i];
	numbers[NO_LAYER] = NO_LAYER;
	for (size_t i = NO_LAYER + 1; i < pool->layers.count; i++) {
		if (!numbers[i])
			continue;
		layers[kept] = layers[i];
		layers[kept].below = numbers[layers[i].below];
		numbers[i] = kept++;
	}
	pool->kept = pool->layers.count = kept;
	drop_index(pool);
}

size_t calls_weight(const struct call_pool *pool)
{
	return pool->layers.capacity * sizeof(struct call_layer) + pool->index_size * sizeof(*pool->index);
}

void calls_free(struct call_pool *pool)
{
	free(pool->layers.items);
	free(pool->index);
}

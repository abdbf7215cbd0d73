#include "rewrite/token.h"

/* The multipliers are odd and large, so that no product loses bits. */
static uint32_t key_part(const struct binding *binding, uint32_t part)
{
	return binding->key[part] | (part ? 0x80000001U : 0);
}

uint32_t hole_value(const struct binding *binding, struct hole hole)
{
	switch (hole.kind) {
	case HOLE_RING_LOW:
		return (uint32_t)binding->ring;
	case HOLE_RING_HIGH:
		return (uint32_t)(binding->ring >> 32);
	case HOLE_TRACE_LOW:
		return (uint32_t)binding->trace;
	case HOLE_TRACE_HIGH:
		return (uint32_t)(binding->trace >> 32);
	case HOLE_COUNTERS_LOW:
		return (uint32_t)binding->counters;
	case HOLE_COUNTERS_HIGH:
		return (uint32_t)(binding->counters >> 32);
	case HOLE_KERNEL:
		return (hole.argument & ~(uint32_t)TRACE_NUMBER_MASK) |
		       ((hole.argument + binding->first_kernel) & TRACE_NUMBER_MASK);
	case HOLE_IMAGE:
		return binding->image;
	default:
		return key_part(binding, hole.argument);
	}
}

void emit_token(struct assembler *as, unsigned to, unsigned work, unsigned context, struct source low,
                unsigned high)
{
	if (high != RZ)
		emit_multiply_add(as, work, high, HOLE(HOLE_KEY, 3), context);
	emit_multiply_add_wide(as, work, high != RZ ? work : context, HOLE(HOLE_KEY, 1), RZ);
	emit_logic(as, work, LOGIC_XOR, work, low, work + 1);
	emit_multiply_add_wide(as, work, work, HOLE(HOLE_KEY, 2), RZ);
	emit_logic(as, to, LOGIC_XOR, work, HOLE(HOLE_KEY, 0), work + 1);
}

static uint32_t fold(uint32_t x, uint32_t key)
{
	uint64_t product = (uint64_t)x * key;

	return (uint32_t)product ^ (uint32_t)(product >> 32);
}

uint32_t token_of(const struct binding *binding, uint32_t context, uint64_t address)
{
	uint32_t x = context + (uint32_t)(address >> 32) * key_part(binding, 3);

	return fold(fold(x, key_part(binding, 1)) ^ (uint32_t)address, key_part(binding, 2)) ^
	       key_part(binding, 0);
}

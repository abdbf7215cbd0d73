#include "verify/gpu/known.h"

#include <stdlib.h>
#include <sys/param.h>

enum { LEAST_INDEX_BITS = 9, GROWTH_BITS = 4, MOST_INDEX_BITS = 17, SLOTS_PER_ENTRY = 8 };

static size_t capacity_of(const struct known_stretches *known)
{
	return known->index ? ((size_t)1 << (64 - known->index_shift)) / SLOTS_PER_ENTRY : 0;
}

static void forget(struct known_stretches *known)
{
	free(known->entries);
	free(known->index);
	known->entries = NULL;
	known->index = NULL;
}

static bool begin_anew(struct known_stretches *known)
{
	unsigned bits =
		known->index ? MIN(64 - known->index_shift + GROWTH_BITS, MOST_INDEX_BITS) : LEAST_INDEX_BITS;
	size_t slots = (size_t)1 << bits;

	forget(known);
	known->entries = malloc(slots / SLOTS_PER_ENTRY * sizeof(*known->entries));
	known->index = array_new(slots + KNOWN_PROBES, sizeof(*known->index));
	known->count = 1;
	known->index_shift = 64 - bits;
	if (!known->entries || !known->index)
		forget(known);
	return known->index != NULL;
}

void known_add(struct known_stretches *known, const struct replay_route *route, struct known_stretch stretch,
               const struct known_trial *trial, const struct party *to)
{
	const struct party *from = &trial->from;

	if (trial->uses_pool || (known->count >= capacity_of(known) && !begin_anew(known)))
		return;
	uint16_t *slot = &known->index[known_slot(known, route, stretch.way, from)];

	for (unsigned probe = 1; probe < KNOWN_PROBES && *slot; probe++)
		slot++;
	stretch.from = route->serial + from->position;
	stretch.to = to->position;
	stretch.popped_bits = (uint8_t)(packed_bits(from->calls.latest) - packed_bits(trial->untouched));
	stretch.pushed_bits = (uint8_t)(packed_bits(to->calls.latest) - packed_bits(trial->untouched));
	stretch.popped_mask = low_bits(UINT64_MAX, stretch.popped_bits);
	stretch.popped = from->calls.latest & stretch.popped_mask;
	stretch.most_left = (UINT64_MAX >> stretch.pushed_bits) - 1;
	stretch.pushed = low_bits(to->calls.latest, stretch.pushed_bits);
	*slot = (uint16_t)known->count;
	known->entries[known->count++] = stretch;
}

size_t knowledge_weight(const struct knowledge *knowledge)
{
	return (capacity_of(&knowledge->histories) + capacity_of(&knowledge->pieces)) *
	       (sizeof(struct known_stretch) + SLOTS_PER_ENTRY * sizeof(uint16_t));
}

void knowledge_free(struct knowledge *knowledge)
{
	forget(&knowledge->histories);
	forget(&knowledge->pieces);
}

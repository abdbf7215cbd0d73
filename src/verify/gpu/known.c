#include "verify/gpu/known.h"

#include <stdlib.h>

enum { LEAST_INDEX_BITS = 8, MOST_INDEX_BITS = 16, SLOTS_PER_ENTRY = 8 };

static size_t capacity_of(const struct known_stretches *known)
{
	return known->index ? ((size_t)1 << known->index_bits) / SLOTS_PER_ENTRY : 0;
}

static bool begin_anew(struct known_stretches *known)
{
	unsigned bits =
		known->index ? known->index_bits + (known->index_bits < MOST_INDEX_BITS) : LEAST_INDEX_BITS;
	size_t slots = (size_t)1 << bits;

	known_free(known);
	known->entries = malloc(slots / SLOTS_PER_ENTRY * sizeof(*known->entries));
	known->index = array_new(slots + KNOWN_PROBES, sizeof(*known->index));
	known->count = 1;
	known->index_bits = bits;
	if (!known->entries || !known->index)
		known_free(known);
	return known->index != NULL;
}

void known_add(struct known_stretches *known, const struct replay_route *route, struct known_stretch stretch,
               const struct known_trial *trial, const struct party *to)
{
	const struct party *from = &trial->from;

	if (trial->uses_pool || (known->count >= capacity_of(known) && !begin_anew(known)))
		return;
	uint16_t *slot = &known->index[known_slot(known, route, stretch.history, from)];

	for (unsigned probe = 1; probe < KNOWN_PROBES && *slot; probe++)
		slot++;
	stretch.route = route->serial;
	stretch.from = from->position;
	stretch.to = to->position;
	stretch.popped_bits = (uint8_t)(packed_bits(from->calls.latest) - packed_bits(trial->untouched));
	stretch.pushed_bits = (uint8_t)(packed_bits(to->calls.latest) - packed_bits(trial->untouched));
	stretch.popped = low_bits(from->calls.latest, stretch.popped_bits);
	stretch.pushed = low_bits(to->calls.latest, stretch.pushed_bits);
	*slot = (uint16_t)known->count;
	known->entries[known->count++] = stretch;
}

size_t known_weight(const struct known_stretches *known)
{
	return capacity_of(known) * (sizeof(*known->entries) + SLOTS_PER_ENTRY * sizeof(*known->index));
}

void known_free(struct known_stretches *known)
{
	free(known->entries);
	free(known->index);
	known->entries = NULL;
	known->index = NULL;
}

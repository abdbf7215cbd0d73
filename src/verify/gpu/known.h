/* Stretches that have been replayed, and found good. The same bits from the same position always return from
 * the same calls and leave the same ones pending, whatever lies below those. So a recursion that meets ever
 * new stacks of calls still meets few new stretches. */
#ifndef WARPGUARD_VERIFY_GPU_KNOWN_H
#define WARPGUARD_VERIFY_GPU_KNOWN_H

#include "verify/gpu/party.h"

struct known_stretch {
	uint64_t way;    /* known_way() */
	uint64_t from;   /* its route's serial number, plus the position */
	uint64_t popped; /* a lane's latest calls, under `popped_mask` */
	uint64_t popped_mask;
	uint64_t pushed;
	uint64_t most_left; /* of the latest calls, less 1: with more, the pushed ones have no room */
	uint32_t to;
	uint8_t used; /* a piece's last step may lack bits, and is then left to the next piece */
	uint8_t popped_bits;
	uint8_t pushed_bits;
};

/* It starts zeroed. It grows to a bound, and then begins anew. */
struct known_stretches {
	struct known_stretch *entries; /* the first is never used */
	uint32_t count;
	uint16_t *index;      /* a hash table of the entries' numbers */
	unsigned index_shift; /* 64, less the bits of a slot's number */
};

/* What one thread knows. It holds for any ring, and so stays in the cache of that thread's core. */
struct knowledge {
	struct known_stretches histories;
	struct known_stretches pieces;
};

enum { KNOWN_PROBES = 4 };

/* A stretch ends at the place. A piece has the place 0. */
static inline uint64_t known_way(uint32_t history, uint32_t place)
{
	return (uint64_t)history << 32 | place;
}

/* The latest call is in the hash because a proven return has no bits that say where it goes. */
static inline size_t known_slot(const struct known_stretches *known, const struct replay_route *route,
                                uint64_t way, const struct party *from)
{
	uint64_t key =
		way ^ (route->serial + from->position) << 12 ^ (from->calls.latest & route->call_mask) << 24;

	return (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> known->index_shift;
}

/* Takes the party along the way, if that is known. Else it gives NULL. */
static inline const struct known_stretch *known_follow(const struct known_stretches *known,
                                                       const struct replay_route *route, uint64_t way,
                                                       struct party *party)
{
	if (!known->index)
		return NULL;
	const uint16_t *slot = &known->index[known_slot(known, route, way, party)];

	for (const uint16_t *end = slot + KNOWN_PROBES; slot < end && *slot; slot++) {
		const struct known_stretch *stretch = &known->entries[*slot];

		if (stretch->way != way || stretch->from != route->serial + party->position ||
		    (party->calls.latest & stretch->popped_mask) != stretch->popped)
			continue;
		uint64_t left = party->calls.latest >> stretch->popped_bits;

		if (left - 1 > stretch->most_left)
			return NULL;
		party->position = stretch->to;
		party->calls.latest = left << stretch->pushed_bits | stretch->pushed;
		return stretch;
	}
	return NULL;
}

/* What a party has done to its calls since it stood somewhere. */
struct known_trial {
	struct party from;
	uint64_t untouched; /* of the latest calls */
	bool uses_pool;
};

static inline struct known_trial known_begin(const struct party *party)
{
	return (struct known_trial){*party, party->calls.latest, false};
}

/* The party has returned so far that its latest calls were these. */
static inline void known_note(struct known_trial *trial, const struct party *party, uint64_t lowest)
{
	trial->untouched = lowest < trial->untouched ? lowest : trial->untouched;
	trial->uses_pool |= party->calls.older != trial->from.calls.older;
}

/* `stretch` has the way, and a piece the bits used. One that has used the pool is not kept. */
void known_add(struct known_stretches *known, const struct replay_route *route, struct known_stretch stretch,
               const struct known_trial *trial, const struct party *to);
size_t knowledge_weight(const struct knowledge *knowledge);
void knowledge_free(struct knowledge *knowledge);

#endif

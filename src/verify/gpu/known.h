/* Stretches that have been replayed, and found good. The same bits from the same position always return from
 * the same calls and leave the same ones pending, whatever lies below those. So a recursion that meets ever
 * new stacks of calls still meets few new stretches. */
#ifndef WARPGUARD_VERIFY_GPU_KNOWN_H
#define WARPGUARD_VERIFY_GPU_KNOWN_H

#include "verify/gpu/party.h"

struct known_stretch {
	uint64_t route; /* its serial number */
	uint32_t history;
	uint32_t from;
	uint32_t to;
	uint32_t place;      /* at which it ends, or 0 for a piece */
	uint8_t used;        /* a piece's last step may lack bits, and is then left to the next piece */
	uint8_t popped_bits; /* of a lane's latest calls */
	uint8_t pushed_bits;
	uint64_t popped;
	uint64_t pushed;
};

/* It starts zeroed. It grows to a bound, and then begins anew. */
struct known_stretches {
	struct known_stretch *entries; /* the first is never used */
	uint32_t count;
	uint16_t *index; /* a hash table of the entries' numbers */
	unsigned index_bits;
};

enum { KNOWN_PROBES = 4 };

/* The latest call is in the hash because a proven return has no bits that say where it goes. */
static inline size_t known_slot(const struct known_stretches *known, const struct replay_route *route,
                                uint32_t history, const struct party *from)
{
	uint64_t key = (uint64_t)history << 32 ^ (from->calls.latest & route->call_mask) << 24 ^
	               route->serial << 12 ^ from->position;

	return (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - known->index_bits);
}

/* Takes the party through the history, if that is known to end at the place. Else it gives NULL. */
static inline const struct known_stretch *known_follow(const struct known_stretches *known,
                                                       const struct replay_route *route, uint32_t history,
                                                       uint32_t place, struct party *party)
{
	if (!known->index)
		return NULL;
	const uint16_t *slot = &known->index[known_slot(known, route, history, party)];

	for (const uint16_t *end = slot + KNOWN_PROBES; slot < end && *slot; slot++) {
		const struct known_stretch *stretch = &known->entries[*slot];
		uint64_t rest = party->calls.latest >> stretch->popped_bits;
		uint64_t pushed = rest << stretch->pushed_bits;

		if (stretch->history != history || stretch->from != party->position ||
		    stretch->route != route->serial || stretch->place != place ||
		    (rest << stretch->popped_bits | stretch->popped) != party->calls.latest)
			continue;
		if (!rest || pushed >> stretch->pushed_bits != rest)
			return NULL;
		party->position = stretch->to;
		party->calls.latest = pushed | stretch->pushed;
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

/* `stretch` has the history, and the place or the bits used. One that has used the pool is not kept. */
void known_add(struct known_stretches *known, const struct replay_route *route, struct known_stretch stretch,
               const struct known_trial *trial, const struct party *to);
size_t known_weight(const struct known_stretches *known);
void known_free(struct known_stretches *known);

#endif

/* Rebuilds the stretch of path that a history stands for (see wire/trace.h), and takes a party along it. */
#ifndef WARPGUARD_VERIFY_GPU_STRETCHES_H
#define WARPGUARD_VERIFY_GPU_STRETCHES_H

#include "verify/gpu/party.h"

struct known_stretch {
	uint64_t route; /* its serial number */
	uint32_t history;
	uint32_t from_position;
	uint32_t from_call;
	uint32_t position;
	uint32_t call;
	uint32_t used; /* a piece's last step may lack bits, and is then left to the next piece */
};

/* Stretches that have been replayed, and found good. It grows while that would save replays. */
struct stretch_cache {
	struct known_stretch *entries; /* by a hash; NULL until there is one */
	unsigned bits;
	size_t misses; /* since it last grew */
};

/* What the warps of one ring share. */
struct trail {
	struct call_pool pool;
	struct stretch_cache histories;
	struct stretch_cache pieces;
	struct path_watcher watcher;
};

static inline struct known_stretch *stretch_slot(const struct stretch_cache *cache,
                                                 const struct replay_route *route, uint32_t history,
                                                 const struct party *from)
{
	uint64_t key = ((uint64_t)from->call << 32 | from->position) * UINT64_C(0x9e3779b97f4a7c15) +
	               (route->serial << 32 | history) * UINT64_C(0xd6e8feb86659fd93);

	return &cache->entries[key >> (64 - cache->bits)];
}

static inline const struct known_stretch *stretch_recall(const struct stretch_cache *cache,
                                                         const struct replay_route *route, uint32_t history,
                                                         const struct party *from)
{
	const struct known_stretch *known = cache->entries ? stretch_slot(cache, route, history, from) : NULL;

	return known && known->history == history && known->from_position == from->position &&
	                       known->from_call == from->call && known->route == route->serial
	               ? known
	               : NULL;
}

/* Whether the party stands at the step, with no point to pass first. */
static inline bool stands_at(const struct step *step, uint32_t position)
{
	return step->point != NO_POINT && position == step->first_position;
}

/* party_follow(), which the watcher hears of. */
enum party_fate trail_follow(const struct replay_route *route, const struct taken *taken, struct trail *trail,
                             struct party *party);
/* Takes the party through the record's history, which must end at its step. If it does not go on, `failed`
 * gets the step at which it stopped. */
enum party_fate stretch_follow(const struct replay_route *route, const struct taken *taken,
                               struct trail *trail, struct party *party, struct taken *failed);

/* calls_sweep(), after which no stretch is known. */
void trail_sweep(struct trail *trail, uint32_t *numbers);
size_t trail_weight(const struct trail *trail);
void trail_free(struct trail *trail);

#endif

/* Rebuilds the stretch of path that a history stands for (see wire/trace.h), and takes a party along it. */
#ifndef WARPGUARD_VERIFY_GPU_STRETCHES_H
#define WARPGUARD_VERIFY_GPU_STRETCHES_H

#include "verify/gpu/party.h"

enum { KNOWN_STRETCH_BITS = 12 };

/* A stretch that has been replayed, and found good. It holds both of its calls. */
struct known_stretch {
	const struct replay_route *route; /* which may be gone */
	uint64_t serial;
	uint32_t history;
	uint32_t from_position;
	uint32_t from_call;
	uint32_t position;
	uint32_t call;
};

/* What the warps of one ring share. */
struct trail {
	struct call_pool pool;
	struct known_stretch *known; /* by a hash; NULL until there is one */
	struct path_watcher watcher;
};

/* party_follow(), which the watcher hears of. */
enum party_fate trail_follow(const struct replay_route *route, const struct taken *taken, struct trail *trail,
                             struct party *party);
/* Takes the party through the record's history, which must end at its step. Where the party fails on the way,
 * `taken` becomes that step. */
enum party_fate stretch_follow(const struct replay_route *route, struct taken *taken, struct trail *trail,
                               struct party *party);

size_t trail_weight(const struct trail *trail);
void trail_free(struct trail *trail);

#endif

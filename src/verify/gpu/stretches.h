/* Rebuilds the stretch of path that a history stands for (see wire/trace.h), and takes a party along it. */
#ifndef WARPGUARD_VERIFY_GPU_STRETCHES_H
#define WARPGUARD_VERIFY_GPU_STRETCHES_H

#include "verify/gpu/known.h"

/* What the warps of one ring share. */
struct trail {
	struct call_pool pool;
	struct known_stretches histories;
	struct known_stretches pieces;
	struct path_watcher watcher;
};

/* Where a history that takes nothing but branches leads, or else the route's dead end. It has no jump, so the
 * processor works on several records at once. */
static inline uint32_t after_branches(const struct replay_route *route, uint32_t position, uint32_t history)
{
#pragma GCC unroll 8
	for (int shift = 32 - HOP_BITS; shift >= 0; shift -= HOP_BITS) {
		uint32_t head = history >> shift;
		uint32_t whole = (head | HOP_ROW / 2) % HOP_ROW;

		position = route_hop(route, position, head < whole ? head : whole);
	}
	return position;
}

/* Takes the party through a history that needs no replay to be sure that it ends at the place. If this gives
 * false, it has done nothing. */
static inline bool stretch_skip(const struct replay_route *route, uint32_t history, uint32_t place,
                                const struct trail *trail, struct party *party)
{
	if (trail->watcher.taken || !history || party->position == NO_POINT)
		return false;
	if (route->hops) {
		uint32_t position = after_branches(route, party->position, history);

		if (route->stops[position] == place) {
			party->position = position;
			return true;
		}
	}
	return known_follow(&trail->histories, route, history, place, party) != NULL;
}

/* party_follow(), which the watcher hears of. */
enum party_fate trail_follow(const struct replay_route *route, const struct taken *taken, struct trail *trail,
                             struct party *party);
/* Takes the party through the record's history, which must end at its step. If it does not go on, `failed`
 * gets the step at which it stopped. */
enum party_fate stretch_follow(const struct replay_route *route, const struct taken *taken,
                               struct trail *trail, struct party *party, struct taken *failed);

size_t trail_weight(const struct trail *trail);
void trail_free(struct trail *trail);

#endif

/* Rebuilds the stretch of path that a history stands for (see wire/trace.h), and takes a party along it. */
#ifndef WARPGUARD_VERIFY_GPU_STRETCHES_H
#define WARPGUARD_VERIFY_GPU_STRETCHES_H

#include "verify/gpu/known.h"

/* What the warps of one ring share. */
struct trail {
	struct call_pool pool;
	struct knowledge *knowledge; /* of the thread that replays it now */
	struct path_watcher watcher;
};

/* Takes the party through a history that needs no replay to be sure that it ends at the place. If this gives
 * false, it has done nothing. */
static inline bool stretch_skip(const struct replay_route *route, uint32_t history, uint32_t place,
                                const struct trail *trail, struct party *party)
{
	if (!history || party->position == NO_POINT)
		return false;
	if (route->hops) {
		const struct step *step = route_step(route, place);

		if (route_after_branches(route, party->position, history) == step->first_position) {
			/* Not from the hops, so that the next record need not wait for them. */
			party->position = *(const volatile uint32_t *)&step->first_position;
			return true;
		}
	}
	return known_follow(&trail->knowledge->histories, route, known_way(history, place), party) != NULL;
}

/* party_follow(), which the watcher hears of. */
enum party_fate trail_follow(const struct replay_route *route, const struct taken *taken, struct trail *trail,
                             struct party *party);
/* Takes the party through the record's history, which must end at its step. If it does not go on, `failed`
 * gets the step at which it stopped. */
enum party_fate stretch_follow(const struct replay_route *route, const struct taken *taken,
                               struct trail *trail, struct party *party, struct taken *failed);

#endif

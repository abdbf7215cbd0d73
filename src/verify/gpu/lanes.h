/* Follows one warp's lanes along a route. Lanes that agree in position and in pending calls are one party,
 * so a converged warp costs no more than a lane. */
#ifndef WARPGUARD_VERIFY_GPU_LANES_H
#define WARPGUARD_VERIFY_GPU_LANES_H

#include "verify/gpu/replay.h"
#include "verify/gpu/stretches.h"

enum { WARP_LANES = 32, FEW_PARTIES = 4 };

/* The lanes of a warp that have entered together, and so share a ticket. */
struct warp {
	const struct replay_route *route;
	uint32_t ticket;
	uint32_t next;    /* in its list */
	uint32_t running; /* lanes; those in no party are no longer judged */
	uint32_t party_count;
	struct party *many; /* takes the place of `few` once that is too small */
	struct party few[FEW_PARTIES];
	uint32_t kernel;
	uint32_t grid;
	uint32_t number;
	uint32_t threads; /* 0 unless it is running */
	bool is_partial;  /* its lanes are not the first ones of a warp */
	bool is_counted;  /* it has sent a history, so the device tallies its threads */
	bool began_again; /* it has strayed to its kernel's entry, and announced its grid a second time */
};

static inline struct party *parties_of(struct warp *warp)
{
	return warp->many ? warp->many : warp->few;
}

/* Takes the usual case: a warp that is one party sends a history that is known. If this gives false, it has
 * done nothing. */
static inline bool warp_take_known(struct warp *warp, const struct trace_record *record,
                                   const struct trail *trail)
{
	struct party *party = parties_of(warp);

	if (warp->party_count != 1 || party->lanes != record->lanes)
		return false;
	const struct known_stretch *known =
		stretch_recall(&trail->histories, warp->route, record->value, party);

	if (!known || !stands_at(route_step(warp->route, record->tag & TRACE_NUMBER_MASK), known->position))
		return false;
	party->position = known->position;
	party->call = known->call;
	return true;
}

void warp_take(struct warp *warp, const struct taken *taken, struct trail *trail,
               struct replay_findings *findings);
/* Stops judging all the warp's lanes, and frees what they held. */
void warp_abandon(struct warp *warp);

#endif

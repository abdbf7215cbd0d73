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

/* False if memory ran out. */
bool warp_widen(struct warp *warp);

static inline bool warp_has_room(struct warp *warp)
{
	return warp->party_count != (warp->many ? WARP_LANES + 1 : FEW_PARTIES) || warp_widen(warp);
}

/* Lanes that send together mostly arrive together, and send again together. So the party that arrived last
 * comes first, where it is soonest found, and takes in those that agree with it. */
static inline void warp_add_party(struct warp *warp, struct party party)
{
	struct party *parties = parties_of(warp);

	if (warp->party_count && parties_agree(parties, &party)) {
		parties->lanes |= party.lanes;
		return;
	}
	parties[warp->party_count++] = *parties;
	*parties = party;
}

/* Takes the usual case: lanes of one party send a stretch that needs no replay. If this gives false, it has
 * done nothing. */
static inline bool warp_take_quickly(struct warp *warp, const struct trace_record *record,
                                     const struct trail *trail)
{
	if (!warp_has_room(warp))
		return false;
	struct party *parties = parties_of(warp);
	struct party *end = parties + warp->party_count;
	struct party *from = parties;

	while (from < end && !(from->lanes & record->lanes))
		from++;
	if (from == end || record->lanes & ~from->lanes)
		return false;
	struct party to = {record->lanes, from->position, from->calls};

	if (!stretch_skip(warp->route, record->value, record->tag & TRACE_NUMBER_MASK, trail, &to))
		return false;
	if (from == parties && from->lanes == to.lanes) {
		*from = to;
		return true;
	}
	if (!(from->lanes &= ~to.lanes))
		*from = parties[--warp->party_count];
	warp_add_party(warp, to);
	return true;
}

void warp_take(struct warp *warp, const struct taken *taken, struct trail *trail,
               struct replay_findings *findings);
/* Stops judging all the warp's lanes, and frees what they held. */
void warp_abandon(struct warp *warp);

#endif

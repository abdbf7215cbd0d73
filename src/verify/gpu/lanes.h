/* Follows one warp's lanes along a route. Lanes that agree in position and in pending calls are one party,
 * so a converged warp costs no more than a lane. Where lanes part and meet cannot be predicted, so parties
 * are found, split and joined with no jump. */
#ifndef WARPGUARD_VERIFY_GPU_LANES_H
#define WARPGUARD_VERIFY_GPU_LANES_H

#include "verify/gpu/replay.h"
#include "verify/gpu/stretches.h"

enum { WARP_LANES = 32 };

typedef uint32_t seat_words __attribute__((vector_size(16)));
typedef uint8_t seat_bytes __attribute__((vector_size(16)));

/* The lanes of a warp that have entered together, and so share a ticket. */
struct warp {
	const struct replay_route *route;
	uint32_t ticket;
	uint32_t next;    /* in its list */
	uint32_t running; /* lanes; those in no party are no longer judged */
	uint32_t seated;  /* a bit for each party that has lanes */
	uint32_t newest;  /* the party that lanes last joined */
	bool is_partial;  /* its lanes are not the first ones of a warp */
	bool is_counted;  /* it has sent a history, so the device tallies its threads */
	bool began_again; /* it has strayed to its kernel's entry, and announced its grid a second time */
	union {
		uint8_t of[8][4]; /* by a lane's bit and byte in a mask: its party, if it has one */
		seat_bytes halves[2];
	} seats;
	uint32_t kernel;
	uint32_t grid;
	uint32_t number;
	uint32_t threads; /* 0 unless it is running */
	struct party parties[WARP_LANES];
};

/* Gives the party of the first of the lanes. If that lane has none, it gives one that lacks it. */
static inline uint32_t warp_seat(const struct warp *warp, uint32_t lanes)
{
	unsigned lane = (unsigned)__builtin_ctz(lanes);

	return warp->seats.of[lane % 8][lane / 8];
}

static inline void warp_unseat(struct warp *warp, uint32_t seat, uint32_t lanes)
{
	warp->parties[seat].lanes &= ~lanes;
	warp->seated &= ~((uint32_t)!warp->parties[seat].lanes << seat);
}

/* Its lanes are in no other. Lanes that send together mostly arrive together, and send again together. So
 * they join those that arrived last, if they agree. */
static inline void warp_add_party(struct warp *warp, struct party party)
{
	static const seat_words bits[2] = {{0x01010101, 0x02020202, 0x04040404, 0x08080808},
	                                   {0x10101010, 0x20202020, 0x40404040, 0x80808080}};
	uint32_t vacant = (uint32_t)__builtin_ctz(~warp->seated);
	uint32_t joins = -(uint32_t)parties_agree(&warp->parties[warp->newest], &party);
	uint32_t seat = vacant ^ ((vacant ^ warp->newest) & joins);
	seat_bytes all = (seat_bytes)((seat_words){0} + seat * 0x01010101);

	for (int half = 0; half < 2; half++) {
		seat_bytes stay = (seat_bytes)((seat_bytes)(bits[half] & party.lanes) == 0);

		warp->seats.halves[half] = (warp->seats.halves[half] & stay) | (all & ~stay);
	}
	party.lanes |= warp->parties[seat].lanes;
	warp->parties[seat] = party;
	warp->seated |= UINT32_C(1) << seat;
	warp->newest = seat;
}

/* Takes the usual case: lanes of one party send a stretch that needs no replay. With `exits` it ends at an
 * exit, which they take. If this gives false, it has done nothing. */
static inline bool warp_take_quickly(struct warp *warp, const struct trace_record *record,
                                     const struct trail *trail, bool exits)
{
	uint32_t place = record->tag & TRACE_NUMBER_MASK;
	uint32_t lanes = record->lanes;

	if (!lanes)
		return false;
	uint32_t seat = warp_seat(warp, lanes);
	struct party *from = &warp->parties[seat];
	struct party to = {lanes, from->position, from->calls};

	if (lanes & ~from->lanes || !stretch_skip(warp->route, record->value, place, trail, &to) ||
	    (exits && route_step(warp->route, place)->kind != POINT_EXIT))
		return false;
	if (!exits && lanes == warp->running) {
		*from = to;
		return true;
	}
	warp_unseat(warp, seat, lanes);
	if (!exits)
		warp_add_party(warp, to);
	return true;
}

void warp_take(struct warp *warp, const struct taken *taken, struct trail *trail,
               struct replay_findings *findings);
/* Stops judging all the warp's lanes. */
void warp_abandon(struct warp *warp);

#endif

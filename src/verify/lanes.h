/* Follows one warp's lanes along a route. Lanes that agree in position and in pending calls are one party,
 * so a converged warp costs no more than a lane. */
#ifndef WARPGUARD_VERIFY_LANES_H
#define WARPGUARD_VERIFY_LANES_H

#include "verify/replay.h"

enum { WARP_LANES = 32, NO_CALL = 0 };

/* A pending call. Stacks share the calls that they have in common. */
struct call {
	uint32_t below; /* or the next free one */
	uint32_t users;
	uint32_t point;
	uint64_t return_address; /* if the point records it */
};

struct call_pool {
	ARRAY_OF(struct call) calls; /* NO_CALL is never used */
	uint32_t free;
};

struct party {
	uint32_t lanes;
	uint32_t position;
	uint32_t call;
};

struct warp {
	const struct route *route;
	struct party *others; /* room for all but the first, once there are any */
	struct party first;
	uint32_t other_count;
	uint32_t running; /* lanes; those in no party are no longer judged */
	uint32_t ticket;
	uint32_t kernel;
	uint32_t grid;
	uint32_t number;
	uint32_t threads; /* 0 in an empty slot */
};

/* A record, with those that went before it. */
struct taken {
	const struct step *step;
	uint32_t place;
	uint32_t lanes;
	uint64_t value;
	uint32_t callee;
};

void warp_take(struct warp *warp, const struct taken *taken, struct call_pool *pool,
               struct replay_findings *findings);
/* Stops judging all its lanes, and frees what they held. */
void warp_abandon(struct warp *warp, struct call_pool *pool);

#endif

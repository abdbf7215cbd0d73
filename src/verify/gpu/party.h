/* Takes a party, lanes that agree in position and in pending calls, through one point of a route. */
#ifndef WARPGUARD_VERIFY_GPU_PARTY_H
#define WARPGUARD_VERIFY_GPU_PARTY_H

#include "verify/gpu/calls.h"
#include "verify/gpu/route.h"

struct party {
	uint32_t lanes;
	uint32_t position;
	struct call_stack calls;
};

enum target_form {
	TARGET_IN_FULL, /* an offset or an address, in `value` */
	TARGET_NAMED,   /* a place, in `named` */
	TARGET_PROVEN,  /* a return that can only go to the pending call */
};

/* A record, with those that went before it; or one step of its history. */
struct taken {
	const struct step *step;
	uint32_t lanes;
	enum target_form form;
	uint64_t value;
	uint32_t named;
	uint32_t history;
	bool is_in_history;
	bool has_history;
	bool stays;  /* the lanes have come to the step, and not yet taken it */
	bool astray; /* their history does not lead there */
};

enum party_fate { GOES_ON, EXITS, DIVERTED, TOO_DEEP, UNNAMED };

static inline bool parties_agree(const struct party *a, const struct party *b)
{
	return !((a->position ^ b->position) | (a->calls.latest ^ b->calls.latest) |
	         (a->calls.older ^ b->calls.older));
}

/* Gives the one of `count` targets of the graph, from `first` on, to which the lanes went; or NULL. */
const struct graph_target *taken_target(const struct replay_route *route, const struct taken *taken,
                                        uint32_t first, uint32_t count);
/* Leaves the party as it was, unless it goes on. */
enum party_fate party_follow(const struct replay_route *route, const struct taken *taken,
                             struct call_pool *pool, struct party *party);

#endif

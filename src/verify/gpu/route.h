/* A kernel's graph, laid out for replay at one level, for the cubin that one prover loaded.
 *
 * Between two records a lane has a position. At block level it stands for the next point on the lane's way,
 * and the lane may take that point or any that it comes to by passing it. At function level it stands for
 * the lane's function. Either way the positions from which a point can be taken are one range of numbers. */
#ifndef WARPGUARD_VERIFY_GPU_ROUTE_H
#define WARPGUARD_VERIFY_GPU_ROUTE_H

#include <stdatomic.h>

#include "gpu/analysis/graph.h"
#include "gpu/sass/instruction.h"
#include "wire/trace.h"

/* All that replay needs of a branch or an exit. */
struct step {
	uint32_t place;
	uint32_t first_position;
	uint32_t position_count;
	uint32_t next;  /* the position after it: for a call, once that has returned */
	uint32_t point; /* NO_POINT in the step that stands for none */
	uint32_t call;  /* its number, if it is a call */
	enum point_kind kind;
};

/* One of the prover's codes. */
struct route_code {
	uint32_t position; /* from which it can be read */
	uint32_t bits;     /* at the top of the word */
	uint32_t length;
	uint32_t point;
	uint32_t target;
};

struct replay_route {
	const struct kernel_graph *graph;
	uint64_t serial; /* no other route has had it, or any number up to it plus a position */
	enum level level;
	uint32_t *places;    /* by section */
	uint32_t *positions; /* by point */
	struct step *steps;  /* by point, and then one that no lane can take */
	uint32_t *index;     /* a hash table of their numbers, by place */
	unsigned index_bits;
	struct route_code *codes; /* in the order of their positions and bits */
	uint32_t *first_codes;    /* by position, and one more */
	uint32_t *calls;          /* their points, by their numbers */
	unsigned call_bits;
	uint64_t call_mask;
	/* These two are by position, at block level: its point, and its hops. */
	uint32_t *points;
	uint32_t *hops;
	atomic_bool *taken; /* by target, if they are learned: any ring's replay may set them */
	bool is_excluded;   /* the user left the kernel out, and it is traced only for the code that it shares
	                     */
};

/* Hears of each point that was taken, in each lane's order. */
struct path_watcher {
	void (*taken)(void *context, uint32_t place, uint32_t lanes);
	void *context;
};

/* Borrows the graph. Fails if the places do not fit it. */
struct replay_route *route_new(const struct kernel_graph *graph, enum level level,
                               const struct section_place *places, size_t place_count, struct error *err);
/* Takes the prover's list of codes, as in wire/trace.h, once and before any replay. They only say what a
 * history's bits stand for: each step is still judged by the graph. */
bool route_add_codes(struct replay_route *route, struct slice list, struct error *err);
/* Gives the code with which a word's top bits begin, or NULL. */
const struct route_code *route_code(const struct replay_route *route, uint32_t position, uint32_t bits);
size_t route_weight(const struct replay_route *route);
void route_free(struct replay_route *route);

/* Gives the place's slot in the index, or the empty one where it would be. */
static inline uint32_t *route_slot(const struct replay_route *route, uint32_t place)
{
	for (uint32_t slot = place * UINT32_C(0x9e3779b1) >> (32 - route->index_bits);; slot++) {
		uint32_t *number = &route->index[slot & ((1U << route->index_bits) - 1)];

		if (route->steps[*number].place == place || route->steps[*number].point == NO_POINT)
			return number;
	}
}

/* Gives the step at a place, or the one that stands for none. */
static inline const struct step *route_step(const struct replay_route *route, uint32_t place)
{
	return &route->steps[*route_slot(route, place)];
}

/* `point` lies in `function`, or is NO_POINT: from there no point can be taken. */
static inline uint32_t route_position(const struct replay_route *route, uint32_t function, uint32_t point)
{
	if (route->level != LEVEL_BLOCK)
		return function;
	return point == NO_POINT ? NO_POINT : route->positions[point];
}

static inline uint32_t route_place(const struct replay_route *route, uint32_t function, uint32_t offset)
{
	return route->places[route->graph->functions.items[function].section] + offset / INSTRUCTION_SIZE;
}

static inline const struct graph_point *route_call(const struct replay_route *route, uint32_t number)
{
	return &route->graph->points.items[route->calls[number]];
}

/* A position has two rows of hops, by a history's next bits: one for once its leading 1 has been read, and
 * then one for before. A hop is where the next row begins. */
enum { HOP_BITS = 4, HOP_ROW = 1 << HOP_BITS, HOP_ROWS = 2 * HOP_ROW };

/* This stands for a position after bits that do more than branch, and all hops from it lead back to it. */
static inline uint32_t route_dead_end(const struct replay_route *route)
{
	return (uint32_t)route->graph->points.count;
}

/* Where a history that takes nothing but branches leads, or else the dead end. `position` is not NO_POINT. It
 * has no jump, so the processor works on several records at once. */
static inline uint32_t route_after_branches(const struct replay_route *route, uint32_t position,
                                            uint32_t history)
{
	uint32_t row = position * HOP_ROWS + HOP_ROW;

#pragma GCC unroll 8
	for (int shift = 32 - HOP_BITS; shift >= 0; shift -= HOP_BITS)
		row = route->hops[row + (history >> shift) % HOP_ROW];
	return row / HOP_ROWS;
}

static inline bool step_follows(const struct step *step, uint32_t position)
{
	return position - step->first_position < step->position_count;
}

#endif

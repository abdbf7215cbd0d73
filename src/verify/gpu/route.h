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

/* The targets that a history can name at a point. */
struct way_list {
	bool is_given;
	uint32_t count;
	uint32_t first; /* of those that are listed */
	uint32_t listed;
};

struct replay_route {
	const struct kernel_graph *graph;
	uint64_t serial; /* no other route has had it, and it is not 0 */
	enum level level;
	uint32_t *places;    /* by section */
	uint32_t *positions; /* by point */
	struct step *steps;  /* by point, and then one that no lane can take */
	uint32_t *index;     /* a hash table of their numbers, by place */
	unsigned index_bits;
	/* The points that a history's next choice can name. At block level, the one for each position. At
	 * function level they are in order, and each function's begin at its `first_choices`. */
	uint32_t *choices;
	uint32_t *first_choices;
	uint32_t *calls; /* their points, by their numbers */
	unsigned call_bits;
	uint64_t call_mask;
	/* These two are by position, at block level: the place of its point, and a row for route_hop(). */
	uint32_t *stops;
	uint32_t *hops;
	struct way_list *lists; /* by point; NULL if none is given */
	struct trace_way *ways;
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
/* Takes the prover's lists of ways, as in wire/trace.h. They only say what a history's bits stand for: each
 * target is still judged by the graph. */
bool route_add_ways(struct replay_route *route, struct slice lists, struct error *err);
/* The place of one of a list's ways, or 0 if it is not listed. */
uint32_t route_way(const struct replay_route *route, const struct way_list *list, uint32_t number);
/* Gives the step at a place, or the one that stands for none. */
const struct step *route_step(const struct replay_route *route, uint32_t place);
size_t route_weight(const struct replay_route *route);
void route_free(struct replay_route *route);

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

enum { HOP_BITS = 4, HOP_ROW = 2 << HOP_BITS };

/* This stands for a position after bits that do more than branch, and all hops from it lead back to it. */
static inline uint32_t route_dead_end(const struct replay_route *route)
{
	return (uint32_t)route->graph->points.count;
}

/* `bits` is a history of at most HOP_BITS, or 0 for an empty one. `position` is not NO_POINT. */
static inline uint32_t route_hop(const struct replay_route *route, uint32_t position, uint32_t bits)
{
	return route->hops[(size_t)position * HOP_ROW + bits];
}

static inline bool step_follows(const struct step *step, uint32_t position)
{
	return position - step->first_position < step->position_count;
}

#endif

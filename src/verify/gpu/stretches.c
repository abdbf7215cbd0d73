/* The same history, from the same position with the same calls pending, always leads to the same place. So a
 * ring keeps the stretches that it has lately replayed, and one that comes again costs one look. */
#include "verify/gpu/stretches.h"

#include <stdlib.h>

enum { WORD_BITS = 32 };

struct history_reader {
	uint32_t history;
	unsigned left; /* bits */
	bool failed;
};

static uint32_t read_bits(struct history_reader *reader, unsigned bits)
{
	reader->failed |= bits > reader->left;
	if (reader->failed)
		return 0;
	reader->left -= bits;
	return reader->history >> reader->left & ((1U << bits) - 1);
}

/* Gives the next point that is taken, or NO_POINT if the party has only passed one, or the bits name none. */
static uint32_t read_choice(const struct replay_route *route, struct history_reader *reader,
                            struct party *party)
{
	if (route->level != LEVEL_BLOCK) {
		uint32_t first = route->first_choices[party->position];
		uint32_t count = route->first_choices[party->position + 1] - first;
		uint32_t choice = read_bits(reader, trace_choice_bits(count));

		reader->failed |= choice >= count;
		return reader->failed ? NO_POINT : route->choices[first + choice];
	}
	reader->failed |= party->position == NO_POINT;
	if (reader->failed)
		return NO_POINT;
	uint32_t index = route->choices[party->position];
	const struct graph_point *point = &route->graph->points.items[index];
	bool is_taken = read_bits(reader, 1);

	reader->failed |= is_taken ? point->kind == POINT_EXIT : point->passed == NO_POINT;
	if (!reader->failed && !is_taken)
		party->position = route->positions[point->passed];
	return is_taken && !reader->failed ? index : NO_POINT;
}

/* False if the prover has given no ways for a point that needs them. */
static bool read_way(const struct replay_route *route, struct history_reader *reader, struct taken *step)
{
	const struct graph_point *point = &route->graph->points.items[step->step->point];
	const struct way_list *list = route->lists ? &route->lists[step->step->point] : NULL;

	if (point->kind == POINT_BRANCH || point->kind == POINT_CALL)
		return true;
	if (!list || !list->is_given) {
		step->form = TARGET_PROVEN;
		return point->kind == POINT_RETURN && !point->unproven;
	}
	uint32_t way = read_bits(reader, trace_bits_for(list->count));

	reader->failed |= way >= list->count;
	step->form = TARGET_NAMED;
	step->named = reader->failed ? 0 : route->ways[list->first + way];
	return true;
}

enum party_fate trail_follow(const struct replay_route *route, const struct taken *taken, struct trail *trail,
                             struct party *party)
{
	enum party_fate fate = party_follow(route, taken, &trail->pool, party);

	if (trail->watcher.taken && (fate == GOES_ON || fate == EXITS))
		trail->watcher.taken(trail->watcher.context, taken->step->place, party->lanes);
	return fate;
}

static enum party_fate replay(const struct replay_route *route, struct taken *taken, struct trail *trail,
                              struct party *party)
{
	struct history_reader reader = {taken->history, .failed = !taken->history};

	reader.left = reader.failed ? 0 : WORD_BITS - 1 - (unsigned)__builtin_clz(taken->history);
	while (reader.left && !reader.failed) {
		uint32_t index = read_choice(route, &reader, party);

		if (index == NO_POINT)
			continue;
		const struct graph_point *point = &route->graph->points.items[index];
		struct taken step = {route_step(route, route_place(route, point->function, point->offset)),
		                     .lanes = party->lanes};

		if (!read_way(route, &reader, &step))
			return UNNAMED;
		enum party_fate fate = reader.failed ? GOES_ON : trail_follow(route, &step, trail, party);

		if (fate != GOES_ON) {
			*taken = step;
			return fate;
		}
	}
	taken->astray = reader.failed;
	return reader.failed ? DIVERTED : GOES_ON;
}

/* NULL if stretches are not to be kept. The calls that they hold must leave room for those of warps. */
static struct known_stretch *find_slot(struct trail *trail, const struct replay_route *route,
                                       uint32_t history, const struct party *party)
{
	uint32_t hash =
		((uint32_t)route->serial * HINT_MULTIPLIER + party->position) * HINT_MULTIPLIER + party->call;

	if (trail->watcher.taken || trail->pool.calls.count > MOST_CALLS / 4)
		return NULL;
	if (!trail->known)
		trail->known = array_new((size_t)1 << KNOWN_STRETCH_BITS, sizeof(*trail->known));
	return trail->known
	               ? &trail->known[hash_to_bits(hash * HINT_MULTIPLIER + history, KNOWN_STRETCH_BITS)]
	               : NULL;
}

static enum party_fate replay_once(const struct replay_route *route, struct taken *taken, struct trail *trail,
                                   struct party *party)
{
	struct known_stretch *known = find_slot(trail, route, taken->history, party);
	struct call_pool *pool = &trail->pool;
	const struct party from = *party;

	if (known && known->route == route && known->serial == route->serial &&
	    known->history == taken->history && known->from_position == from.position &&
	    known->from_call == from.call) {
		calls_hold(pool, known->call);
		calls_release(pool, from.call);
		*party = (struct party){from.lanes, known->position, known->call};
		return GOES_ON;
	}
	calls_hold(pool, from.call);
	enum party_fate fate = replay(route, taken, trail, party);

	if (!known || fate != GOES_ON) {
		calls_release(pool, from.call);
		return fate;
	}
	calls_hold(pool, party->call);
	calls_release(pool, known->from_call);
	calls_release(pool, known->call);
	*known = (struct known_stretch){route,     route->serial,   taken->history, from.position,
	                                from.call, party->position, party->call};
	return GOES_ON;
}

enum party_fate stretch_follow(const struct replay_route *route, struct taken *taken, struct trail *trail,
                               struct party *party)
{
	enum party_fate fate = replay_once(route, taken, trail, party);

	if (fate != GOES_ON)
		return fate;
	taken->astray = taken->step->point == NO_POINT || party->position != taken->step->first_position;
	return taken->astray ? DIVERTED : GOES_ON;
}

size_t trail_weight(const struct trail *trail)
{
	return trail->pool.calls.capacity * sizeof(struct call) +
	       (trail->known ? sizeof(*trail->known) << KNOWN_STRETCH_BITS : 0);
}

void trail_free(struct trail *trail)
{
	free(trail->pool.calls.items);
	free(trail->known);
}

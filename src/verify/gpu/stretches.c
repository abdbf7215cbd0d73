#include "verify/gpu/stretches.h"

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

	step->form = TARGET_NAMED;
	step->named = route_way(route, list, way);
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

/* Leaves the party as it was, unless it goes on. `step` says why not. */
static enum party_fate replay_step(const struct replay_route *route, struct history_reader *reader,
                                   struct trail *trail, struct party *party, struct taken *step)
{
	uint32_t index = read_choice(route, reader, party);

	if (index == NO_POINT)
		return reader->failed ? DIVERTED : GOES_ON;
	*step = (struct taken){&route->steps[index], .lanes = party->lanes, .is_in_history = true};
	if (!read_way(route, reader, step))
		return UNNAMED;
	return reader->failed ? DIVERTED : trail_follow(route, step, trail, party);
}

/* Takes the party over the reader's next bits, as far as they take nothing but branches. */
static void hop(const struct replay_route *route, struct history_reader *reader, struct party *party)
{
	for (unsigned used = HOP_BITS; used == HOP_BITS && party->position != NO_POINT;) {
		unsigned bits = reader->left < HOP_BITS ? reader->left : HOP_BITS;
		uint32_t next = (uint32_t)packed_part(reader->history >> (reader->left - bits), bits);

		used = bits;
		for (unsigned fewer = 0; fewer < HOP_BITS; fewer++)
			used -= route_hop(route, party->position, next >> fewer) == route_dead_end(route);
		party->position = route_hop(route, party->position, next >> (bits - used));
		reader->left -= used;
	}
}

/* `failed` is left alone if the bits name no step, or do not end at the record's. */
static enum party_fate replay(const struct replay_route *route, const struct taken *taken,
                              struct trail *trail, struct party *party, struct taken *failed)
{
	struct history_reader reader = {taken->history, .left = packed_bits(taken->history)};
	const struct party from = *party;
	uint64_t untouched = from.calls.latest;
	bool uses_pool = false;

	for (;;) {
		if (route->hops && !trail->watcher.taken)
			hop(route, &reader, party);
		if (!reader.left)
			break;
		struct taken step;
		enum party_fate fate = replay_step(route, &reader, trail, party, &step);

		if (fate != GOES_ON && !reader.failed)
			*failed = step;
		if (fate != GOES_ON)
			return fate;
		untouched = party->calls.latest < untouched ? party->calls.latest : untouched;
		uses_pool |= party->calls.older != from.calls.older;
	}
	if (taken->step->point == NO_POINT || party->position != taken->step->first_position)
		return DIVERTED;
	if (!uses_pool)
		known_add(&trail->known, route, taken, &from, party, untouched);
	return GOES_ON;
}

enum party_fate stretch_follow(const struct replay_route *route, const struct taken *taken,
                               struct trail *trail, struct party *party, struct taken *failed)
{
	if (taken->step->point != NO_POINT &&
	    stretch_skip(route, taken->history, taken->step->place, trail, party))
		return GOES_ON;
	*failed = (struct taken){taken->step, .astray = true};
	return taken->history ? replay(route, taken, trail, party, failed) : DIVERTED;
}

size_t trail_weight(const struct trail *trail)
{
	return calls_weight(&trail->pool) + known_weight(&trail->known);
}

void trail_free(struct trail *trail)
{
	calls_free(&trail->pool);
	known_free(&trail->known);
}

#include "verify/gpu/stretches.h"

struct history_reader {
	uint32_t history;
	unsigned left; /* bits */
	bool failed;
};

/* The bits that are left, at the top of a word. There is one at least. */
static uint32_t next_bits(const struct history_reader *reader)
{
	return reader->history << (32 - reader->left);
}

/* Reads the bit of a point at block level that needs no code. Gives its step if it is taken. */
static const struct step *read_plain(const struct replay_route *route, struct history_reader *reader,
                                     struct party *party)
{
	uint32_t index = route->points[party->position];
	const struct graph_point *point = &route->graph->points.items[index];
	bool is_taken = next_bits(reader) >> 31;
	bool has_codes = route->first_codes[party->position] != route->first_codes[party->position + 1];

	reader->left--;
	reader->failed = is_taken ? point->kind == POINT_EXIT || has_codes : point->passed == NO_POINT;
	if (!reader->failed && !is_taken)
		party->position = route->positions[point->passed];
	return is_taken && !reader->failed ? &route->steps[index] : NULL;
}

/* Gives the next step that is taken, and the place that its way names or 0. NULL if the party has only passed
 * a point, or the bits name none. */
static const struct step *read_step(const struct replay_route *route, struct history_reader *reader,
                                    struct party *party, uint32_t *named)
{
	reader->failed = party->position == NO_POINT;
	if (reader->failed)
		return NULL;
	const struct route_code *code = route_code(route, party->position, next_bits(reader));

	*named = code ? code->target : 0;
	if (!code && route->level == LEVEL_BLOCK)
		return read_plain(route, reader, party);
	reader->failed = !code || code->length > reader->left;
	if (reader->failed)
		return NULL;
	reader->left -= code->length;
	return &route->steps[code->point];
}

enum party_fate trail_follow(const struct replay_route *route, const struct taken *taken, struct trail *trail,
                             struct party *party)
{
	enum party_fate fate = party_follow(route, taken, &trail->pool, party);

	if (trail->watcher.taken && (fate == GOES_ON || fate == EXITS))
		trail->watcher.taken(trail->watcher.context, taken->step->place, party->lanes);
	return fate;
}

static bool needs_way(const struct graph_point *point)
{
	return point->kind == POINT_RETURN ? point->unproven
	                                   : point->kind != POINT_BRANCH && point->kind != POINT_CALL;
}

/* Leaves the party as it was, unless it goes on. `step` says why not. */
static enum party_fate replay_step(const struct replay_route *route, struct history_reader *reader,
                                   struct trail *trail, struct party *party, struct taken *step)
{
	uint32_t named = 0;
	const struct step *next = read_step(route, reader, party, &named);

	if (!next)
		return reader->failed ? DIVERTED : GOES_ON;
	*step = (struct taken){next, party->lanes, named ? TARGET_NAMED : TARGET_PROVEN, .named = named,
	                       .is_in_history = true};
	if (!named && needs_way(&route->graph->points.items[next->point]))
		return UNNAMED;
	return trail_follow(route, step, trail, party);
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

/* The same bits, from the same position with the same calls pending, always lead to the same place. So a ring
 * keeps the histories that it has lately replayed, and one that comes again costs one look. Where each lane
 * goes its own way, few do. So a new history is taken in pieces of a few bits, which are kept too. */
#include "verify/gpu/stretches.h"

#include <stdlib.h>

enum { WORD_BITS = 32, PIECE_BITS = 8, LEAST_CACHE_BITS = 6, HISTORY_CACHE_BITS = 11, PIECE_CACHE_BITS = 14 };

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
	const struct graph_point *point = &route->graph->points.items[index];

	*step = (struct taken){route_step(route, route_place(route, point->function, point->offset)),
	                       .lanes = party->lanes, .is_in_history = true};
	if (!read_way(route, reader, step))
		return UNNAMED;
	return reader->failed ? DIVERTED : trail_follow(route, step, trail, party);
}

static void forget(struct stretch_cache *cache)
{
	free(cache->entries);
	cache->entries = NULL;
	cache->misses = 0;
}

/* Gives the slot for a stretch that was not known, or NULL. */
static struct known_stretch *make_room(struct stretch_cache *cache, unsigned most_bits,
                                       const struct replay_route *route, uint32_t history,
                                       const struct party *from)
{
	if (cache->bits < most_bits && (!cache->bits || ++cache->misses >> cache->bits)) {
		forget(cache);
		cache->bits = cache->bits ? cache->bits + 1 : LEAST_CACHE_BITS;
	}
	if (!cache->entries)
		cache->entries = array_new((size_t)1 << cache->bits, sizeof(*cache->entries));
	return cache->entries ? stretch_slot(cache, route, history, from) : NULL;
}

static void remember(struct known_stretch *slot, const struct replay_route *route, uint32_t history,
                     const struct party *from, const struct party *to, unsigned used)
{
	if (slot)
		*slot = (struct known_stretch){
			route->serial, history, from->position, from->call, to->position, to->call, used};
}

/* Takes the party through the good steps that lie whole in the reader's next piece, and gives their bits. */
static unsigned replay_piece(const struct replay_route *route, struct history_reader reader,
                             struct trail *trail, struct party *party)
{
	unsigned bits = reader.left < PIECE_BITS ? reader.left : PIECE_BITS;
	struct history_reader piece = {1U << bits | read_bits(&reader, bits), .left = bits};
	const struct known_stretch *known = stretch_recall(&trail->pieces, route, piece.history, party);
	const struct party from = *party;
	unsigned used = 0;
	struct taken step;

	if (known) {
		*party = (struct party){party->lanes, known->position, known->call};
		return known->used;
	}
	while (piece.left && replay_step(route, &piece, trail, party, &step) == GOES_ON)
		used = bits - piece.left;
	remember(make_room(&trail->pieces, PIECE_CACHE_BITS, route, piece.history, &from), route,
	         piece.history, &from, party, used);
	return used;
}

/* `failed` is left alone if the bits name no step. */
static enum party_fate replay(const struct replay_route *route, uint32_t history, struct trail *trail,
                              struct party *party, struct taken *failed)
{
	if (!history)
		return DIVERTED;
	struct history_reader reader = {history, .left = WORD_BITS - 1 - (unsigned)__builtin_clz(history)};
	const struct party from = *party;

	while (reader.left) {
		unsigned used = trail->watcher.taken ? 0 : replay_piece(route, reader, trail, party);
		struct taken step;
		enum party_fate fate = used ? GOES_ON : replay_step(route, &reader, trail, party, &step);

		if (fate != GOES_ON && !reader.failed)
			*failed = step;
		if (fate != GOES_ON)
			return fate;
		reader.left -= used;
	}
	if (!trail->watcher.taken)
		remember(make_room(&trail->histories, HISTORY_CACHE_BITS, route, history, &from), route,
		         history, &from, party, 0);
	return GOES_ON;
}

enum party_fate stretch_follow(const struct replay_route *route, const struct taken *taken,
                               struct trail *trail, struct party *party, struct taken *failed)
{
	const struct known_stretch *known = stretch_recall(&trail->histories, route, taken->history, party);
	enum party_fate fate = GOES_ON;

	*failed = (struct taken){taken->step, .astray = true};
	if (known)
		*party = (struct party){party->lanes, known->position, known->call};
	else
		fate = replay(route, taken->history, trail, party, failed);
	return fate == GOES_ON && !stands_at(taken->step, party->position) ? DIVERTED : fate;
}

void trail_sweep(struct trail *trail, uint32_t *numbers)
{
	calls_sweep(&trail->pool, numbers);
	forget(&trail->histories);
	forget(&trail->pieces);
}

static size_t weight_of(const struct stretch_cache *cache)
{
	return cache->entries ? sizeof(*cache->entries) << cache->bits : 0;
}

size_t trail_weight(const struct trail *trail)
{
	return calls_weight(&trail->pool) + weight_of(&trail->histories) + weight_of(&trail->pieces);
}

void trail_free(struct trail *trail)
{
	calls_free(&trail->pool);
	forget(&trail->histories);
	forget(&trail->pieces);
}

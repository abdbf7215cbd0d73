/* Most histories need no replay: they take nothing but branches, or this thread has had them before. Where
 * each lane goes its own way among calls, few come again. So a new history is taken in pieces of a few bits,
 * which are kept too. */
#include "verify/gpu/stretches.h"

enum { PIECE_BITS = 10 };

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

/* Takes the party through the good steps that lie whole in the reader's next piece, and gives their bits. */
static unsigned replay_piece(const struct replay_route *route, const struct history_reader *reader,
                             struct trail *trail, struct party *party, struct known_trial *whole)
{
	unsigned bits = reader->left < PIECE_BITS ? reader->left : PIECE_BITS;
	struct history_reader piece = {(uint32_t)packed_part(reader->history >> (reader->left - bits), bits),
	                               .left = bits};
	struct known_trial trial = known_begin(party);
	uint64_t way = known_way(piece.history, 0);
	const struct known_stretch *known = known_follow(&trail->knowledge->pieces, route, way, party);
	uint8_t used = 0;
	struct taken step;

	if (known) {
		known_note(whole, party, trial.untouched >> known->popped_bits);
		return known->used;
	}
	while (piece.left && replay_step(route, &piece, trail, party, &step) == GOES_ON) {
		used = (uint8_t)(bits - piece.left);
		known_note(&trial, party, party->calls.latest);
		known_note(whole, party, party->calls.latest);
	}
	known_add(&trail->knowledge->pieces, route, (struct known_stretch){way, .used = used}, &trial, party);
	return used;
}

/* `failed` is left alone if the bits name no step, or do not end at the record's. */
static enum party_fate replay(const struct replay_route *route, const struct taken *taken,
                              struct trail *trail, struct party *party, struct taken *failed)
{
	struct history_reader reader = {taken->history, .left = packed_bits(taken->history)};
	struct known_trial trial = known_begin(party);

	while (reader.left) {
		unsigned used = trail->watcher.taken || party->position == NO_POINT
		                        ? 0
		                        : replay_piece(route, &reader, trail, party, &trial);
		struct taken step;
		enum party_fate fate = used ? GOES_ON : replay_step(route, &reader, trail, party, &step);

		if (fate != GOES_ON && !reader.failed)
			*failed = step;
		if (fate != GOES_ON)
			return fate;
		reader.left -= used;
		known_note(&trial, party, party->calls.latest);
	}
	if (taken->step->point == NO_POINT || party->position != taken->step->first_position)
		return DIVERTED;
	known_add(&trail->knowledge->histories, route,
	          (struct known_stretch){.way = known_way(taken->history, taken->step->place)}, &trial,
	          party);
	return GOES_ON;
}

enum party_fate stretch_follow(const struct replay_route *route, const struct taken *taken,
                               struct trail *trail, struct party *party, struct taken *failed)
{
	if (taken->step->point != NO_POINT && !trail->watcher.taken &&
	    stretch_skip(route, taken->history, taken->step->place, trail, party))
		return GOES_ON;
	*failed = (struct taken){taken->step, .astray = true};
	return taken->history ? replay(route, taken, trail, party, failed) : DIVERTED;
}

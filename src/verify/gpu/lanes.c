#include "verify/gpu/lanes.h"

#include <stdlib.h>

#include "verify/gpu/describe.h"

struct parties {
	struct party all[WARP_LANES];
	unsigned count;
};

/* Parties that make one call together may each get a copy of it. */
static bool same_calls(const struct call_pool *pool, uint32_t a, uint32_t b)
{
	const struct call *calls = pool->calls.items;

	return a == b || (a != NO_CALL && b != NO_CALL && calls_are_same(&calls[a], &calls[b]));
}

static void gather(struct parties *parties, struct party party, struct call_pool *pool)
{
	for (unsigned i = 0; i < parties->count; i++) {
		if (parties->all[i].position == party.position &&
		    same_calls(pool, parties->all[i].call, party.call)) {
			parties->all[i].lanes |= party.lanes;
			calls_release(pool, party.call);
			return;
		}
	}
	parties->all[parties->count++] = party;
}

static bool keep_parties(struct warp *warp, const struct parties *parties)
{
	if (parties->count >= FEW_PARTIES && !warp->many)
		warp->many = malloc(WARP_LANES * sizeof(*warp->many));
	warp->party_count = warp->many || parties->count < FEW_PARTIES ? parties->count : 0;
	memcpy(parties_of(warp), parties->all, warp->party_count * sizeof(*parties->all));
	return warp->party_count == parties->count;
}

/* `taken` becomes the step at which the party fails, if it does. */
static enum party_fate follow_record(const struct replay_route *route, struct taken *taken,
                                     struct trail *trail, struct party *party)
{
	enum party_fate fate = taken->has_history ? stretch_follow(route, taken, trail, party) : GOES_ON;

	return fate != GOES_ON || taken->stays ? fate : trail_follow(route, taken, trail, party);
}

static const char *trouble_of(enum party_fate fate)
{
	if (fate == UNNAMED)
		return "a trace leaves out a target that the model does not prove";
	return fate == TOO_DEEP ? "its kernels have more calls pending than the verifier follows" : NULL;
}

void warp_take(struct warp *warp, const struct taken *taken, struct trail *trail,
               struct replay_findings *findings)
{
	struct call_pool *pool = &trail->pool;
	struct parties parties;
	struct party moved[WARP_LANES];
	unsigned moved_count = 0;
	uint32_t diverted = 0;

	parties.count = 0;
	for (unsigned i = 0; i < warp->party_count; i++) {
		struct party party = parties_of(warp)[i];

		if (party.lanes & ~taken->lanes)
			parties.all[parties.count++] =
				(struct party){party.lanes & ~taken->lanes, party.position, party.call};
		if (!(party.lanes & taken->lanes))
			continue;
		if (party.lanes & ~taken->lanes)
			calls_hold(pool, party.call);
		party.lanes &= taken->lanes;
		struct taken last = *taken;
		enum party_fate fate = follow_record(warp->route, &last, trail, &party);
		if (fate == GOES_ON) {
			moved[moved_count++] = party;
			continue;
		}
		if (fate == DIVERTED)
			note_diversion(findings, warp, &party, &last, pool, diverted != 0);
		diverted |= fate == DIVERTED ? party.lanes : 0;
		if (trouble_of(fate))
			findings->broken = trouble_of(fate);
		calls_release(pool, party.call);
	}
	for (unsigned i = 0; i < moved_count; i++)
		gather(&parties, moved[i], pool);
	if (!keep_parties(warp, &parties))
		findings->broken = "the verifier ran out of memory";
}

void warp_abandon(struct warp *warp, struct call_pool *pool)
{
	for (unsigned i = 0; i < warp->party_count; i++)
		calls_release(pool, parties_of(warp)[i].call);
	free(warp->many);
	warp->many = NULL;
	warp->party_count = 0;
}

#include "verify/gpu/lanes.h"

#include "verify/gpu/describe.h"

/* Takes the party through the record. False if it does not go on. */
static bool follow_record(const struct warp *warp, const struct taken *taken, struct trail *trail,
                          struct party *party, struct replay_findings *findings, bool *has_diverted)
{
	struct taken failed;
	const struct taken *last = taken;
	enum party_fate fate = GOES_ON;

	if (taken->has_history &&
	    (fate = stretch_follow(warp->route, taken, trail, party, &failed)) != GOES_ON)
		last = &failed;
	else if (!taken->stays)
		fate = trail_follow(warp->route, taken, trail, party);
	if (fate == DIVERTED) {
		note_diversion(findings, warp, party, last, &trail->pool, *has_diverted);
		*has_diverted = true;
	} else if (fate == UNNAMED) {
		findings->broken = "a trace leaves out a target that the model does not prove";
	} else if (fate == TOO_DEEP) {
		findings->broken = "its kernels have more calls pending than the verifier follows";
	}
	return fate == GOES_ON;
}

/* Takes the lanes out of their parties, and gives how many parties they make. Those that agree become one. */
static unsigned part_from(struct warp *warp, uint32_t lanes, struct party parted[WARP_LANES])
{
	unsigned count = 0;

	while (lanes) {
		uint32_t seat = warp_seat(warp, lanes);
		struct party own = warp->parties[seat];
		unsigned same = 0;

		own.lanes &= lanes;
		if (!own.lanes) {
			lanes &= lanes - 1;
			continue;
		}
		lanes &= ~own.lanes;
		warp_unseat(warp, seat, own.lanes);
		while (same < count && !parties_agree(&parted[same], &own))
			same++;
		own.lanes |= same < count ? parted[same].lanes : 0;
		parted[same] = own;
		count += same == count;
	}
	return count;
}

void warp_take(struct warp *warp, const struct taken *taken, struct trail *trail,
               struct replay_findings *findings)
{
	struct party moving[WARP_LANES];
	unsigned count = part_from(warp, taken->lanes, moving);
	bool has_diverted = false;

	for (unsigned i = 0; i < count; i++)
		if (follow_record(warp, taken, trail, &moving[i], findings, &has_diverted))
			warp_add_party(warp, moving[i]);
}

void warp_abandon(struct warp *warp)
{
	for (; warp->seated; warp->seated &= warp->seated - 1)
		warp->parties[__builtin_ctz(warp->seated)].lanes = 0;
}

/* Finds each record's warp by its ticket. Most records are a converged warp's entry, branch or exit, and
 * are judged here; lanes.c takes the rest. */
#include "verify/replay.h"

#include <stdlib.h>

#include "verify/lanes.h"

enum { FIRST_WARP_BITS = 4, MOST_WARP_BITS = 18, RECENT_TALLIES = 8, RECENT_STRAYS = 8, HALF_WORD = 16 };

#define NO_KERNEL UINT32_MAX

struct replay {
	struct route_finder finder;
	struct replay_findings findings;
	struct warp *warps; /* a hash table, at most a quarter full */
	unsigned warp_bits;
	size_t warp_count;
	struct call_pool pool;
	uint32_t next_ticket;
	struct trace_record before[2];  /* the last records, latest first, if they go with the next */
	uint32_t strays[RECENT_STRAYS]; /* the tickets of the warps that were last diverted */
	uint64_t stray_count;
	struct grid_notice repeated; /* one that is about to come a second time, if `expects_repeat` */
	bool expects_repeat;
	uint32_t last_kernel;
	const struct route *last_route;
};

struct replay *replay_new(struct route_finder finder)
{
	struct replay *replay = calloc(1, sizeof(*replay));
	struct warp *warps = array_new((size_t)1 << FIRST_WARP_BITS, sizeof(*warps));

	if (replay && warps) {
		*replay = (struct replay){finder, .warps = warps, .warp_bits = FIRST_WARP_BITS};
		return replay;
	}
	free(replay);
	free(warps);
	return NULL;
}

static void abandon_all(struct replay *replay)
{
	for (size_t i = 0; i < (size_t)1 << replay->warp_bits; i++)
		if (replay->warps[i].threads)
			warp_abandon(&replay->warps[i], &replay->pool);
}

void replay_free(struct replay *replay)
{
	if (!replay)
		return;
	abandon_all(replay);
	free(replay->warps);
	free(replay->pool.calls.items);
	free(replay->findings.grids.items);
	free(replay->findings.tallies.items);
	free(replay->findings.diversions.items);
	free(replay);
}

struct replay_findings *replay_findings(struct replay *replay)
{
	return &replay->findings;
}

size_t replay_open_warps(const struct replay *replay, const struct route *route)
{
	size_t count = 0;

	for (size_t i = 0; replay->warp_count && i < (size_t)1 << replay->warp_bits; i++)
		count += replay->warps[i].threads && (!route || replay->warps[i].route == route);
	return count;
}

static void note_broken(struct replay *replay, const char *why)
{
	if (!replay->findings.broken)
		replay->findings.broken = why;
}

/* Its slot, or the empty one where it would be. */
static inline struct warp *find_warp(const struct replay *replay, uint32_t ticket)
{
	uint32_t slot = hash_to_bits(ticket, replay->warp_bits);

	while (replay->warps[slot].ticket != ticket && replay->warps[slot].threads)
		slot = (slot + 1) & ((1U << replay->warp_bits) - 1);
	return &replay->warps[slot];
}

static bool grow(struct replay *replay)
{
	struct warp *old = replay->warps;
	size_t old_size = (size_t)1 << replay->warp_bits;
	struct warp *warps =
		replay->warp_bits < MOST_WARP_BITS ? array_new(2 * old_size, sizeof(*warps)) : NULL;

	if (!warps)
		return false;
	replay->warps = warps;
	replay->warp_bits++;
	for (size_t i = 0; i < old_size; i++)
		if (old[i].threads)
			*find_warp(replay, old[i].ticket) = old[i];
	free(old);
	return true;
}

/* Later warps of the same run of slots move up, so that no search ends early. */
static void remove_warp(struct replay *replay, struct warp *warp)
{
	uint32_t mask = (1U << replay->warp_bits) - 1;
	uint32_t hole = (uint32_t)(warp - replay->warps);

	for (uint32_t slot = (hole + 1) & mask; replay->warps[slot].threads; slot = (slot + 1) & mask) {
		uint32_t home = hash_to_bits(replay->warps[slot].ticket, replay->warp_bits);

		if (((slot - home) & mask) >= ((slot - hole) & mask)) {
			replay->warps[hole] = replay->warps[slot];
			hole = slot;
		}
	}
	replay->warps[hole] = (struct warp){0};
	replay->warp_count--;
}

static uint32_t number_of(const struct trace_record *record)
{
	return record->tag & TRACE_NUMBER_MASK;
}

/* A stray call to offset 0 runs the kernel's entry again. That begins no new warp, and no new grid. */
static bool enters_again(struct replay *replay, const struct trace_record *record, uint32_t ticket)
{
	for (size_t i = 0; i < replay->stray_count && i < RECENT_STRAYS; i++) {
		struct warp *stray = find_warp(replay, replay->strays[i]);
		struct warp moved = *stray;

		if (!moved.threads || moved.kernel != number_of(record) || moved.grid != record->value ||
		    moved.number != record->ticket)
			continue;
		if (moved.number == 0) {
			replay->repeated = (struct grid_notice){moved.kernel, .grid = moved.grid};
			replay->expects_repeat = true;
		}
		if (record->lanes == moved.running && !find_warp(replay, ticket)->threads) {
			remove_warp(replay, stray);
			moved.ticket = replay->strays[i] = ticket;
			*find_warp(replay, ticket) = moved;
			replay->warp_count++;
		}
		return true;
	}
	return false;
}

static void enter(struct replay *replay, const struct trace_record *record, uint32_t ticket)
{
	if (replay->stray_count && enters_again(replay, record, ticket))
		return;
	if (replay->last_kernel != number_of(record)) {
		replay->last_kernel = number_of(record);
		replay->last_route = replay->finder.find(replay->finder.context, replay->last_kernel);
	}
	if (replay->warp_count >= (size_t)1 << (replay->warp_bits - 2) && !grow(replay)) {
		note_broken(replay, "more warps have begun and not ended than a GPU holds");
		return;
	}
	const struct route *route = replay->last_route;
	struct warp *warp = find_warp(replay, ticket);
	if (warp->threads || !record->lanes || (record->lanes & (record->lanes + 1))) {
		note_broken(replay, warp->threads ? "a warp outlived 2^32 records of its ring"
		                                  : "a warp began with lanes that no launch gives");
		return;
	}
	*warp = (struct warp){route,
	                      .running = record->lanes,
	                      .ticket = ticket,
	                      .kernel = number_of(record),
	                      .grid = record->value,
	                      .number = record->ticket,
	                      .threads = WARP_LANES - (uint32_t)__builtin_clz(record->lanes)};
	replay->warp_count++;
	if (route)
		warp->first = (struct party){record->lanes,
		                             route_position(route, 0, route->graph->functions.items[0].entry),
		                             NO_CALL};
}

static void tally(struct replay *replay, const struct warp *warp)
{
	struct replay_findings *findings = &replay->findings;
	size_t count = findings->tallies.count;

	for (size_t age = 1; age <= count && age <= RECENT_TALLIES; age++) {
		struct warp_tally *tally = &findings->tallies.items[count - age];

		if (tally->grid == warp->grid && tally->kernel == warp->kernel) {
			tally->warps++;
			tally->threads += warp->threads;
			tally->number_sum += warp->number;
			return;
		}
	}
	if (!ARRAY_PUSH(&findings->tallies, (struct warp_tally){warp->kernel, warp->grid, 1, warp->threads,
	                                                        warp->number, ring_of_warp(warp->number)}))
		note_broken(replay, "the verifier ran out of memory");
}

static bool came_before(const struct replay *replay, unsigned age, enum trace_kind kind,
                        const struct trace_record *record)
{
	const struct trace_record *before = &replay->before[age];

	return before->tag == ((uint32_t)kind << TRACE_KIND_SHIFT | number_of(record)) &&
	       (kind == TRACE_GRID || (before->ticket == record->ticket && before->lanes == record->lanes));
}

/* Takes in the records that must go before this one. False if they did not. */
static bool complete(const struct replay *replay, const struct graph *graph,
                     const struct trace_record *record, struct taken *taken)
{
	bool exits = record->tag >> TRACE_KIND_SHIFT == TRACE_EXIT;

	if (taken->step->point == NO_POINT)
		return true;
	const struct graph_point *point = &graph->points.items[taken->step->point];
	if (!point->absolute && !point->records_address)
		return exits == (point->kind == POINT_EXIT);
	taken->value |= (uint64_t)replay->before[0].value << 32;
	taken->callee = replay->before[1].value;
	return !exits && came_before(replay, 0, TRACE_HIGH, record) &&
	       (point->kind != POINT_INDIRECT_CALL || came_before(replay, 1, TRACE_CALLEE, record));
}

static void take_slowly(struct replay *replay, struct warp *warp, const struct trace_record *record)
{
	struct taken taken = {.place = number_of(record), .lanes = record->lanes, .value = record->value};
	uint64_t diversions = replay->findings.diversion_count;

	if (!warp->route)
		return;
	taken.step = route_step(warp->route, taken.place);
	if (complete(replay, warp->route->graph, record, &taken)) {
		warp_take(warp, &taken, &replay->pool, &replay->findings);
	} else {
		note_broken(replay, "a record does not have the form that its instruction writes");
		warp_abandon(warp, &replay->pool);
	}
	if (replay->findings.diversion_count != diversions)
		replay->strays[replay->stray_count++ % RECENT_STRAYS] = warp->ticket;
	replay->before[0].tag = replay->before[1].tag = 0;
}

static inline void take(struct replay *replay, const struct trace_record *record, enum point_kind usual)
{
	struct warp *warp = find_warp(replay, record->ticket);

	if (!record->lanes || (record->lanes & ~warp->running)) {
		note_broken(replay, "a record names a warp or lanes that are not running");
		return;
	}
	const struct step *step =
		record->lanes == warp->first.lanes ? route_step(warp->route, number_of(record)) : NULL;
	if (!step || warp->other_count || step->kind != usual || !step_follows(step, warp->first.position) ||
	    (usual == POINT_EXIT && record->lanes != warp->running))
		take_slowly(replay, warp, record);
	else
		warp->first.position = step->next;
	if (usual != POINT_EXIT)
		return;
	warp->running &= ~record->lanes;
	if (warp->running)
		return;
	if (warp->others || warp->first.call != NO_CALL)
		warp_abandon(warp, &replay->pool);
	tally(replay, warp);
	remove_warp(replay, warp);
}

static void read_sizes(uint32_t *sizes, const struct trace_record *record)
{
	sizes[0] = record->ticket;
	sizes[1] = record->lanes & UINT16_MAX;
	sizes[2] = record->lanes >> HALF_WORD;
}

static void announce(struct replay *replay, const struct trace_record *record)
{
	struct grid_notice notice = {number_of(record), replay->before[0].value, .hint = record->value};

	read_sizes(&notice.shape.of[SHAPE_GRID], &replay->before[0]);
	read_sizes(&notice.shape.of[SHAPE_BLOCK], record);
	if (!came_before(replay, 0, TRACE_GRID, record))
		note_broken(replay, "a grid's size is missing from its records");
	else if (replay->expects_repeat && replay->repeated.kernel == notice.kernel &&
	         replay->repeated.grid == notice.grid)
		replay->expects_repeat = false;
	else if (!ARRAY_PUSH(&replay->findings.grids, notice))
		note_broken(replay, "the verifier ran out of memory");
	replay->before[0].tag = 0;
}

static void take_rare(struct replay *replay, const struct trace_record *record)
{
	uint32_t kind = record->tag >> TRACE_KIND_SHIFT;

	if (kind == TRACE_HIGH || kind == TRACE_CALLEE || kind == TRACE_GRID) {
		replay->before[1] = replay->before[0];
		replay->before[0] = *record;
	} else if (kind == TRACE_BLOCK) {
		announce(replay, record);
	} else {
		/* It may have been any warp's. Only a kernel that crashed leaves one, and then that warp has
		 * written its last; so the others can still be judged. */
		note_broken(replay, kind == TRACE_LOST ? "records were lost, as when a kernel crashes"
		                                       : "a record is of no known kind");
		replay->before[0].tag = replay->before[1].tag = 0;
	}
}

void replay_feed(struct replay *replay, const struct trace_record *records, size_t count)
{
	replay->last_kernel = NO_KERNEL;
	for (size_t i = 0; i < count; i++) {
		uint32_t kind = records[i].tag >> TRACE_KIND_SHIFT;

		if (kind == TRACE_POINT)
			take(replay, &records[i], POINT_BRANCH);
		else if (kind == TRACE_EXIT)
			take(replay, &records[i], POINT_EXIT);
		else if (kind == TRACE_ENTER)
			enter(replay, &records[i], replay->next_ticket + (uint32_t)i);
		else
			take_rare(replay, &records[i]);
	}
	replay->next_ticket += (uint32_t)count;
}

/* The records of many warps are mixed in one ring. Lanes enter with a record whose number in the ring is
 * their ticket, and each later record names them by that. So this file finds each record's lanes by their
 * ticket, and lanes.c follows them.
 *
 * The device counts the threads that end. In the first encoding it did not, so a warp that has sent no
 * history is tallied here, when its last lane exits. */
#include "verify/gpu/replay.h"

#include <stdlib.h>

#include "verify/gpu/lanes.h"

enum {
	BUCKETS = 4096,
	MOST_WARPS = 1 << 19, /* each lane of a GPU may enter by itself */
	NO_WARP = 0,
	RECENT_TALLIES = 8,
	RECENT_STRAYS = 8,
	HALF_WORD = 16
};

#define NO_KERNEL UINT32_MAX

struct replay {
	struct route_finder finder;
	struct replay_findings findings;
	ARRAY_OF(struct warp) warps; /* NO_WARP has no lanes */
	uint32_t free_warp;
	size_t warp_count;
	struct trail trail;
	uint32_t ring;
	uint32_t next_ticket;
	struct trace_record before[2];  /* the last records, latest first, if they go with the next */
	uint32_t strays[RECENT_STRAYS]; /* the tickets of the warps that were last diverted */
	uint64_t stray_count;
	struct grid_notice repeated; /* one that is about to come a second time, if `expects_repeat` */
	bool expects_repeat;
	uint32_t last_kernel;
	const struct replay_route *last_route;
	uint32_t buckets[BUCKETS]; /* lists of warps, by their tickets' low bits */
};

struct replay *replay_new(struct route_finder finder, uint32_t ring)
{
	struct replay *replay = calloc(1, sizeof(*replay));

	if (replay && ARRAY_PUSH(&replay->warps, (struct warp){0})) {
		replay->finder = finder;
		replay->ring = ring;
		return replay;
	}
	free(replay);
	return NULL;
}

void replay_watch(struct replay *replay, struct path_watcher watcher)
{
	replay->trail.watcher = watcher;
}

void replay_free(struct replay *replay)
{
	if (!replay)
		return;
	free(replay->warps.items);
	calls_free(&replay->trail.pool);
	free(replay->findings.grids.items);
	free(replay->findings.tallies.items);
	free(replay->findings.diversions.items);
	free(replay);
}

struct replay_findings *replay_findings(struct replay *replay)
{
	return &replay->findings;
}

size_t replay_weight(const struct replay *replay)
{
	const struct replay_findings *findings = &replay->findings;

	return sizeof(*replay) + replay->warps.capacity * sizeof(struct warp) +
	       calls_weight(&replay->trail.pool) + findings->grids.capacity * sizeof(struct grid_notice) +
	       findings->tallies.capacity * sizeof(struct warp_tally) +
	       findings->diversions.capacity * sizeof(struct diversion);
}

size_t replay_open_warps(const struct replay *replay, const struct replay_route *route)
{
	size_t count = 0;

	for (size_t i = 0; replay->warp_count && i < replay->warps.count; i++) {
		const struct warp *warp = &replay->warps.items[i];

		count += warp->threads && (route ? warp->route == route : warp->route || !warp->is_counted);
	}
	return count;
}

static void note_broken(struct replay *replay, const char *why)
{
	if (!replay->findings.broken)
		replay->findings.broken = why;
}

/* Gives the link that leads to the warp of that ticket, or to NO_WARP. */
static inline uint32_t *find_link(struct replay *replay, uint32_t ticket)
{
	uint32_t *link = &replay->buckets[ticket % BUCKETS];

	while (replay->warps.items[*link].ticket != ticket && *link != NO_WARP)
		link = &replay->warps.items[*link].next;
	return link;
}

static inline struct warp *find_warp(struct replay *replay, uint32_t ticket)
{
	return &replay->warps.items[*find_link(replay, ticket)];
}

static void link_warp(struct replay *replay, struct warp *warp, uint32_t ticket)
{
	warp->ticket = ticket;
	warp->next = replay->buckets[ticket % BUCKETS];
	replay->buckets[ticket % BUCKETS] = (uint32_t)(warp - replay->warps.items);
}

static struct warp *new_warp(struct replay *replay)
{
	uint32_t index = replay->free_warp;

	if (index != NO_WARP)
		replay->free_warp = replay->warps.items[index].next;
	else if (replay->warps.count < MOST_WARPS && ARRAY_PUSH(&replay->warps, (struct warp){0}))
		index = (uint32_t)replay->warps.count - 1;
	else
		return NULL;
	replay->warp_count++;
	return &replay->warps.items[index];
}

static void remove_warp(struct replay *replay, uint32_t *link)
{
	uint32_t index = *link;
	struct warp *warp = &replay->warps.items[index];

	warp_abandon(warp);
	*link = warp->next;
	warp->next = replay->free_warp;
	warp->threads = 0;
	replay->free_warp = index;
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
		uint32_t *link = find_link(replay, replay->strays[i]);
		struct warp *stray = &replay->warps.items[*link];

		if (!stray->threads || stray->is_counted || stray->kernel != number_of(record) ||
		    stray->grid != record->value || stray->number != record->ticket)
			continue;
		if (stray->number == 0) {
			replay->repeated = (struct grid_notice){stray->kernel, .grid = stray->grid};
			replay->expects_repeat = true;
		}
		if (record->lanes == stray->running && !find_warp(replay, ticket)->threads) {
			*link = stray->next;
			link_warp(replay, stray, replay->strays[i] = ticket);
		}
		return true;
	}
	return false;
}

static const struct replay_route *route_of(struct replay *replay, uint32_t kernel)
{
	if (replay->last_kernel != kernel) {
		replay->last_kernel = kernel;
		replay->last_route = replay->finder.find(replay->finder.context, kernel);
	}
	return replay->last_route;
}

static void enter(struct replay *replay, const struct trace_record *record, uint32_t ticket)
{
	if (replay->stray_count && enters_again(replay, record, ticket))
		return;
	if (find_warp(replay, ticket)->threads) {
		note_broken(replay, "a warp outlived 2^32 records of its ring");
		return;
	}
	const struct replay_route *route = route_of(replay, number_of(record));
	struct warp *warp = new_warp(replay);
	if (!warp) {
		note_broken(replay, "more warps have begun and not ended than a GPU holds");
		return;
	}
	warp->route = route;
	warp->running = record->lanes;
	warp->kernel = number_of(record);
	warp->grid = record->value;
	warp->number = record->ticket;
	warp->threads = (uint32_t)__builtin_popcount(record->lanes);
	warp->is_partial = record->lanes & (record->lanes + 1);
	warp->is_counted = warp->began_again = false;
	if (route)
		warp_add_party(
			warp, (struct party){record->lanes,
		                             route_position(route, 0, route->graph->functions.items[0].entry),
		                             {NO_CALLS, NO_LAYER}});
	link_warp(replay, warp, ticket);
}

static void tally(struct replay *replay, struct warp_tally ended)
{
	struct replay_findings *findings = &replay->findings;
	size_t count = findings->tallies.count;

	for (size_t age = 1; age <= count && age <= RECENT_TALLIES; age++) {
		struct warp_tally *tally = &findings->tallies.items[count - age];

		if (tally->grid == ended.grid && tally->kernel == ended.kernel &&
		    !tally->warps == !ended.warps) {
			tally->warps += ended.warps;
			tally->threads += ended.threads;
			tally->number_sum += ended.number_sum;
			return;
		}
	}
	if (!ARRAY_PUSH(&findings->tallies, ended))
		note_broken(replay, "the verifier ran out of memory");
}

static void take_tally(struct replay *replay, const struct trace_record *record)
{
	(void)route_of(replay, number_of(record));
	if (record->ticket)
		tally(replay, (struct warp_tally){number_of(record), record->value, .threads = record->ticket,
		                                  .ring = replay->ring});
}

static void end_warp(struct replay *replay, uint32_t *link)
{
	const struct warp *warp = &replay->warps.items[*link];

	if (!warp->is_counted && warp->is_partial)
		note_broken(replay, "a warp began with lanes that no launch gives");
	else if (!warp->is_counted)
		tally(replay, (struct warp_tally){warp->kernel, warp->grid, 1, warp->threads, warp->number,
		                                  ring_of_warp(warp->number)});
	remove_warp(replay, link);
}

static bool came_before(const struct replay *replay, unsigned age, enum trace_kind kind,
                        const struct trace_record *record)
{
	const struct trace_record *before = &replay->before[age];

	return before->tag == ((uint32_t)kind << TRACE_KIND_SHIFT | number_of(record)) &&
	       (kind == TRACE_GRID || (before->ticket == record->ticket && before->lanes == record->lanes));
}

/* Takes in the records that must go before this one. False if they did not. */
static bool complete(const struct replay *replay, const struct kernel_graph *graph,
                     const struct trace_record *record, struct taken *taken)
{
	bool exits = record->tag >> TRACE_KIND_SHIFT == TRACE_EXIT;

	if (taken->step->point == NO_POINT || taken->stays)
		return true;
	const struct graph_point *point = &graph->points.items[taken->step->point];
	if (!point->absolute && !point->records_address)
		return exits == (point->kind == POINT_EXIT);
	bool is_named = came_before(replay, 1, TRACE_CALLEE, record);

	taken->value |= (uint64_t)replay->before[0].value << 32;
	taken->form = is_named && point->absolute ? TARGET_NAMED : TARGET_IN_FULL;
	taken->named = replay->before[1].value;
	return !exits && came_before(replay, 0, TRACE_HIGH, record) &&
	       (point->kind != POINT_INDIRECT_CALL || is_named);
}

static void judge(struct replay *replay, struct warp *warp, const struct trace_record *record,
                  struct taken taken)
{
	uint64_t diversions = replay->findings.diversion_count + replay->findings.excused_count;

	taken.step = route_step(warp->route, number_of(record));
	if (complete(replay, warp->route->graph, record, &taken)) {
		warp_take(warp, &taken, &replay->trail, &replay->findings);
	} else {
		note_broken(replay, "a record does not have the form that its instruction writes");
		warp_abandon(warp);
	}
	if (replay->findings.diversion_count + replay->findings.excused_count != diversions)
		replay->strays[replay->stray_count++ % RECENT_STRAYS] = warp->ticket;
	replay->before[0].tag = replay->before[1].tag = 0;
}

static inline void settle(struct replay *replay, uint32_t *link, uint32_t exited)
{
	struct warp *warp = &replay->warps.items[*link];

	/* Stray lanes may lose their ticket, and never say that they exit. The device still counts them. */
	if (warp->is_counted && !warp->seated)
		warp->route = NULL;
	warp->running &= ~exited;
	if (!warp->running)
		end_warp(replay, link);
}

/* Takes a POINT, a STRETCH or an EXIT. */
static void take(struct replay *replay, const struct trace_record *record, enum trace_kind kind)
{
	uint32_t *link = find_link(replay, record->ticket);
	struct warp *warp = &replay->warps.items[*link];
	bool has_history = kind == TRACE_STRETCH || (kind == TRACE_EXIT && record->value);

	if (!record->lanes || (record->lanes & ~warp->running) || !warp->threads) {
		note_broken(replay, "a record names a warp or lanes that are not running");
		return;
	}
	warp->is_counted |= has_history;
	if (warp->route)
		judge(replay, warp, record,
		      (struct taken){.lanes = record->lanes,
		                     .value = has_history ? 0 : record->value,
		                     .history = record->value,
		                     .has_history = has_history,
		                     .stays = kind == TRACE_STRETCH});
	settle(replay, link, kind == TRACE_EXIT ? record->lanes : 0);
}

static void read_sizes(uint32_t *sizes, const struct trace_record *record)
{
	sizes[0] = record->ticket;
	sizes[1] = record->lanes & UINT16_MAX;
	sizes[2] = record->lanes >> HALF_WORD;
}

/* Whether a grid's first warp has strayed to its kernel's entry, and so tells of the grid again. */
static bool is_repeated(struct replay *replay, const struct grid_notice *notice)
{
	if (replay->expects_repeat && replay->repeated.kernel == notice->kernel &&
	    replay->repeated.grid == notice->grid) {
		replay->expects_repeat = false;
		return true;
	}
	for (size_t i = 0; i < replay->stray_count && i < RECENT_STRAYS; i++) {
		struct warp *stray = find_warp(replay, replay->strays[i]);

		if (stray->threads && stray->is_counted && !stray->began_again && stray->number == 0 &&
		    stray->kernel == notice->kernel && stray->grid == notice->grid)
			return stray->began_again = true;
	}
	return false;
}

static void announce(struct replay *replay, const struct trace_record *record)
{
	struct grid_notice notice = {number_of(record), replay->before[0].value, .hint = record->value};

	read_sizes(&notice.shape.of[SHAPE_GRID], &replay->before[0]);
	read_sizes(&notice.shape.of[SHAPE_BLOCK], record);
	if (!came_before(replay, 0, TRACE_GRID, record))
		note_broken(replay, "a grid's size is missing from its records");
	else if (!is_repeated(replay, &notice) && !ARRAY_PUSH(&replay->findings.grids, notice))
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

static void sweep_calls(struct replay *replay)
{
	uint32_t *numbers = array_new(replay->trail.pool.layers.count, sizeof(*numbers));

	if (!numbers)
		return;
	for (struct warp *warp = replay->warps.items; warp < replay->warps.items + replay->warps.count;
	     warp++)
		for (uint32_t left = warp->seated; left; left &= left - 1)
			numbers[warp->parties[__builtin_ctz(left)].calls.older] = true;
	calls_sweep(&replay->trail.pool, numbers);
	for (struct warp *warp = replay->warps.items; warp < replay->warps.items + replay->warps.count;
	     warp++)
		for (uint32_t left = warp->seated; left; left &= left - 1) {
			struct call_stack *calls = &warp->parties[__builtin_ctz(left)].calls;

			calls->older = numbers[calls->older];
		}
	free(numbers);
}

/* Takes the stretches that warp_take_quickly() can, and gives the first other record. Nearly all time is
 * spent in this loop, which has the registers to itself. */
__attribute__((noinline, flatten)) static const struct trace_record *
take_stretches(struct replay *replay, const struct trace_record *record, const struct trace_record *end)
{
	for (; record < end && record->tag >> TRACE_KIND_SHIFT == TRACE_STRETCH && number_of(record);
	     record++) {
		struct warp *warp = find_warp(replay, record->ticket);

		if (!warp_take_quickly(warp, record, &replay->trail, false))
			break;
		warp->is_counted = true;
	}
	return record;
}

__attribute__((flatten)) static bool take_exit(struct replay *replay, const struct trace_record *record)
{
	uint32_t *link = find_link(replay, record->ticket);
	struct warp *warp = &replay->warps.items[*link];

	if (!warp_take_quickly(warp, record, &replay->trail, true))
		return false;
	warp->is_counted = true;
	settle(replay, link, record->lanes);
	return true;
}

void replay_feed(struct replay *replay, struct knowledge *knowledge, const struct trace_record *records,
                 size_t count)
{
	const struct trace_record *end = records + count;

	replay->trail.knowledge = knowledge;
	replay->last_kernel = NO_KERNEL;
	for (const struct trace_record *record = records; record < end; record++) {
		/* Only judge() parts a record from those that went before it. */
		bool hurries = !replay->trail.watcher.taken && !replay->before[0].tag;

		if (hurries && record->tag >> TRACE_KIND_SHIFT == TRACE_STRETCH &&
		    (record = take_stretches(replay, record, end)) == end)
			break;
		uint32_t kind = record->tag >> TRACE_KIND_SHIFT;

		if (hurries && kind == TRACE_EXIT && take_exit(replay, record))
			continue;
		if (kind == TRACE_POINT || kind == TRACE_EXIT || (kind == TRACE_STRETCH && number_of(record)))
			take(replay, record, (enum trace_kind)kind);
		else if (kind == TRACE_ENTER && record->lanes)
			enter(replay, record, replay->next_ticket + (uint32_t)(record - records));
		else if (kind == TRACE_ENTER)
			take_tally(replay, record);
		else
			take_rare(replay, record);
		if (calls_need_sweeping(&replay->trail.pool))
			sweep_calls(replay);
	}
	replay->next_ticket += (uint32_t)count;
}

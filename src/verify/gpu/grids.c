/* A launch waits under its geometry, which is its grid and block. When replay sees a grid of that geometry
 * begin, the launch moves to the track of the grid's id, and waits there for its warps. A grid that no launch
 * explains is a gap.
 *
 * A grid's id recurs in each replay of a graph and in each context, and rings are drained at different
 * paces. So threads are counted by id and by ring. A grid's size says how many of its threads each ring gets,
 * and the oldest grid of an id closes when every ring has had those. */
#include "verify/gpu/grids.h"

#include <inttypes.h>
#include <stdlib.h>

#include "verify/launches.h"

enum { WARP_SIZE = 32, LONGEST_SEARCH = 256 };

TAILQ_HEAD(launch_queue, open_launch);

/* A kernel's launches of one grid and block. */
struct geometry {
	uint32_t key[GEOMETRY_SIZE];
	struct launch_queue pending;
	bool stands;
	struct open_launch standing;
};

/* What the warps of a grid add up to. The sum of their numbers shows a warp that stands in for another. The
 * device counts only threads. */
struct census {
	uint64_t warps;
	uint64_t threads;
	uint32_t number_sum;
};

/* A kernel's open grids of one id, and the warps that have ended and closed none. */
struct track {
	uint32_t id;
	struct launch_queue grids;
	struct census ended;
	bool is_counted; /* by the device */
	uint64_t ended_in[TRACE_RINGS];
};

static uint64_t times(uint64_t a, uint64_t b)
{
	uint64_t product;

	return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static struct census census_of(const struct shape *shape)
{
	const uint32_t *grid = shape->of + SHAPE_GRID;
	const uint32_t *block = shape->of + SHAPE_BLOCK;
	uint64_t blocks = times(times(grid[0], grid[1]), grid[2]);
	uint64_t threads = times(times(block[0], block[1]), block[2]);
	uint64_t warps = threads / WARP_SIZE + (threads % WARP_SIZE != 0);
	uint64_t sum = WARP_SIZE / 2 * warps * blocks * (blocks - 1) + blocks * (warps * (warps - 1) / 2);

	return (struct census){times(blocks, warps), times(blocks, threads), (uint32_t)sum};
}

static uint64_t threads_in_ring(const struct shape *shape, uint32_t ring)
{
	const uint32_t *grid = shape->of + SHAPE_GRID;
	uint64_t blocks = times(times(grid[0], grid[1]), grid[2]);

	return blocks ? census_of(shape).threads / blocks *
	                        (blocks / TRACE_RINGS + (ring < blocks % TRACE_RINGS))
	              : 0;
}

static struct geometry *geometry_of(struct seen_kernel *kernel, const struct shape *shape)
{
	struct geometry *geometry = map_find(&kernel->geometries, shape->of);

	if (geometry)
		return geometry;
	geometry = verify_add(kernel->context, &kernel->geometries, shape->of, sizeof(*geometry));
	if (geometry)
		TAILQ_INIT(&geometry->pending);
	return geometry;
}

static void drop_if_idle(struct seen_kernel *kernel, struct geometry *geometry)
{
	if (geometry->stands || !TAILQ_EMPTY(&geometry->pending))
		return;
	map_remove(&kernel->geometries, geometry);
	verify_release(kernel->context, geometry);
}

static bool enqueue(struct verify_context *context, struct launch_queue *queue,
                    const struct open_launch *launch)
{
	struct open_launch *copy = verify_hold(context, malloc(sizeof(*copy)));

	if (!copy)
		return false;
	*copy = *launch;
	TAILQ_INSERT_TAIL(queue, copy, link);
	return true;
}

static void dequeue(struct verify_context *context, struct launch_queue *queue, struct open_launch *launch)
{
	TAILQ_REMOVE(queue, launch, link);
	verify_release(context, launch);
}

bool grids_expect(struct seen_kernel *kernel, const struct open_launch *launch, bool standing)
{
	struct geometry *geometry = geometry_of(kernel, &launch->shape);

	if (!geometry)
		return false;
	if (standing) {
		geometry->stands = true;
		geometry->standing = *launch;
		return true;
	}
	kernel->open++;
	return enqueue(kernel->context, &geometry->pending, launch);
}

static void report_stray(const struct seen_kernel *kernel, const uint32_t size[GEOMETRY_SIZE])
{
	kernel_gap(kernel, "ran with grid (%u,%u,%u) and block (%u,%u,%u), and no launch asked for that",
	           size[0], size[1], size[2], size[3], size[4], size[5]);
}

/* A grid may have taken the cancelled launch for its own, which is then left in its stead. */
void grids_cancel(struct seen_process *process, struct seen_kernel *kernel, const struct launch *cancellation)
{
	struct geometry *geometry = map_find(&kernel->geometries, cancellation->shape.of);
	struct open_launch *launch;

	if (!geometry) {
		report_stray(kernel, cancellation->shape.of);
		return;
	}
	if (geometry->stands && cancellation->subject == geometry->standing.number)
		return;
	launch = TAILQ_LAST(&geometry->pending, launch_queue);
	if (!launch)
		return;
	for (unsigned i = 0; i < LONGEST_SEARCH && launch->number > cancellation->subject &&
	                     TAILQ_PREV(launch, launch_queue, link);
	     i++)
		launch = TAILQ_PREV(launch, launch_queue, link);
	streams_close(&process->streams, launch->unclosed);
	dequeue(process->context, &geometry->pending, launch);
	kernel->open--;
	drop_if_idle(kernel, geometry);
}

static struct open_launch *choose(const struct geometry *geometry, uint32_t hint)
{
	struct open_launch *launch = TAILQ_FIRST(&geometry->pending);

	for (unsigned i = 0; i < LONGEST_SEARCH && launch; i++, launch = TAILQ_NEXT(launch, link))
		if (launch->hint == hint)
			return launch;
	return TAILQ_FIRST(&geometry->pending);
}

static bool bind(struct seen_kernel *kernel, const struct grid_notice *notice, struct open_launch *grid)
{
	struct geometry *geometry = map_find(&kernel->geometries, notice->shape.of);
	struct open_launch *launch = geometry ? choose(geometry, notice->hint) : NULL;

	if (launch) {
		*grid = *launch;
		dequeue(kernel->context, &geometry->pending, launch);
		kernel->open--;
		drop_if_idle(kernel, geometry);
		return true;
	}
	if (!geometry || !geometry->stands)
		return false;
	*grid = geometry->standing;
	return true;
}

static struct track *track_of(struct seen_kernel *kernel, uint32_t id)
{
	struct track *track = map_find(&kernel->tracks, &id);

	if (track)
		return track;
	track = verify_add(kernel->context, &kernel->tracks, &id, sizeof(*track));
	if (track) {
		TAILQ_INIT(&track->grids);
		kernel->open++;
	}
	return track;
}

/* Takes a grid's threads out of the counts of the rings, if all have had them. */
static bool discount(struct seen_process *process, const struct seen_kernel *kernel, struct track *track,
                     const struct shape *shape)
{
	uint64_t due[TRACE_RINGS];

	for (uint32_t ring = 0; ring < TRACE_RINGS; ring++) {
		due[ring] = threads_in_ring(shape, ring);
		if (track->ended_in[ring] < due[ring])
			return false;
	}
	for (uint32_t ring = 0; ring < TRACE_RINGS; ring++)
		track->ended_in[ring] -= due[ring];
	for (size_t i = 0; i < process->diversions.count; i++) {
		struct diversion *waiting = &process->diversions.items[i];
		uint64_t gone = due[ring_of_warp(waiting->warp)];

		if (waiting->kernel == kernel->number && waiting->grid == track->id &&
		    waiting->earlier >= gone)
			waiting->earlier -= gone;
	}
	return true;
}

static void settle(struct seen_process *process, struct seen_kernel *kernel, struct track *track)
{
	struct verify_context *context = process->context;
	struct census *ended = &track->ended;

	while (!TAILQ_EMPTY(&track->grids)) {
		struct open_launch *oldest = TAILQ_FIRST(&track->grids);
		struct census due = census_of(&oldest->shape);

		if (track->is_counted)
			due = (struct census){.threads = due.threads};
		if (ended->warps < due.warps || ended->threads < due.threads ||
		    !discount(process, kernel, track, &oldest->shape))
			return;
		*ended = (struct census){ended->warps - due.warps, ended->threads - due.threads,
		                         ended->number_sum - due.number_sum};
		streams_close(&process->streams, oldest->unclosed);
		dequeue(context, &track->grids, oldest);
	}
	if (ended->warps || ended->threads || ended->number_sum)
		return;
	map_remove(&kernel->tracks, track);
	verify_release(context, track);
	kernel->open--;
}

/* Finds the grid's launch. A grid with a negative id was launched from the device, and is judged now. */
static bool explain(struct seen_process *process, struct seen_kernel *kernel,
                    const struct grid_notice *notice, struct open_launch *grid)
{
	if (notice->grid > INT32_MAX) {
		grid->site = LAUNCH_SITE_DEVICE;
		return launches_judge(process, kernel, grid);
	}
	if (bind(kernel, notice, grid))
		return true;
	/* Without a route, its launches were not kept. */
	if (kernel->route || !kernel->ran)
		report_stray(kernel, notice->shape.of);
	kernel->ran = true;
	return true;
}

bool grids_begin(struct seen_process *process, struct seen_kernel *kernel, const struct grid_notice *notice)
{
	struct open_launch grid = {
		.number = NO_LAUNCH, .site = LAUNCH_SITE_UNKNOWN, .shape.of = {[SHAPE_CLUSTER] = 1, 1, 1}};
	struct track *track;

	memcpy(grid.shape.of, notice->shape.of, GEOMETRY_SIZE * sizeof(uint32_t));
	kernel_load(kernel);
	if (!explain(process, kernel, notice, &grid))
		return false;
	if (!kernel->route)
		return true;
	track = track_of(kernel, notice->grid);
	return track && enqueue(process->context, &track->grids, &grid);
}

void grids_settle(struct seen_process *process, struct seen_kernel *kernel, uint32_t id)
{
	struct track *track = map_find(&kernel->tracks, &id);

	if (track)
		settle(process, kernel, track);
}

bool grids_tally(struct seen_process *process, struct seen_kernel *kernel, const struct warp_tally *tally)
{
	struct track *track = track_of(kernel, tally->grid);

	if (!track)
		return false;
	track->ended.warps += tally->warps;
	track->ended.threads += tally->threads;
	track->ended.number_sum += tally->number_sum;
	track->is_counted |= !tally->warps;
	track->ended_in[tally->ring] += tally->threads;
	settle(process, kernel, track);
	return true;
}

void grids_place(const struct seen_kernel *kernel, struct diversion *diversion)
{
	const struct track *track = map_find(&kernel->tracks, &diversion->grid);

	diversion->earlier += track ? track->ended_in[ring_of_warp(diversion->warp)] : 0;
}

const struct open_launch *grids_find(const struct seen_kernel *kernel, const struct diversion *diversion)
{
	const struct track *track = map_find(&kernel->tracks, &diversion->grid);
	const struct open_launch *grid = track ? TAILQ_FIRST(&track->grids) : NULL;

	for (uint64_t earlier = diversion->earlier; grid; grid = TAILQ_NEXT(grid, link)) {
		uint64_t own = threads_in_ring(&grid->shape, ring_of_warp(diversion->warp));

		if (earlier < own)
			break;
		earlier -= own;
	}
	return grid;
}

static void close_geometries(const struct seen_kernel *kernel)
{
	uint64_t first = NO_LAUNCH;

	for (size_t i = 0; i < kernel->geometries.capacity; i++) {
		const struct geometry *geometry = kernel->geometries.slots[i];
		const struct open_launch *launch = geometry ? TAILQ_FIRST(&geometry->pending) : NULL;

		if (launch && launch->number < first)
			first = launch->number;
	}
	if (first != NO_LAUNCH)
		kernel_gap(kernel,
		           "left no trace of launch %" PRIu64 ": its process ended or crashed before it ran",
		           first);
}

static void close_track(const struct seen_kernel *kernel, const struct track *track)
{
	const struct open_launch *grid = TAILQ_FIRST(&track->grids);
	char which[32] = "a grid";
	struct census due;

	if (!grid) {
		kernel_gap(kernel, "ran warps that do not fit its grid, whose id is %d", (int32_t)track->id);
		return;
	}
	due = census_of(&grid->shape);
	if (grid->number != NO_LAUNCH)
		(void)snprintf(which, sizeof(which), "launch %" PRIu64, grid->number);
	kernel_gap(kernel,
	           "did not finish %s: %" PRIu64 " of %" PRIu64
	           " threads are known to have ended. It crashed, or its process ended first",
	           which, track->ended.threads, due.threads);
}

/* This names only the first grid that did not finish, and the first launch that never ran. */
void grids_close(const struct seen_kernel *kernel)
{
	const struct track *first = NULL;

	for (size_t i = 0; i < kernel->tracks.capacity; i++) {
		const struct track *track = kernel->tracks.slots[i];

		if (track && (!first || track->id < first->id))
			first = track;
	}
	if (first)
		close_track(kernel, first);
	close_geometries(kernel);
}

static void forget_queue(struct verify_context *context, struct launch_queue *queue)
{
	for (struct open_launch *launch = TAILQ_FIRST(queue), *next; launch; launch = next) {
		next = TAILQ_NEXT(launch, link);
		verify_release(context, launch);
	}
}

void grids_forget(struct seen_kernel *kernel)
{
	for (size_t i = 0; i < kernel->geometries.capacity; i++)
		if (kernel->geometries.slots[i])
			forget_queue(kernel->context,
			             &((struct geometry *)kernel->geometries.slots[i])->pending);
	for (size_t i = 0; i < kernel->tracks.capacity; i++)
		if (kernel->tracks.slots[i])
			forget_queue(kernel->context, &((struct track *)kernel->tracks.slots[i])->grids);
	verify_release_map(kernel->context, &kernel->geometries);
	verify_release_map(kernel->context, &kernel->tracks);
}

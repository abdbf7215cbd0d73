#include "verify/gpu/rings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "verify/gpu/diversions.h"
#include "verify/gpu/grids.h"

enum { PARALLEL_RECORDS = 4096, STRIDE_RECORDS = 4096 };

struct ring_batch {
	struct frame_batch frames;
	struct crew *threads;
	struct ring_crew *crew;
	ARRAY_OF(struct seen_process *) processes;
};

static const struct replay_route *find_route(void *context, uint32_t number)
{
	struct seen_process *process = context;
	struct seen_kernel *kernel = map_find(&process->kernels, &number);

	if (!kernel)
		return NULL;
	kernel_load(kernel);
	return kernel->route;
}

static bool enlist(struct ring_batch *batch, struct seen_process *process, struct seen_ring *ring)
{
	if (!ring->replay)
		ring->replay = replay_new((struct route_finder){find_route, process},
		                          (uint32_t)(ring - process->rings.of));
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
	if (!ring->replay || (!process->rings.replaying && !ARRAY_PUSH(&batch->processes, process)))
		return false;
	process->rings.replaying = true;
	return batch_add(&batch->frames, &ring->chain, ring->replay);
}

static bool add_frame(struct verify_context *context, struct ring_batch *batch, struct seen_process *process,
                      const struct evidence_frame *frame)
{
	struct seen_ring *ring;

	if (!process)
		return verify_fail(context, "GPU records name process %u, which is not running",
		                   frame->process);
	if (frame->ring >= TRACE_RINGS || frame->body.size % sizeof(struct trace_record))
		return verify_fail(context, "a frame of GPU records is malformed");
	ring = &process->rings.of[frame->ring];
	if (process->is_resumed && !ring->replay)
		ring->next = frame->first;
	if (frame->first != ring->next)
		return verify_fail(
			context, "record %" PRIu64 " of ring %u of process %d comes where %" PRIu64 " is due",
			frame->first, frame->ring, process->pid, ring->next);
	ring->next += frame->body.size / sizeof(struct trace_record);
	return enlist(batch, process, ring) || verify_fail(context, "out of memory");
}

static void feed(void *context, void *replay, struct slice body)
{
	const struct ring_batch *batch = context;

	replay_feed(replay, &batch->crew->of[crew_member(batch->threads)],
	            (const struct trace_record *)body.data, body.size / sizeof(struct trace_record));
}

static void note_broken(struct seen_process *process, const char *reason)
{
	if (!reason || process->rings.broken)
		return;
	process->rings.broken = true;
	verify_gap(process->context, process->pid, "some GPU records of process %d cannot be judged: %s",
	           process->pid, reason);
}

static bool take_grids(struct seen_process *process, const struct replay_findings *findings)
{
	for (size_t i = 0; i < findings->grids.count; i++) {
		const struct grid_notice *notice = &findings->grids.items[i];
		struct seen_kernel *kernel = map_find(&process->kernels, &notice->kernel);

		if (!kernel)
			note_broken(process, "a grid names a kernel that is not loaded");
		else if (!grids_begin(process, kernel, notice))
			return false;
	}
	return true;
}

static bool take_tallies(struct seen_process *process, const struct replay_findings *findings)
{
	for (size_t i = 0; i < findings->tallies.count; i++) {
		const struct warp_tally *tally = &findings->tallies.items[i];
		struct seen_kernel *kernel = map_find(&process->kernels, &tally->kernel);

		if (!kernel)
			note_broken(process, "a warp names a kernel that is not loaded");
		else if (!kernel->route && !kernel->ran)
			note_broken(process, "a warp names a kernel that was not launched");
		else if (kernel->route && !grids_tally(process, kernel, tally))
			return false;
	}
	return true;
}

/* Takes what the process's rings found. No grid closes until the diversions have had the chance to name it.
 */
static bool merge(struct seen_process *process)
{
	struct replay_findings *all[TRACE_RINGS];
	size_t count = 0;

	for (size_t i = 0; i < TRACE_RINGS; i++) {
		struct seen_ring *ring = &process->rings.of[i];

		if (!ring->chain.first)
			continue;
		ring->chain.first = 0;
		all[count++] = replay_findings(ring->replay);
		if (!verify_weigh(process->context, &ring->weight, replay_weight(ring->replay)))
			return false;
	}
	process->rings.replaying = false;
	for (size_t i = 0; i < count; i++)
		if (!take_grids(process, all[i]) || !diversions_add(process, all[i]))
			return false;
	diversions_report(process, false);
	for (size_t i = 0; i < count; i++) {
		const struct replay_findings *findings = all[i];

		if (!take_tallies(process, findings))
			return false;
		for (size_t j = 0; j < findings->grids.count; j++) {
			const struct grid_notice *notice = &findings->grids.items[j];
			struct seen_kernel *kernel = map_find(&process->kernels, &notice->kernel);

			if (kernel)
				grids_settle(process, kernel, notice->grid);
		}
		note_broken(process, findings->broken);
		all[i]->grids.count = all[i]->tallies.count = all[i]->diversions.count = 0;
		all[i]->diversion_count = 0;
	}
	processes_sweep(process);
	return true;
}

static bool weigh_crew(struct verify_context *context, struct ring_crew *crew)
{
	size_t weight = 0;

	for (size_t i = 0; i < crew_size(context->options.crew); i++)
		weight += knowledge_weight(&crew->of[i]);
	return verify_weigh(context, &crew->weight, weight);
}

bool rings_replay(struct verify_context *context, struct ring_crew *crew, const struct map *processes,
                  const struct evidence_frame *frames, size_t count)
{
	struct ring_batch batch = {{frames, .feed = feed, .context = &batch,
	                            .stride = STRIDE_RECORDS * sizeof(struct trace_record)},
	                           context->options.crew,
	                           .crew = crew};
	bool whole = true;

	for (size_t i = 0; whole && i < count; i++)
		whole = add_frame(context, &batch, map_find(processes, &frames[i].process), &frames[i]);
	if (whole) {
		batch_feed(&batch.frames, batch.threads, PARALLEL_RECORDS * sizeof(struct trace_record));
		VERIFY_RECORD(context, run_result_count, RUN_GPU_RECORDS,
		              batch.frames.bytes / sizeof(struct trace_record));
		whole = weigh_crew(context, crew);
	}
	for (size_t i = 0; whole && i < batch.processes.count; i++)
		whole = merge(batch.processes.items[i]);
	batch_free(&batch.frames);
	free((void *)batch.processes.items);
	return whole;
}

size_t rings_open_warps(const struct seen_rings *rings, const struct replay_route *route)
{
	size_t count = 0;

	for (size_t i = 0; i < TRACE_RINGS; i++)
		if (rings->of[i].replay)
			count += replay_open_warps(rings->of[i].replay, route);
	return count;
}

void rings_forget(struct verify_context *context, struct seen_rings *rings)
{
	for (size_t i = 0; i < TRACE_RINGS; i++) {
		replay_free(rings->of[i].replay);
		(void)verify_weigh(context, &rings->of[i].weight, 0);
	}
}

void ring_crew_forget(struct verify_context *context, struct ring_crew *crew)
{
	for (size_t i = 0; i < COUNT_OF(crew->of); i++)
		knowledge_free(&crew->of[i]);
	(void)verify_weigh(context, &crew->weight, 0);
}

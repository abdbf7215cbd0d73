/* Threads and forks. A run of frames is replayed with each stream on a thread; then one takes what they
 * found. */
#include <inttypes.h>
#include <stdlib.h>

#include "verify/host/process.h"

/* A fork that failed, or whose child ran no traced code, is never asked for, so only the latest are kept. */
enum { PARALLEL_WORDS = 1 << 15, MOST_FORKS = 4096, FIRST_CREDIT = 1 << 22 };

static void free_fork(struct verify_context *context, struct host_fork *fork)
{
	host_contexts_free(fork->contexts);
	verify_release(context, fork);
}

static void drop_fork(struct host_run *run, struct host_fork *fork)
{
	map_remove(&run->forks, fork);
	TAILQ_REMOVE(&run->fork_order, fork, link);
	free_fork(run->context, fork);
}

void host_mark_fork(struct host_stream *stream, uint32_t number)
{
	const struct host_process *process = stream->process;
	struct host_fork *fork = verify_hold(process->context, calloc(1, sizeof(*fork)));
	size_t work = 0;

	if (!fork)
		return;
	*fork = (struct host_fork){process->number, number,
	                           .contexts = host_contexts_copy(stream->contexts, &work), stream->position,
	                           stream->was_lost};
	stream->credit -= (int64_t)work;
	TAILQ_INSERT_TAIL(&stream->forks, fork, link);
}

static void keep_fork(struct host_run *run, struct host_fork *fork)
{
	struct host_fork *earlier = map_find(&run->forks, &fork->process);

	if (earlier || run->forks.count == MOST_FORKS)
		drop_fork(run, earlier ? earlier : TAILQ_FIRST(&run->fork_order));
	if (map_add(&run->forks, fork)) {
		TAILQ_INSERT_TAIL(&run->fork_order, fork, link);
	} else {
		free_fork(run->context, fork);
		(void)verify_fail(run->context, "out of memory");
	}
}

void host_forget_forks(struct host_run *run)
{
	struct map *forks = &run->forks;

	for (size_t i = 0; i < forks->capacity; i++)
		if (forks->slots[i])
			free_fork(run->context, forks->slots[i]);
	free((void *)forks->slots);
}

bool host_start_thread(struct host_process *process, const struct host_thread_event *event)
{
	struct verify_context *context = process->context;
	struct host_fork *fork = map_find(&process->run->forks, (uint32_t[]){event->parent, event->fork});
	struct host_stream *stream;

	if (event->stream != process->stream_count)
		return verify_fail(context, "host stream %u of process %d begins where %" PRIu64 " is due",
		                   event->stream, process->pid, process->stream_count);
	stream = verify_add(context, &process->streams, &event->stream, sizeof(*stream));
	if (!stream)
		return false;
	process->stream_count++;
	stream->thread = event->thread;
	stream->process = process;
	stream->has_blocks = context->level == LEVEL_BLOCK;
	stream->position = HOST_NONE;
	stream->credit = FIRST_CREDIT;
	TAILQ_INIT(&stream->forks);
	if (fork) {
		stream->contexts = fork->contexts;
		stream->position = fork->position;
		stream->was_lost = fork->was_lost;
		fork->contexts = NULL;
		drop_fork(process->run, fork);
		return true;
	}
	stream->contexts = host_contexts_new(context);
	if (stream->contexts && event->parent && !process->modules.is_blind) {
		host_lose(stream, "its parent's stack at the fork is not known");
		host_report_findings(stream);
	}
	return stream->contexts != NULL;
}

static void free_stream(struct host_stream *stream)
{
	host_contexts_free(stream->contexts);
	free(stream->findings.kept.items);
	verify_release(stream->process->context, stream);
}

bool host_end_thread(struct host_process *process, uint32_t number)
{
	struct host_stream *stream = map_find(&process->streams, &number);

	if (!stream)
		return verify_fail(process->context, "host stream %u of process %d ends, and is not open",
		                   number, process->pid);
	map_remove(&process->streams, stream);
	free_stream(stream);
	return true;
}

void host_forget_streams(struct host_process *process)
{
	for (size_t i = 0; i < process->streams.capacity; i++)
		if (process->streams.slots[i])
			free_stream(process->streams.slots[i]);
	free((void *)process->streams.slots);
}

static bool add_frame(struct verify_context *context, struct frame_batch *batch,
                      const struct host_process *process, const struct evidence_frame *frame)
{
	struct host_stream *stream = process ? map_find(&process->streams, &frame->ring) : NULL;

	if (!stream)
		return verify_fail(context, "host records name stream %u of process %u, which is not open",
		                   frame->ring, frame->process);
	if (frame->body.size % sizeof(uint32_t) || (uintptr_t)frame->body.data % sizeof(uint32_t))
		return verify_fail(context, "a frame of host records is malformed");
	if ((frame->first ^ stream->next_word) & HOST_FIRST_MASK)
		return verify_fail(context,
		                   "word %" PRIu64 " of host stream %u of process %d comes where %" PRIu64
		                   " is due",
		                   frame->first, frame->ring, process->pid, stream->next_word);
	stream->next_word += frame->body.size / sizeof(uint32_t);
	return batch_add(batch, &stream->chain, stream) || verify_fail(context, "out of memory");
}

static void feed(void *context __attribute__((unused)), void *source, struct slice body)
{
	struct host_stream *stream = source;

	if (body.size && !stream->process->modules.is_blind)
		host_replay(stream, (const uint32_t *)body.data, body.size / sizeof(uint32_t));
}

static void merge(struct host_run *run, struct host_stream *stream)
{
	for (struct host_fork *fork = TAILQ_FIRST(&stream->forks), *next; fork; fork = next) {
		next = TAILQ_NEXT(fork, link);
		keep_fork(run, fork);
	}
	TAILQ_INIT(&stream->forks);
	host_take_marks(stream);
	stream->chain.first = 0;
	host_report_findings(stream);
}

bool host_take_frames(struct host_run *run, const struct evidence_frame *frames, size_t count)
{
	struct frame_batch batch = {frames, .feed = feed};
	bool added = true;

	for (size_t i = 0; added && i < count; i++)
		added = add_frame(run->context, &batch, map_find(&run->processes, &frames[i].process),
		                  &frames[i]);
	if (added)
		batch_feed(&batch, run->context->options.crew, PARALLEL_WORDS * sizeof(uint32_t));
	for (size_t i = 0; i < batch.chains.count; i++)
		merge(run, batch.chains.items[i]->source);
	batch_free(&batch);
	return !run->context->failed;
}

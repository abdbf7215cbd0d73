/* A record in a trace ring follows from a launch, and a launch from the events that name its site and kernel.
 * So a round reads the three in that order, and emits them in the reverse. The host's journal, which may name
 * any of those, is taken first of all.
 *
 * A check that failed in finished work has left its record by then. So those records are gathered after a
 * checkpoint or a crash is seen and before the events are taken, and the verifier hears of them first.
 *
 * An epoch ends only once all that was in the rings when it fell due has been emitted, with the checks that
 * had failed by then. So it holds all that happened before its challenge was issued.
 *
 * Kernels cannot wake us, so trace rings and the words of marks are polled. With neither, the thread sleeps
 * until a launch ring's writer, or another thread of the agent, rings its bell.
 *
 * Nothing is read while frames are emitted: a slow verifier or disk fills the rings, and the workload waits.
 */
#include "agent/record/rounds.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "agent/record/collector.h"
#include "base/condition.h"

/* Times are in microseconds. */
enum {
	UNUSED_PAUSE = 500 * 1000, /* while no process uses the GPU */
	QUIET_PAUSE = 100 * 1000,  /* while there is nothing to poll */
	POLLING_PAUSE = 1000,
	LEAST_PAUSE = 50,
	MONITORED_PAUSE = 150, /* the longest, if someone waits for rulings */
	MONITORED_SLACK_NS = 5000,
	VIGIL = 200, /* after a ring was pressed, for how long we expect it to be so again */
	LONGEST_GATHERING = 1000,
	LONGEST_STEP = 1000 * 1000, /* of our clock: a job that is stopped has tried no one's patience */
	PRESSED_SHARE = 8,          /* a ring is pressed if one read finds this part of it filled */
	FRAME_RECORDS = 1 << 10,    /* enough to be worth a frame, or a thread */
};

static void read_tap(void *context, size_t turn)
{
	tap_read(((struct rounds *)context)->taps.items[turn]);
}

/* Lists the taps that have records, and gives the number of those that have many. */
static size_t find_taps(struct rounds *rounds)
{
	size_t heavy = 0;

	rounds->taps.count = 0;
	for (size_t i = 0; i < rounds->sources.count; i++) {
		struct recorder_source *source = rounds->sources.items[i];

		for (size_t j = 0; j < TRACE_RINGS && source_may_be_tapped(source); j++) {
			struct tap *tap = &source->taps[j];

			/* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
			if (tap_has_records(tap) && ARRAY_PUSH(&rounds->taps, tap))
				heavy += ring_reader_has(&tap->reader, 2 * FRAME_RECORDS);
		}
	}
	return heavy;
}

/* Small rings are read again and again while they are pressed, until there is enough for a frame. */
static void gather_records(struct rounds *rounds, bool hurries)
{
	for (bool enough = false; !enough;) {
		struct crew *crew = find_taps(rounds) > 1 ? rounds->crew : NULL;
		int64_t now;

		crew_run(crew, rounds->taps.count, read_tap, rounds);
		now = microseconds_now();
		for (size_t i = 0; i < rounds->taps.count; i++) {
			const struct tap *tap = rounds->taps.items[i];

			if (tap->latest >= tap->reader.size / PRESSED_SHARE)
				rounds->vigil_until = now + VIGIL;
			enough |= tap->count >= FRAME_RECORDS;
		}
		enough |=
			hurries || now >= rounds->vigil_until || now - rounds->began_at >= LONGEST_GATHERING;
		if (!enough && !rounds->taps.count)
			(void)sched_yield();
	}
}

static void take_events(struct recorder *recorder, struct rounds *rounds)
{
	struct event_batch empty = rounds->events;

	(void)pthread_mutex_lock(&recorder->lock);
	rounds->events = recorder->events;
	recorder->events = empty;
	rounds->frames.has_first_fault = recorder->has_fault && !rounds->told_of_fault;
	rounds->told_of_fault = recorder->has_fault;
	(void)pthread_mutex_unlock(&recorder->lock);
}

/* Reads and emits one round. True if a trace ring was pressed. */
static bool play_round(struct recorder *recorder, struct rounds *rounds)
{
	int64_t now = microseconds_now();
	bool hurries = rounds->seals;
	bool crashed = false;

	rounds->clock += MIN(now - rounds->began_at, LONGEST_STEP);
	rounds->began_at = now;
	for (size_t i = 0; i < rounds->sources.count; i++) {
		struct recorder_source *source = rounds->sources.items[i];

		if (!source_begin_round(source, rounds->clock / 1000))
			rounds->frames.failure = "out of memory";
		source_look_at_checkpoints(source, rounds->crew);
		hurries |= source->checkpoints.finished != 0;
	}
	if (recorder->collector)
		collector_take(recorder->collector, &rounds->journal, hurries);
	gather_records(rounds, hurries);
	for (size_t i = 0; i < rounds->sources.count; i++)
		crashed |= source_read_launches(rounds->sources.items[i], &rounds->launches);
	if (hurries || crashed)
		rounds->gather_faults(rounds->context);
	take_events(recorder, rounds);

	event_batch_list(&rounds->events, &rounds->frames);
	event_batch_list(&rounds->launches, &rounds->frames);
	for (size_t i = 0; i < rounds->sources.count; i++)
		source_end_round(rounds->sources.items[i], &rounds->frames, &rounds->closings);
	event_batch_list(&rounds->journal, &rounds->frames);
	event_batch_list(&rounds->closings, &rounds->frames);
	rounds->frames.has_closing = rounds->closings.bytes.size != 0;
	outlet_emit(&rounds->outlet, &rounds->frames);
	rounds->frames.checkpoints = 0;
	event_batch_clear(&rounds->events);
	event_batch_clear(&rounds->launches);
	event_batch_clear(&rounds->closings);
	event_batch_clear(&rounds->journal);
	return rounds->vigil_until > now;
}

/* Gives the longest pause that one process allows. */
static int64_t patience(const struct rounds *rounds, const struct recorder_source *source)
{
	const struct checkpoint_queue *checkpoints = &source->checkpoints;

	if (source->finished || (checkpoints->needs_look && !checkpoints->finished))
		return 0;
	if (checkpoints->all.count && rounds->monitored)
		return MIN(rounds->pause, LEAST_PAUSE);
	return source_needs_polling(source) ? rounds->pause : rounds->quiet_pause;
}

/* Pauses double until a ring is pressed, so a steady flow is read in large pieces and never fills its ring.
 */
static void rest(struct recorder *recorder, struct rounds *rounds, bool pressed)
{
	int64_t pause = outlet_is_due(&rounds->outlet) ? rounds->quiet_pause : UNUSED_PAUSE;

	pause = rounds->seals ? MIN(pause, POLLING_PAUSE) : pause;
	rounds->pause = pressed ? 0 : MIN(MAX(2 * rounds->pause, LEAST_PAUSE), rounds->longest_pause);
	(void)pthread_mutex_lock(&recorder->lock);
	for (size_t i = 0; i < recorder->sources.count; i++)
		pause = MIN(pause, patience(rounds, recorder->sources.items[i]));
	pause = recorder->stopping ? 0 : pause;
	(void)pthread_mutex_unlock(&recorder->lock);
	if (pause)
		doorbell_wait(recorder->bell, rounds->rung, pause);
	rounds->rung = recorder->bell->rung;
}

/* Frees the sources that have finished, and lists the others for the next round. The caller holds the
 * recorder's lock. */
static void muster(struct recorder *recorder, struct rounds *rounds)
{
	size_t kept = 0;

	rounds->sources.count = 0;
	for (size_t i = 0; i < recorder->sources.count; i++) {
		struct recorder_source *source = recorder->sources.items[i];

		if (source->finished || (recorder->exhausted && recorder->stopping)) {
			source_free(source);
			continue;
		}
		recorder->sources.items[kept++] = source;
		source_listen(source);
		/* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
		recorder->exhausted |= !ARRAY_PUSH(&rounds->sources, source);
	}
	recorder->sources.count = kept;
	if (recorder->exhausted)
		rounds->frames.failure = "out of memory";
}

static void try_to_end_epoch(struct rounds *rounds)
{
	for (size_t i = 0; i < rounds->sources.count; i++)
		if (!source_may_end_epoch(rounds->sources.items[i]))
			return;
	rounds->seals = !outlet_end_epoch(&rounds->outlet);
	for (size_t i = 0; !rounds->seals && i < rounds->sources.count; i++)
		source_begin_epoch(rounds->sources.items[i]);
}

void *rounds_play(void *argument)
{
	struct recorder *recorder = argument;
	struct rounds *rounds = recorder->rounds;

	if (rounds->monitored)
		(void)prctl(PR_SET_TIMERSLACK, (unsigned long)MONITORED_SLACK_NS);
	for (bool pressed = true, last = false; !last;) {
		rest(recorder, rounds, pressed);
		bool falls_due = !rounds->seals && outlet_epoch_is_due(&rounds->outlet);

		if (falls_due)
			rounds->gather_news(rounds->context);
		(void)pthread_mutex_lock(&recorder->lock);
		muster(recorder, rounds);
		last = recorder->stopping && !recorder->sources.count;
		(void)pthread_mutex_unlock(&recorder->lock);
		for (size_t i = 0; falls_due && i < rounds->sources.count; i++)
			source_seal(rounds->sources.items[i]);
		rounds->seals |= falls_due;
		pressed = play_round(recorder, rounds);
		if (rounds->seals && !last)
			try_to_end_epoch(rounds);
	}
	return NULL;
}

struct rounds *rounds_new(const struct recorder_setup *setup)
{
	struct rounds *rounds = malloc(sizeof(*rounds));
	int64_t asked = setup->options->flush_interval * INT64_C(1000);

	if (!rounds)
		return NULL;
	*rounds = (struct rounds){.crew = crew_new(0),
	                          .monitored = setup->options->monitored,
	                          .gather_faults = setup->gather_faults,
	                          .gather_news = setup->gather_news,
	                          .context = setup->context,
	                          .quiet_pause = asked ? asked : QUIET_PAUSE,
	                          .longest_pause = setup->options->monitored ? MONITORED_PAUSE
	                                           : asked                   ? asked
	                                                                     : POLLING_PAUSE};
	condition_init(&rounds->halt);
	return rounds;
}

void rounds_free(struct rounds *rounds)
{
	event_batch_free(&rounds->journal);
	outlet_free(&rounds->outlet);
	crew_free(rounds->crew);
	free(rounds->sources.items);
	free(rounds->taps.items);
	event_batch_free(&rounds->events);
	event_batch_free(&rounds->launches);
	event_batch_free(&rounds->closings);
	free(rounds->frames.frames.items);
	free(rounds);
}

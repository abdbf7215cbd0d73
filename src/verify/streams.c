/* The traced launches of each of a process's streams whose grids have not closed, oldest first. */
#include <stdlib.h>

#include "verify/state.h"

struct unclosed_launch {
	TAILQ_ENTRY(unclosed_launch) link;
	struct seen_stream *stream;
	uint64_t number;
};

/* There is none for a stream that has no such launch. */
struct seen_stream {
	uint32_t number;
	TAILQ_HEAD(, unclosed_launch) launches;
};

struct unclosed_launch *streams_open(struct seen_process *process, uint32_t number, uint64_t launch)
{
	struct verifier *verifier = process->verifier;
	struct seen_stream *stream = map_find(&process->streams, &number);
	struct unclosed_launch *unclosed;

	if (!stream) {
		stream = verifier_add(verifier, &process->streams, &number, sizeof(*stream));
		if (!stream)
			return NULL;
		TAILQ_INIT(&stream->launches);
	}
	unclosed = verifier_hold(verifier, malloc(sizeof(*unclosed)));
	if (!unclosed)
		return NULL;
	*unclosed = (struct unclosed_launch){.stream = stream, .number = launch};
	TAILQ_INSERT_TAIL(&stream->launches, unclosed, link);
	return unclosed;
}

void streams_close(struct seen_process *process, struct unclosed_launch *launch)
{
	struct seen_stream *stream = launch ? launch->stream : NULL;

	if (!stream)
		return;
	TAILQ_REMOVE(&stream->launches, launch, link);
	verifier_release(process->verifier, launch);
	if (!TAILQ_EMPTY(&stream->launches))
		return;
	map_remove(&process->streams, stream);
	verifier_release(process->verifier, stream);
}

bool streams_are_closed(const struct seen_process *process, uint32_t number, uint64_t below)
{
	const struct seen_stream *stream = map_find(&process->streams, &number);

	return !stream || TAILQ_EMPTY(&stream->launches) || TAILQ_FIRST(&stream->launches)->number >= below;
}

void streams_forget(struct seen_process *process)
{
	for (size_t i = 0; i < process->streams.capacity; i++) {
		struct seen_stream *stream = process->streams.slots[i];

		for (struct unclosed_launch *launch = stream ? TAILQ_FIRST(&stream->launches) : NULL, *next;
		     launch; launch = next) {
			next = TAILQ_NEXT(launch, link);
			verifier_release(process->verifier, launch);
		}
		verifier_release(process->verifier, stream);
	}
	free((void *)process->streams.slots);
}

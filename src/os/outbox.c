#include "os/outbox.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/condition.h"

enum { NOTICE_SIZE = 100, FAREWELL_MS = 1000 };

struct letter {
	STAILQ_ENTRY(letter) link;
	uint64_t dropped_after; /* the number of lines that found no room behind this one */
	size_t size;
	char text[];
};

struct outbox {
	int fd;
	struct outbox_terms terms;

	pthread_mutex_t lock; /* guards all below, and is never held during a write */
	pthread_cond_t changed;
	pthread_cond_t wrote;
	pthread_t thread;
	STAILQ_HEAD(, letter) letters; /* the first stays here while it is written */
	struct letter *last;
	size_t held;
	bool has_thread;
	bool has_lost;
	bool closing;
	bool is_done;
};

/* The descriptor is shared, so another process may have made it one that does not block. */
static bool write_text(int fd, const char *text, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, text + done, size - done);

		if (written >= 0)
			done += (size_t)written;
		else if (errno == EAGAIN)
			(void)poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
		else if (errno != EINTR)
			return false;
	}
	return true;
}

/* The caller holds the lock, which this lets go of while it writes. */
static void write_first(struct outbox *outbox)
{
	struct letter *letter = STAILQ_FIRST(&outbox->letters);
	char notice[NOTICE_SIZE];
	bool written;

	(void)pthread_mutex_unlock(&outbox->lock);
	written = write_text(outbox->fd, letter->text, letter->size);
	(void)pthread_mutex_lock(&outbox->lock);
	outbox->has_lost |= !written;
	outbox->held -= letter->size;
	STAILQ_REMOVE_HEAD(&outbox->letters, link);
	if (outbox->last == letter)
		outbox->last = NULL;
	if (letter->dropped_after && outbox->terms.tells_of_loss) {
		(void)snprintf(notice, sizeof(notice),
		               "warpguard: the log was not read, and %" PRIu64 " lines are lost\n",
		               letter->dropped_after);
		(void)pthread_mutex_unlock(&outbox->lock);
		(void)write_text(outbox->fd, notice, strlen(notice));
		(void)pthread_mutex_lock(&outbox->lock);
	}
	free(letter);
}

static void *write_letters(void *argument)
{
	struct outbox *outbox = argument;

	(void)pthread_mutex_lock(&outbox->lock);
	while (!outbox->is_done) {
		if (outbox->last)
			write_first(outbox);
		else if (outbox->closing)
			outbox->is_done = true;
		else
			(void)pthread_cond_wait(&outbox->changed, &outbox->lock);
		(void)pthread_cond_broadcast(&outbox->wrote);
	}
	(void)pthread_mutex_unlock(&outbox->lock);
	return NULL;
}

struct outbox *outbox_new(int fd, struct outbox_terms terms)
{
	struct outbox *outbox = malloc(sizeof(*outbox));

	if (!outbox)
		return NULL;
	*outbox = (struct outbox){fd, terms, .lock = PTHREAD_MUTEX_INITIALIZER,
	                          .changed = PTHREAD_COND_INITIALIZER};
	condition_init(&outbox->wrote);
	STAILQ_INIT(&outbox->letters);
	return outbox;
}

static void start_thread(struct outbox *outbox)
{
	sigset_t all;
	sigset_t before;

	(void)sigfillset(&all);
	(void)pthread_sigmask(SIG_SETMASK, &all, &before);
	outbox->has_thread = pthread_create(&outbox->thread, NULL, write_letters, outbox) == 0;
	(void)pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void drop(struct outbox *outbox, struct slice lines)
{
	outbox->has_lost = true;
	for (size_t i = 0; outbox->last && i < lines.size; i++)
		outbox->last->dropped_after += lines.data[i] == '\n';
}

bool outbox_send(struct outbox *outbox, struct slice lines)
{
	int64_t end = milliseconds_now() + outbox->terms.patience_ms;
	struct letter *letter = NULL;
	bool is_whole;
	bool waits;

	(void)pthread_mutex_lock(&outbox->lock);
	waits = outbox->terms.patience_ms && !outbox->last;
	if (!outbox->last || outbox->held + lines.size <= outbox->terms.most_held)
		letter = malloc(sizeof(*letter) + lines.size);
	if (letter) {
		*letter = (struct letter){.size = lines.size};
		memcpy(letter->text, lines.data, lines.size);
		STAILQ_INSERT_TAIL(&outbox->letters, letter, link);
		outbox->last = letter;
		outbox->held += lines.size;
		(void)pthread_cond_signal(&outbox->changed);
	} else {
		drop(outbox, lines);
	}
	if (!outbox->has_thread)
		start_thread(outbox);
	while (waits && outbox->last && condition_wait_until(&outbox->wrote, &outbox->lock, end))
		continue;
	is_whole = !outbox->has_lost;
	(void)pthread_mutex_unlock(&outbox->lock);
	return is_whole;
}

static bool is_asked_to_end(void)
{
	sigset_t pending;

	return sigpending(&pending) == 0 && (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT));
}

/* A thread that is stuck in its write keeps the outbox until the process exits. */
bool outbox_close(struct outbox *outbox)
{
	bool is_stuck = false;
	bool is_whole;

	(void)pthread_mutex_lock(&outbox->lock);
	outbox->closing = true;
	(void)pthread_cond_signal(&outbox->changed);
	while (outbox->has_thread && !outbox->is_done && !is_stuck)
		is_stuck = !condition_wait_until(&outbox->wrote, &outbox->lock,
		                                 milliseconds_now() + FAREWELL_MS) &&
		           (!outbox->terms.outwaits_reader || is_asked_to_end());
	(void)pthread_mutex_unlock(&outbox->lock);
	if (is_stuck)
		return false;
	if (outbox->has_thread)
		(void)pthread_join(outbox->thread, NULL);
	else
		(void)write_letters(outbox);
	is_whole = !outbox->has_lost;
	free(outbox);
	return is_whole;
}

/* Lines on their way to a reader who may stall. A thread of its own writes them, so that such a reader holds
 * up nothing else. The thread starts with the first line, and takes no signals. */
#ifndef WARPGUARD_OS_OUTBOX_H
#define WARPGUARD_OS_OUTBOX_H

#include "base/slice.h"

struct outbox_terms {
	size_t most_held; /* in bytes; lines that find no room are dropped */
	/* How long a sender waits for a reader who has kept up so far. That keeps the lines in order with
	 * those of other writers. */
	unsigned patience_ms;
	/* At the close, a reader who takes nothing for a second is given up. With this, only once SIGTERM or
	 * SIGINT is pending. */
	bool outwaits_reader;
	bool tells_of_loss; /* in a line of text, which takes the place of the dropped ones */
};

struct outbox;

/* Borrows the descriptor. NULL when memory ran out. */
struct outbox *outbox_new(int fd, struct outbox_terms terms);
/* Takes whole lines, which go in one write, so that they stay whole among those of other processes. Any
 * thread may call this. False if any line so far has been lost. */
bool outbox_send(struct outbox *outbox, struct slice lines);
/* Writes what is left, and gives whether every line was written. If the reader is given up, the process must
 * exit after this. */
bool outbox_close(struct outbox *outbox);

#endif

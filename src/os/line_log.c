#include "os/line_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "os/file.h"
#include "os/outbox.h"

enum { LOCK_TRIES = 100, LOCK_PAUSE_US = 1000, MOST_HELD_BYTES = 16 << 20, STDERR_PATIENCE_MS = 200 };

struct line_log {
	int fd;
	char *path; /* of a regular file, opened by us */
	bool is_private;
	struct outbox *outbox; /* for anything else */
	struct buffer pending;
};

/* The wait is bounded, since a writer that was stopped must not hold up the others. */
static void set_lock(int fd, short type)
{
	struct flock whole = {.l_type = type, .l_whence = SEEK_SET};

	for (int i = 0; i < LOCK_TRIES && fcntl(fd, F_OFD_SETLK, &whole) != 0 && errno == EAGAIN; i++)
		(void)usleep(LOCK_PAUSE_US);
}

static bool ends_within_line(int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);
	char last;

	return size > 0 && pread(fd, &last, 1, size - 1) == 1 && last != '\n';
}

/* A command that runs as another user may have put a link to any file at the path, or a file that it can
 * read. */
static bool may_follow(const struct line_log *log, int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
	       (!log->is_private || status.st_uid == geteuid());
}

/* Keeps the file that is open, if no other can be had. */
static bool open_path(struct line_log *log)
{
	int fd = open(log->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY,
	              log->is_private ? FILE_PRIVATE : DEFFILEMODE);

	if (fd < 0)
		return false;
	if ((log->fd >= 0 && !may_follow(log, fd)) || (log->is_private && fchmod(fd, FILE_PRIVATE) != 0)) {
		(void)close(fd);
		return false;
	}
	if (log->fd >= 0)
		(void)close(log->fd);
	log->fd = fd;
	return true;
}

/* False if the lines would go to a file that has no name. */
static bool follow_path(struct line_log *log)
{
	struct stat status;

	return fstat(log->fd, &status) == 0 &&
	       (file_is_at(&status, log->path) || open_path(log) || status.st_nlink);
}

static bool append(struct line_log *log, struct slice lines)
{
	bool written;

	if (log->outbox)
		return outbox_send(log->outbox, lines);
	if (!follow_path(log))
		return false;
	set_lock(log->fd, F_WRLCK);
	written = (!ends_within_line(log->fd) || write(log->fd, "\n", 1) == 1) &&
	          file_write_all(log->fd, lines);
	set_lock(log->fd, F_UNLCK);
	return written;
}

static ssize_t take(void *cookie, const char *data, size_t size)
{
	struct line_log *log = cookie;
	bool written;

	buffer_append(&log->pending, data, size);
	if (!size || data[size - 1] != '\n')
		return (ssize_t)size;
	written = !log->pending.failed && append(log, buffer_slice(&log->pending));
	buffer_free(&log->pending);
	return written ? (ssize_t)size : 0;
}

static int finish(void *cookie)
{
	struct line_log *log = cookie;
	bool is_whole = !log->outbox || outbox_close(log->outbox);

	is_whole &= log->fd < 0 || close(log->fd) == 0;
	buffer_free(&log->pending);
	free(log->path);
	free(log);
	return is_whole ? 0 : EOF;
}

static const cookie_io_functions_t functions = {.write = take, .close = finish};

static bool open_file(struct line_log *log, const char *path)
{
	log->fd = file_open_in_place(path, &log->path);
	if (log->path)
		return open_path(log);
	if (log->fd >= 0)
		log->outbox =
			outbox_new(log->fd, (struct outbox_terms){MOST_HELD_BYTES, .outwaits_reader = true});
	return log->outbox != NULL;
}

FILE *line_log_open(const char *path, bool is_private, struct error *err)
{
	struct line_log *log = malloc(sizeof(*log));
	FILE *stream = NULL;

	if (log)
		*log = (struct line_log){.is_private = is_private};
	if (log && open_file(log, path))
		stream = fopencookie(log, "w", functions);
	if (stream)
		return stream;
	error_set(err, "cannot write: %s", strerror(errno));
	if (log)
		(void)finish(log);
	return NULL;
}

FILE *line_log_open_stderr(void)
{
	const struct outbox_terms terms = {MOST_HELD_BYTES, STDERR_PATIENCE_MS, .outwaits_reader = true,
	                                   .tells_of_loss = true};
	struct line_log *log = malloc(sizeof(*log));
	FILE *stream;

	if (!log)
		return NULL;
	*log = (struct line_log){-1, .outbox = outbox_new(STDERR_FILENO, terms)};
	stream = log->outbox ? fopencookie(log, "w", functions) : NULL;
	if (!stream)
		(void)finish(log);
	return stream;
}

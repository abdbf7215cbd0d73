/* Whole files in, and files out that are never seen half written. Errors do not repeat the path. */
#ifndef WARPGUARD_OS_FILE_H
#define WARPGUARD_OS_FILE_H

#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/slice.h"

enum { FILE_PRIVATE = S_IRUSR | S_IWUSR };

/* Maps a regular file read-only; an empty one gives an empty slice. The descriptor stays the caller's. */
bool file_map(const char *path, struct slice *bytes, struct error *err);
bool file_map_fd(int fd, struct slice *bytes, struct error *err);
void file_unmap(struct slice *bytes);

/* On a failure, errno has the cause. */
bool file_write_all(int fd, struct slice bytes);
/* Whether the path leads to this file, by any kind of link. */
bool file_is_at(const struct stat *file, const char *path);
/* Follows links even to a file that is not there yet, but not those in /proc, which name open files. The
 * name is to free; NULL when memory ran out. */
char *file_follow_links(const char *path);
/* Whether the path is "-", or leads to our stdout or stderr. */
bool file_is_own_stream(const char *path);
/* Opens what is written in place: a pipe, a device, or one of our streams. Otherwise it gives -1, and for a
 * regular file, or none, sets `*target` to where the path's links lead, to free. */
int file_open_in_place(const char *path, char **target);

struct output {
	FILE *stream;    /* write here; output_commit() reports any error */
	char *target;    /* NULL when the stream is written in place */
	char *temporary; /* NULL while the new file has no name */
};

/* Fails now if `path` cannot be written. A regular file, or the one that a symbolic link leads to, keeps
 * its old contents until output_commit(). Pipes, devices, /dev/stdout and "-" are written in place.
 * No descriptor survives an exec. The new file gets the permissions of the old. */
bool output_open(struct output *output, const char *path, struct error *err);
/* The new file is for its owner alone, whatever the umask and the old file allow. */
bool output_open_private(struct output *output, const char *path, struct error *err);
/* The same, but it replaces whatever has that name. This is for files that are made while a command runs,
 * which may have put a link or a pipe there. */
bool output_open_over(struct output *output, const char *target, struct error *err);
/* Makes an open output private after all. Call it before anything is written. */
void output_make_private(struct output *output);
/* Waits until what was written is on the disk. */
bool output_sync(struct output *output, struct error *err);
/* Flushes the output, and puts it in place of the old file now. It stays open, and grows there. */
bool output_publish(struct output *output, struct error *err);
/* Both close the output, and do nothing to a zeroed or closed one. */
bool output_commit(struct output *output, struct error *err);
void output_discard(struct output *output);

/* Opens an output, writes the bytes and commits it. */
bool file_replace(const char *path, struct slice bytes, struct error *err);

#endif

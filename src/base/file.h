/* Whole files in, and files out that are never seen half written. Errors do not repeat the path. */
#ifndef WARPGUARD_BASE_FILE_H
#define WARPGUARD_BASE_FILE_H

#include <stdio.h>

#include "base/error.h"
#include "base/slice.h"

/* Maps a regular file read-only; an empty one gives an empty slice. The descriptor stays the caller's. */
bool file_map(const char *path, struct slice *bytes, struct error *err);
bool file_map_fd(int fd, struct slice *bytes, struct error *err);
void file_unmap(struct slice *bytes);

struct output {
	FILE *stream;    /* write here; output_commit() reports any error */
	char *target;    /* NULL when the stream is written in place */
	char *temporary; /* NULL while the new file has no name */
};

/* Fails now if `path` cannot be written. A regular file, or the one that a symbolic link leads to, keeps
 * its old contents until output_commit(). Pipes, devices, /dev/stdout and "-" are written in place.
 * No descriptor survives an exec. */
bool output_open(struct output *output, const char *path, struct error *err);
/* Flushes it, and puts it in place of the old file now. It stays open, and grows there. */
bool output_publish(struct output *output, struct error *err);
/* Both close the output, and do nothing to a zeroed or closed one. */
bool output_commit(struct output *output, struct error *err);
void output_discard(struct output *output);

/* Opens, writes and commits. */
bool file_replace(const char *path, struct slice bytes, struct error *err);

#endif

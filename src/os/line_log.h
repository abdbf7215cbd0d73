/* Streams of lines, to a place that several processes may write at once. What is flushed is appended in one
 * write, once it ends with a newline. A reader who stalls holds up nothing but fclose(). */
#ifndef WARPGUARD_OS_LINE_LOG_H
#define WARPGUARD_OS_LINE_LOG_H

#include <stdio.h>

#include "base/error.h"

/* Takes the paths that output_open() does. In a file, lines begin anew if another writer left one unfinished,
 * and if the file is moved or removed they go to a new one. The error does not repeat the path. */
FILE *line_log_open(const char *path, bool is_private, struct error *err);
/* Takes the place of `stderr`. NULL when memory ran out. */
FILE *line_log_open_stderr(void);

#endif

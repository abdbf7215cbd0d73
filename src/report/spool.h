/* Text that is written now and belongs later in a report. */
#ifndef WARPGUARD_REPORT_SPOOL_H
#define WARPGUARD_REPORT_SPOOL_H

#include <stdbool.h>
#include <stdio.h>

/* It must not move while it is open. */
struct spool {
	FILE *stream;
	char *text;
	size_t size;
};

bool spool_open(struct spool *spool);
/* Opens all of them, or none. */
bool spools_open(struct spool *spools, size_t count);
/* Copies the text to `out`, unless that is NULL, and frees it. False if memory ran out along the way. */
bool spool_close(struct spool *spool, FILE *out);

#endif

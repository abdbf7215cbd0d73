/* Shows a run as it happens, and writes its report. This is all that a command needs of src/report for a run.
 */
#ifndef WARPGUARD_REPORT_RUN_REPORT_H
#define WARPGUARD_REPORT_RUN_REPORT_H

#include "result/result.h"
#include <stdio.h>

struct run_printer {
	FILE *text;
	FILE *events;   /* may be NULL, and may be set to that at any time */
	const char *id; /* tells this run's events from others' in one file; may be NULL */
	/* The printer keeps the rest, which starts zeroed. */
	json_t *foretold; /* events that a remote verifier may yet repeat */
	size_t violations_shown;
	size_t uncovered_shown;
};

/* The printer must outlive the result that it observes. */
struct run_observer run_printer_observer(struct run_printer *printer);

/* Writes the report in the format that the ending of `path` chooses: a page for .html or .htm, and else JSON.
 * Both functions give false if memory ran out. A failed write shows in ferror(). */
bool run_report_write(FILE *out, const char *path, const struct run_result *result);
bool run_json_write(FILE *out, const struct run_result *result);

#endif

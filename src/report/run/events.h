/* A run's events, one JSON object to a line, which docs/reference/run.md describes. */
#ifndef WARPGUARD_REPORT_RUN_EVENTS_H
#define WARPGUARD_REPORT_RUN_EVENTS_H

#include "report/run/report.h"

/* A failed write shows in the stream's ferror(). */
void run_event_write(struct run_printer *printer, const struct run_facts *run, const struct run_news *news);

#endif

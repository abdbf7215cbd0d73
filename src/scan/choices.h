/* A scan's options as users write them, on the command line and in libwarpguard. */
#ifndef WARPGUARD_SCAN_CHOICES_H
#define WARPGUARD_SCAN_CHOICES_H

#include "scan/plan.h"

enum { SCAN_MOST_JOBS = 256 };

/* Each adds the items of a list that commas divide: those of --arch, and of --fail-on, one bit for each. */
bool scan_parse_gpus(const char *value, struct gpu_list *gpus, struct error *err);
bool scan_parse_outcomes(const char *text, unsigned *outcomes, struct error *err);

unsigned scan_default_jobs(void);

#endif

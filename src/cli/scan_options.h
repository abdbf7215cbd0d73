/* The command line of `warpguard scan`. */
#ifndef WARPGUARD_CLI_SCAN_OPTIONS_H
#define WARPGUARD_CLI_SCAN_OPTIONS_H

#include <regex.h>

#include "scan/scan.h"

enum scan_format { REPORT_TEXT, REPORT_JSON, REPORT_SARIF, REPORT_HTML, REPORT_DOT };

struct scan_arguments {
	bool help;
	enum scan_format format;
	enum scan_detail detail;
	struct gpu_list gpus;
	unsigned fail_on; /* one bit for each outcome */
	unsigned jobs;
	const char *output;   /* "-" for stdout */
	const char *baseline; /* or NULL */
	const char *kernel; /* or NULL; else `kernel_pattern` is the caller's to free, if parsing succeeds */
	regex_t kernel_pattern;
	char **paths;
	size_t path_count;
};

extern const char scan_usage[];

bool scan_arguments_parse(struct scan_arguments *arguments, int argc, char **argv, struct error *err);

#endif

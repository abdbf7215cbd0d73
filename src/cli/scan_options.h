/* The command line of `warpguard scan`. */
#ifndef WARPGUARD_CLI_SCAN_OPTIONS_H
#define WARPGUARD_CLI_SCAN_OPTIONS_H

#include "scan/scan.h"

struct scan_arguments {
	bool help;
	bool json;
	enum scan_detail detail;
	struct gpu_list gpus;
	unsigned fail_on; /* one bit for each outcome */
	unsigned jobs;
	const char *output; /* "-" for stdout */
	char **paths;
	size_t path_count;
};

extern const char scan_usage[];

bool scan_arguments_parse(struct scan_arguments *arguments, int argc, char **argv, struct error *err);

#endif

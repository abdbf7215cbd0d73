#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/scan_options.h"

enum { PROGRESS_INTERVAL_MS = 100, PROGRESS_NAME_SIZE = 50 };

struct progress {
	bool enabled;
	bool shown;
	int64_t last_ms;
};

static int64_t now_ms(void)
{
	struct timespec now;

	(void)clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void clear_progress(struct progress *progress)
{
	if (progress->shown)
		(void)fputs("\r\033[K", stderr);
	progress->shown = false;
}

static void show_progress(void *context, const char *file, uint64_t offset, uint64_t size)
{
	struct progress *progress = context;
	const char *slash = strrchr(file, '/');
	char name[PROGRESS_NAME_SIZE];

	if (size == 0)
		clear_progress(progress);
	if (size == 0 || !progress->enabled || now_ms() - progress->last_ms < PROGRESS_INTERVAL_MS)
		return;
	(void)snprintf(name, sizeof(name), "%s", slash ? slash + 1 : file);
	/* A zip file's member may be larger than the file. */
	(void)fprintf(stderr, "\r\033[Kscanning %3" PRIu64 "%% ", offset < size ? offset * 100 / size : 99);
	escape_print(stderr, name);
	progress->shown = true;
	progress->last_ms = now_ms();
}

static void print_error(void *context, const struct scan_place *place, const struct error *error)
{
	if (context)
		clear_progress(context);
	(void)fputs("warpguard: ", stderr);
	scan_place_print(stderr, place, error->has_offset);
	(void)fputs(": ", stderr);
	escape_print(stderr, error->cause);
	(void)fputc('\n', stderr);
}

static int fail_on_output(const char *path, const struct error *error)
{
	print_error(NULL, &(struct scan_place){strcmp(path, "-") == 0 ? "stdout" : path, "", 0}, error);
	return EXIT_USAGE;
}

static void print_outcomes(const char *verdict, const struct scan_tally *total, unsigned outcomes)
{
	for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
		if (outcomes >> outcome & 1 && scan_tally_outcome(total, outcome))
			(void)fprintf(stderr, "warpguard: %s: %" PRIu64 " %s; --detail shows where\n",
			              verdict, scan_tally_outcome(total, outcome), outcome_name(outcome));
}

static void explain_incomplete(const struct scan_tally *total)
{
	if (!total->images && !scan_tally_gaps(total))
		(void)fprintf(stderr, "warpguard: incomplete: %s\n",
		              total->skipped ? "none of the GPU code is for --arch" : "no GPU code found");
	for (enum gap gap = 0; gap < GAP_COUNT; gap++)
		if (total->gaps[gap])
			(void)fprintf(stderr, "warpguard: incomplete: %" PRIu64 " unjudged (%s)\n",
			              total->gaps[gap], gap_name(gap));
	print_outcomes("incomplete", total, 1U << OUTCOME_UNSUPPORTED | 1U << OUTCOME_FALLBACK);
}

static int conclude(const struct scan_tally *total, unsigned fail_on)
{
	switch (scan_verdict(total, fail_on)) {
	case SCAN_PASS:
		return EXIT_PASSED;
	case SCAN_INCOMPLETE:
		explain_incomplete(total);
		return EXIT_INCOMPLETE;
	case SCAN_FAIL:
		print_outcomes("fail", total, fail_on);
		return EXIT_FINDING;
	default:
		return EXIT_USAGE;
	}
}

static bool check_not_an_input(const struct scan_arguments *arguments, struct error *err)
{
	struct stat output;
	struct stat input;

	if (strcmp(arguments->output, "-") == 0 || stat(arguments->output, &output) != 0)
		return true;
	for (size_t i = 0; i < arguments->path_count; i++)
		if (stat(arguments->paths[i], &input) == 0 && input.st_dev == output.st_dev &&
		    input.st_ino == output.st_ino)
			return FAIL(err, "the report would replace an input");
	return true;
}

/* Inputs are mapped, so one that shrinks or cannot be read raises a signal. */
static void on_lost_input(int number)
{
	static const char message[] =
		"warpguard: an input was cut short or became unreadable during the scan\n";

	ssize_t ignored = write(STDERR_FILENO, message, sizeof(message) - 1);

	(void)ignored;
	(void)number;
	_exit(EXIT_USAGE);
}

static bool write_report(const struct scan_arguments *arguments, FILE *out, struct scan_tally *total)
{
	const char *terminal = getenv("TERM");
	bool streams_to_terminal =
		isatty(fileno(out)) && (arguments->json || arguments->detail != DETAIL_FILES);
	struct progress progress = {isatty(STDERR_FILENO) && !streams_to_terminal &&
	                                    !(terminal && strcmp(terminal, "dumb") == 0),
	                            .last_ms = 0};
	struct scan_options options = {arguments->gpus, arguments->jobs, NULL,
	                               print_error,     show_progress,   &progress};

	options.writer = arguments->json ? scan_json_new(out) : scan_text_new(out, arguments->detail);
	if (!options.writer)
		return false;
	bool whole = scan_paths(arguments->paths, arguments->path_count, &options, total);
	clear_progress(&progress);
	return options.writer->finish(options.writer, total,
	                              whole ? scan_verdict(total, arguments->fail_on) : SCAN_ERROR) &&
	       whole;
}

int command_scan(int argc, char **argv)
{
	struct scan_arguments arguments;
	struct scan_tally total;
	struct output output;
	struct error err;

	if (!scan_arguments_parse(&arguments, argc, argv, &err)) {
		(void)fputs("warpguard scan: ", stderr);
		escape_print(stderr, err.cause);
		(void)fputs(". See 'warpguard scan --help'.\n", stderr);
		return EXIT_USAGE;
	}
	if (arguments.help) {
		(void)fputs(scan_usage, stdout);
		return EXIT_PASSED;
	}
	if (!check_not_an_input(&arguments, &err) || !output_open(&output, arguments.output, &err))
		return fail_on_output(arguments.output, &err);
	(void)signal(SIGBUS, on_lost_input);
	if (!write_report(&arguments, output.stream, &total)) {
		output_discard(&output);
		error_set(&err, "out of memory; the report is not whole");
		return fail_on_output(arguments.output, &err);
	}
	if (!output_commit(&output, &err))
		return fail_on_output(arguments.output, &err);
	return conclude(&total, arguments.fail_on);
}

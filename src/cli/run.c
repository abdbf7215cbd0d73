#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/agent.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/options.h"
#include "report/escape.h"
#include "report/run_json.h"

static const char usage[] =
	"usage: warpguard run [OPTION...] -- COMMAND [ARGUMENT...]\n"
	"\n"
	"Runs a CUDA program, and stops any GPU return, indirect call or indirect jump that is diverted.\n"
	"\n"
	"  --mode enforce|detect        end the program at a violation (default), or report and go on\n"
	"  --profile default|full       full also checks proven sites, and counts the checks\n"
	"  --strict                     refuse to launch a kernel that is not covered\n"
	"  --kernel-name-exclude REGEX  leave these kernels unchecked; may be repeated\n"
	"  --report FILE                write the report as JSON\n"
	"  --events FILE                write events as JSON lines, as they happen\n"
	"  --cache-dir DIR              keep compiled PTX here (default ~/.cache/warpguard)\n"
	"  --error-exitcode N           the exit status after a violation (default 86)\n"
	"\n"
	"Exit status: the command's own; 86 for a violation; 125 if WarpGuard failed or --strict refused;\n"
	"126 or 127 if the command could not be executed; 2 for a mistake in these options.\n";

enum { OPTION_MODE = UCHAR_MAX + 1, OPTION_PROFILE, OPTION_STRICT, OPTION_EXCLUDE, OPTION_MODEL };
enum { OPTION_REPORT = OPTION_MODEL + 1, OPTION_EVENTS, OPTION_CACHE_DIR, OPTION_EXITCODE };

struct arguments {
	struct agent_options agent;
	ARRAY_OF(regex_t) exclusions;
	const char *report;
	const char *events;
	int violation_status;
	bool help;
};

static bool choose(const char *option, const char *value, const char *first, const char *second,
                   bool *is_second, struct error *err)
{
	*is_second = strcmp(value, second) == 0;
	return *is_second || strcmp(value, first) == 0 ||
	       FAIL(err, "%s takes '%s' or '%s', not '%s'", option, first, second, value);
}

static bool add_exclusion(struct arguments *arguments, const char *pattern, struct error *err)
{
	char cause[100];
	regex_t regex;
	int code;

	if (!pattern[0])
		return FAIL(err, "--kernel-name-exclude is empty, which would exclude every kernel");
	code = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
	if (code != 0) {
		(void)regerror(code, &regex, cause, sizeof(cause));
		return FAIL(err, "--kernel-name-exclude '%s': %s", pattern, cause);
	}
	if (ARRAY_PUSH(&arguments->exclusions, regex))
		return true;
	regfree(&regex);
	return FAIL_NO_MEMORY(err);
}

static bool parse_status(const char *text, int *status, struct error *err)
{
	char *end;
	long value = strtol(text, &end, 10);

	*status = (int)value;
	return (text[0] >= '0' && text[0] <= '9' && !*end && value <= 255) ||
	       FAIL(err, "--error-exitcode takes a number from 0 to 255, not '%s'", text);
}

static bool take_path(const char *option, const char *value, const char **path, struct error *err)
{
	*path = value;
	return value[0] || FAIL(err, "%s is empty", option);
}

static bool take_option(struct arguments *arguments, int option, struct error *err)
{
	const char *value = optarg ? optarg : "";
	bool second = false;
	bool valid;

	switch (option) {
	case OPTION_MODE:
		valid = choose("--mode", value, "enforce", "detect", &second, err);
		arguments->agent.mode = second ? MODE_DETECT : MODE_ENFORCE;
		return valid;
	case OPTION_PROFILE:
		valid = choose("--profile", value, "default", "full", &second, err);
		arguments->agent.profile = second ? PROFILE_FULL : PROFILE_DEFAULT;
		return valid;
	case OPTION_STRICT:
		arguments->agent.strict = true;
		return true;
	case OPTION_EXCLUDE:
		return add_exclusion(arguments, value, err);
	case OPTION_REPORT:
		return take_path("--report", value, &arguments->report, err);
	case OPTION_EVENTS:
		return take_path("--events", value, &arguments->events, err);
	case OPTION_CACHE_DIR:
		return take_path("--cache-dir", value, &arguments->agent.cache_dir, err);
	case OPTION_EXITCODE:
		return parse_status(value, &arguments->violation_status, err);
	case OPTION_MODEL:
		return FAIL(err, "--model is not supported by this version, which has no launch policies");
	case 'h':
		arguments->help = true;
		return true;
	default:
		return false;
	}
}

/* The name of a regular file, or of one that is not there yet, with every link resolved. NULL for all else.
 */
static char *resolve(const char *path)
{
	const char *name = basename(path);
	struct stat status;
	char *folder = NULL;
	char *real = NULL;
	char *joined = NULL;

	if (stat(path, &status) == 0)
		return S_ISREG(status.st_mode) ? realpath(path, NULL) : NULL;
	if (asprintf(&folder, "%.*s.", (int)(name - path), path) < 0)
		return NULL;
	real = realpath(folder, NULL);
	if (real && asprintf(&joined, "%s/%s", real, name) < 0)
		joined = NULL;
	free(real);
	free(folder);
	return joined;
}

/* Our own streams are written in place, so they may well lead to one log. */
static bool is_same_file(const char *a, const char *b)
{
	char *first = strncmp(a, "/dev/std", strlen("/dev/std")) == 0 ? NULL : resolve(a);
	char *second = resolve(b);
	bool same = strcmp(a, b) == 0 || (first && second && strcmp(first, second) == 0);

	free(first);
	free(second);
	return same;
}

static bool parse(int argc, char **argv, struct arguments *arguments, struct error *err)
{
	static const struct option options[] = {
		{"mode", required_argument, NULL, OPTION_MODE},
		{"profile", required_argument, NULL, OPTION_PROFILE},
		{"strict", no_argument, NULL, OPTION_STRICT},
		{"kernel-name-exclude", required_argument, NULL, OPTION_EXCLUDE},
		{"report", required_argument, NULL, OPTION_REPORT},
		{"events", required_argument, NULL, OPTION_EVENTS},
		{"cache-dir", required_argument, NULL, OPTION_CACHE_DIR},
		{"error-exitcode", required_argument, NULL, OPTION_EXITCODE},
		{"model", required_argument, NULL, OPTION_MODEL},
		{"help", no_argument, NULL, 'h'},
		{NULL, 0, NULL, 0},
	};

	for (int option; (option = options_next(argc, argv, "+:h", options, err)) != OPTIONS_END;)
		if (!take_option(arguments, option, err))
			return false;
	arguments->agent.command = argv + optind;
	arguments->agent.exclusions = arguments->exclusions.items;
	arguments->agent.exclusion_count = arguments->exclusions.count;
	if (arguments->report && arguments->events && is_same_file(arguments->report, arguments->events))
		return FAIL(err, "--report and --events name the same file");
	return arguments->help || optind < argc || FAIL(err, "no command was given");
}

/* Otherwise a file that we open would take the place of a closed one, and get our messages. */
static void fill_standard_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		(void)close(fd);
}

/* Events are read as they come, so the file is written in place. A stream that the workload shares, such as
 * /dev/stderr, is opened as an output is: not truncated, and at the same position. */
static FILE *open_events(const char *path, struct output *shared, struct error *err)
{
	FILE *stream;

	if (!output_open(shared, path, err))
		return NULL;
	if (!shared->target)
		return shared->stream;
	output_discard(shared);
	stream = fopen(path, "we");
	if (!stream)
		error_set(err, "%s", strerror(errno));
	return stream;
}

static bool close_events(FILE *stream, struct output *shared, struct error *err)
{
	bool damaged;

	if (shared->stream)
		return output_commit(shared, err);
	damaged = ferror(stream);
	return (fclose(stream) == 0 && !damaged) || FAIL(err, "not all events could be written");
}

static int status_of(const struct arguments *arguments, const struct run_report *report, int exec_error)
{
	if (report->violation_count)
		return arguments->violation_status;
	if (exec_error)
		return exec_error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
	if (report->failed || (report->strict && run_report_is_incomplete(report)))
		return EXIT_TOOL_FAILED;
	return report->workload_exit;
}

static int run(const struct arguments *arguments, struct output *output, struct output *events, FILE *stream)
{
	const struct agent_options *options = &arguments->agent;
	struct run_report report = {stderr,           stream,          options->command,   options->mode,
	                            options->profile, options->strict, .workload_exit = -1};
	int exec_error = agent_run(options, &report);
	struct error err;
	int status;

	if (exec_error)
		run_report_failure(&report, "cannot execute %s: %s", options->command[0],
		                   strerror(exec_error));
	run_report_end(&report);
	report.events = NULL;
	if (stream && !close_events(stream, events, &err))
		run_report_failure(&report, "%s: %s", arguments->events, err.cause);
	if (output->stream && !((run_json_write(output->stream, &report) || FAIL_NO_MEMORY(&err)) &&
	                        output_commit(output, &err))) {
		complain(arguments->report, err.cause);
		report.failed = true;
	}
	status = status_of(arguments, &report, exec_error);
	run_report_free(&report);
	return status;
}

static int open_and_run(const struct arguments *arguments)
{
	static char text_buffer[BUFSIZ];
	struct output report = {0};
	struct output events = {0};
	int status = EXIT_TOOL_FAILED;
	FILE *stream = NULL;
	struct error err;

	fill_standard_streams();
	(void)setvbuf(stderr, text_buffer, _IOFBF, sizeof(text_buffer));
	if (arguments->report && !output_open(&report, arguments->report, &err))
		complain(arguments->report, err.cause);
	else if (arguments->events && !(stream = open_events(arguments->events, &events, &err)))
		complain(arguments->events, err.cause);
	else
		status = run(arguments, &report, &events, stream);
	output_discard(&report);
	return status;
}

int command_run(int argc, char **argv)
{
	struct arguments arguments = {.violation_status = EXIT_VIOLATION};
	int status = EXIT_USAGE;
	struct error err;

	if (!parse(argc, argv, &arguments, &err)) {
		complain("run", err.cause);
		(void)fputs("See 'warpguard run --help'.\n", stderr);
	} else if (arguments.help) {
		(void)fputs(usage, stdout);
		status = EXIT_PASSED;
	} else {
		status = open_and_run(&arguments);
	}
	for (size_t i = 0; i < arguments.exclusions.count; i++)
		regfree(&arguments.exclusions.items[i]);
	free(arguments.exclusions.items);
	return status;
}

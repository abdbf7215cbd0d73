#include "cli/options.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/escape.h"
#include "base/pattern.h"

static void explain_refusal(const char *word, const struct option *options, struct error *err)
{
	while (options->name && options->val != optopt)
		options++;
	if (options->name)
		error_set(err, "--%s takes no value", options->name);
	else if (optopt)
		error_set(err, "-%c is not an option", optopt);
	else
		error_set(err, "%s is not an option", word);
}

int options_next(int argc, char **argv, const char *letters, const struct option *options, struct error *err)
{
	int option = getopt_long(argc, argv, letters, options, NULL);
	const char *word = argv[optind - 1];

	if (option == OPTIONS_END)
		return option;
	if (option == ':')
		error_set(err, "%s needs a value", word);
	else if (option == '?')
		explain_refusal(word, options, err);
	/* Or `--report $UNSET --strict` would quietly run without --strict. */
	else if (optarg == word && strncmp(word, "--", 2) == 0)
		error_set(err, "%s needs a value", argv[optind - 2]);
	else
		return option;
	return OPTIONS_MISTAKE;
}

bool option_choice(const char *option, const char *value, const char *const *words, unsigned *index,
                   struct error *err)
{
	char listed[sizeof(err->cause)] = "";

	for (*index = 0; words[*index]; (*index)++) {
		const char *joint = !*index ? "" : words[*index + 1] ? ", " : " or ";
		size_t length = strlen(listed);

		if (strcmp(value, words[*index]) == 0)
			return true;
		(void)snprintf(listed + length, sizeof(listed) - length, "%s'%s'", joint, words[*index]);
	}
	return FAIL(err, "%s takes %s, not '%s'", option, listed, value);
}

bool option_number(const char *option, const char *value, unsigned least, unsigned most, unsigned *number,
                   struct error *err)
{
	char *end;
	unsigned long long wide = strtoull(value, &end, 10);

	*number = (unsigned)wide;
	return (value[0] >= '0' && value[0] <= '9' && !*end && wide >= least && wide <= most) ||
	       FAIL(err, "%s takes a number from %u to %u, not '%s'", option, least, most, value);
}

bool option_pattern(const char *option, const char *value, regex_t *pattern, struct error *err)
{
	if (pattern_compile(pattern, value, err))
		return true;
	error_add_context(err, "%s '%.200s'", option, value);
	return false;
}

bool option_path(const char *option, const char *value, const char **path, struct error *err)
{
	*path = value;
	return value[0] || FAIL(err, "%s is empty", option);
}

bool option_exclusion(const char *pattern, struct exclusions *exclusions, struct error *err)
{
	regex_t regex;

	if (!pattern[0])
		return FAIL(err, "--kernel-name-exclude is empty, which would exclude every kernel");
	return option_pattern("--kernel-name-exclude", pattern, &regex, err) &&
	       exclusions_add(exclusions, pattern, regex, err);
}

bool option_mode(const char *value, enum mode *mode, struct error *err)
{
	static const char *const modes[] = {[MODE_ENFORCE] = "enforce", [MODE_DETECT] = "detect", NULL};

	return option_choice("--mode", value, modes, mode, err);
}

bool option_profile(const char *value, enum profile *profile, struct error *err)
{
	static const char *const profiles[] = {[PROFILE_DEFAULT] = "default", [PROFILE_FULL] = "full", NULL};

	return option_choice("--profile", value, profiles, profile, err);
}

void complain(const char *subject, const char *cause)
{
	(void)fputs("warpguard: ", stderr);
	if (subject) {
		escape_print(stderr, subject);
		(void)fputs(": ", stderr);
	}
	escape_print(stderr, cause);
	(void)fputc('\n', stderr);
	(void)fflush(stderr);
}

void complain_of_usage(const char *command, const char *cause)
{
	complain(command, cause);
	(void)fprintf(stderr, "See 'warpguard %s --help'.\n", command);
}

void fill_standard_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		(void)close(fd);
}

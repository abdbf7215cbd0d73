#include "cli/options.h"

#include <string.h>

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

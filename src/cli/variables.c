#include "cli/variables.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool take_flag(const struct command_option *option, const char *value, struct error *err)
{
	if (strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0)
		return option_take(option, NULL, err);
	return strcmp(value, "0") == 0 || strcasecmp(value, "false") == 0 ||
	       FAIL(err, "%s takes 1, true, 0 or false, not '%s'", option->name, value);
}

static bool take_value(const struct command_option *option, const char *value, size_t length,
                       struct error *err)
{
	static ARRAY_OF(char *) copies; /* options keep pointers into their values */
	char *rest = strndup(value, length);

	if (!rest || !ARRAY_PUSH(&copies, rest)) {
		free(rest);
		return FAIL_NO_MEMORY(err);
	}
	if (option->kind == OPTION_FLAG)
		return take_flag(option, rest, err);
	while (rest)
		if (!option_take(option, strsep(&rest, option->kind == OPTION_INPUTS ? ":" : ""), err))
			return false;
	return true;
}

bool variable_take(const struct command_option *option, bool *is_given, struct error *err)
{
	char name[OPTION_LIST_SIZE];
	const char *value;
	size_t length;

	(void)snprintf(name, sizeof(name), "WARPGUARD_%s", option->name + strlen("--"));
	for (char *letter = name; *letter; letter++)
		*letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
	value = getenv(name);
	length = value ? strlen(value) : 0;
	length -= length && value[length - 1] == '\r'; /* from a file of variables with CRLF */
	if (length && !*is_given) {
		if (!take_value(option, value, length, err)) {
			error_add_context(err, "%s", name);
			return false;
		}
		*is_given = true;
	}
	(void)unsetenv(name);
	return true;
}

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct error *err, const char *format, ...)
{
	va_list args;

	err->has_offset = false;
	err->offset = 0;
	va_start(args, format);
	(void)vsnprintf(err->cause, sizeof(err->cause), format, args);
	va_end(args);
}

void error_set_at(struct error *err, uint64_t offset, const char *format, ...)
{
	va_list args;

	err->has_offset = true;
	err->offset = offset;
	va_start(args, format);
	(void)vsnprintf(err->cause, sizeof(err->cause), format, args);
	va_end(args);
}

void error_add_context(struct error *err, const char *format, ...)
{
	char context[sizeof(err->cause) / 2];
	char joined[2 * sizeof(err->cause)];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(context, sizeof(context), format, args);
	va_end(args);
	(void)snprintf(joined, sizeof(joined), "%s: %s", context, err->cause);
	memcpy(err->cause, joined, sizeof(err->cause) - 1);
	err->cause[sizeof(err->cause) - 1] = '\0';
}

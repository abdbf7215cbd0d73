/* Back-references let a short name stand for an enormous one. libiberty bounds its own recursion but not
 * its output, so the callback jumps out once the text is too long; that interface holds no heap memory. */
#include "report/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "report/escape.h"

enum { MAX_DEMANGLED = 16384 };

struct sink {
	jmp_buf too_long;
	size_t size;
	char text[MAX_DEMANGLED];
};

static void collect(const char *piece, size_t size, void *context)
{
	struct sink *sink = context;

	if (size >= sizeof(sink->text) - sink->size)
		longjmp(sink->too_long, 1);
	memcpy(sink->text + sink->size, piece, size);
	sink->size += size;
}

static bool expand(const char *name, struct sink *sink)
{
	sink->size = 0;
	if (setjmp(sink->too_long))
		return false;
	return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI, collect, sink) != 0;
}

char *demangle(const char *name)
{
	struct sink sink;

	return expand(name, &sink) ? strndup(sink.text, sink.size) : strdup(name);
}

void demangle_print(FILE *out, const char *name)
{
	char *plain = demangle(name);

	escape_print(out, plain ? plain : name);
	free(plain);
}

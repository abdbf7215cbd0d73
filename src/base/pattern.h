/* POSIX extended regular expressions, as users write them. */
#ifndef WARPGUARD_BASE_PATTERN_H
#define WARPGUARD_BASE_PATTERN_H

#include <regex.h>

#include "base/error.h"

/* To search with, and not to capture. After a failure there is nothing to free. */
bool pattern_compile(regex_t *regex, const char *text, struct error *err);

#endif

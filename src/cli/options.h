/* Reading a command's options, with the same words for the same mistake in every command. */
#ifndef WARPGUARD_CLI_OPTIONS_H
#define WARPGUARD_CLI_OPTIONS_H

#include <getopt.h>

#include "base/error.h"

enum { OPTIONS_END = -1, OPTIONS_MISTAKE = '?' };

/* getopt_long(), but it prints nothing and explains OPTIONS_MISTAKE in `err`. `letters` must begin with ":"
 * or "+:", and an option that has no letter needs a code above UCHAR_MAX. */
int options_next(int argc, char **argv, const char *letters, const struct option *options, struct error *err);

#endif

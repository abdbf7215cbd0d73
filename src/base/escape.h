/* Names from binaries, and paths, are any bytes at all. These make them safe to show. */
#ifndef WARPGUARD_BASE_ESCAPE_H
#define WARPGUARD_BASE_ESCAPE_H

#include <stdio.h>

/* Control characters, marks that reorder or break a line, and bytes that are not UTF-8 become \xNN. */
void escape_print(FILE *out, const char *text);
/* The same, as a string to free; NULL when memory ran out. */
char *escape_terminal(const char *text);

/* Valid UTF-8, as Jansson requires: only bytes that are not become \xNN. NULL when memory ran out. */
char *escape_utf8(const char *text);

#endif

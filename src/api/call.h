/* What every call of the library does with its caller: reporting failure, and reading sized structs. */
#ifndef WARPGUARD_API_CALL_H
#define WARPGUARD_API_CALL_H

#include <stddef.h>

#include "base/error.h"

/* This thread's. */
struct error *call_error(void);
/* Sets errno too. */
int call_failed(int number);

/* Sets the cause, and is -number. */
#define CALL_FAIL(number, ...) (error_set(call_error(), __VA_ARGS__), call_failed(number))

/* Zeroes all of a result but its size. It must have `least` bytes, its size in the first release. */
int call_clear_result(void *result, size_t least, const char *name);
/* Copies options of any release, or NULL, into ours. Fields that we do not know must be zero. */
int call_take_options(void *ours, size_t size, const void *theirs);

#endif

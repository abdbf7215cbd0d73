/* The real driver's functions, and the wrappers that stand in for them. */
#ifndef WARPGUARD_RUNTIME_DRIVER_H
#define WARPGUARD_RUNTIME_DRIVER_H

#include <stdbool.h>

#include "runtime/driver_api.h"

DRIVER_HOOKS(DECLARE_DRIVER_FUNCTION)

#define DRIVER_INDEX(name, ...) INDEX_##name,
enum driver_index { DRIVER_HOOKS(DRIVER_INDEX) DRIVER_QUERIES(DRIVER_INDEX) DRIVER_FUNCTION_COUNT };

#define DRIVER_TYPE(name, ...) typedef CUresult (*name##_function)(__VA_ARGS__);
DRIVER_HOOKS(DRIVER_TYPE)
DRIVER_QUERIES(DRIVER_TYPE)

typedef void (*any_function)(void);

/* Never NULL: what the driver lacks, or all if there is no driver, returns an error. */
any_function driver_function(enum driver_index index);

#define DRIVER(name) ((name##_function)driver_function(INDEX_##name))

/* By the program. This call does not load it. */
bool driver_is_loaded(void);

bool driver_is_hooked(const char *name);
/* Whether it is named as a call that launches kernels is, and we have no wrapper for it. */
bool driver_is_unknown_launch(const char *name);
void driver_tell_of_unknown(const char *name);
/* Our wrapper, if `function` is the driver's and we have one; else `function`. */
void *driver_wrap(void *function);
bool driver_is_wrapper(const void *function);

#endif

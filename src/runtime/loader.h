/* The dynamic loader, reached past our own dlsym() and dlvsym(). */
#ifndef WARPGUARD_RUNTIME_LOADER_H
#define WARPGUARD_RUNTIME_LOADER_H

#include <stdbool.h>
#include <stdint.h>

typedef void *(*dlsym_function)(void *handle, const char *name);
typedef void *(*dlvsym_function)(void *handle, const char *name, const char *version);

/* These two call no other library, for a sanitizer asks before it can intercept anything. */
dlsym_function loader_dlsym(void);
dlvsym_function loader_dlvsym(void);

/* The first function of that name in an object loaded after the one that holds `address`; never ours. */
void *loader_find_after(const void *address, const char *name);
/* The same, among that object's dependencies. */
void *loader_find_below(const void *address, const char *name);

/* Whether the object with that load bias and dynamic section exports the function. Takes no lock. */
bool loader_exports(uintptr_t bias, uintptr_t dynamic, const char *name);

#endif

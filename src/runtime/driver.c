/* Wrappers are picked by the pointer that the driver hands out, never by name: one name stands for several
 * signatures, by version and by default stream. */
#include "runtime/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "base/array.h"
#include "runtime/loader.h"
#include "runtime/session.h"

#define NAME(name, ...) #name,
#define WRAPPER(name, ...) (any_function)(name),

static const char *const names[] = {DRIVER_HOOKS(NAME) DRIVER_QUERIES(NAME)};
static const char *const gate_names[] = {DRIVER_GATES(NAME)};
static const char *const change_names[] = {DRIVER_CHANGES(NAME)};
static const any_function wrappers[] = {DRIVER_HOOKS(WRAPPER)};

static _Atomic(any_function) functions[DRIVER_FUNCTION_COUNT];
static atomic_bool found;

static CUresult no_driver(void)
{
	return DRIVER_NOT_INITIALIZED;
}

static CUresult no_function(void)
{
	return DRIVER_NOT_FOUND;
}

/* Takes no lock, for it may run under the dynamic loader's. Threads that race here store the same values. */
static bool find_driver(int flags)
{
	void *library;

	if (atomic_load_explicit(&found, memory_order_acquire))
		return true;
	library = dlopen("libcuda.so.1", RTLD_LAZY | flags);
	for (size_t i = 0; library && i < DRIVER_FUNCTION_COUNT; i++) {
		any_function function = (any_function)(uintptr_t)loader_dlsym()(library, names[i]);

		functions[i] = function ? function : (any_function)no_function;
	}
	(void)dlerror();
	if (library)
		found = true;
	return library != NULL;
}

any_function driver_function(enum driver_index index)
{
	if (!find_driver(0))
		return (any_function)no_driver;
	return atomic_load_explicit(&functions[index], memory_order_relaxed);
}

bool driver_is_loaded(void)
{
	return find_driver(RTLD_NOLOAD);
}

static bool is_among(const char *name, const char *const *list, size_t count)
{
	if (name[0] != 'c' || name[1] != 'u')
		return false;
	for (size_t i = 0; i < count; i++)
		if (strcmp(name, list[i]) == 0)
			return true;
	return false;
}

bool driver_is_hooked(const char *name)
{
	return is_among(name, names, COUNT_OF(wrappers));
}

bool driver_is_unknown_launch(const char *name)
{
	return name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z' &&
	       strstr(name, "Launch") && !strstr(name, "LaunchHostFunc") && !driver_is_hooked(name);
}

void driver_tell_of_unknown(const char *name)
{
	session_tell(REQUEST_GAP, "the driver handed out a form of %s that is not known", name);
}

void *driver_wrap(void *function)
{
	if (!function || !find_driver(RTLD_NOLOAD))
		return function;
	for (size_t i = 0; i < COUNT_OF(wrappers); i++)
		if ((uintptr_t)functions[i] == (uintptr_t)function)
			return (void *)(uintptr_t)wrappers[i];
	return function;
}

bool driver_is_wrapper(const void *function)
{
	for (size_t i = 0; i < COUNT_OF(wrappers); i++)
		if ((uintptr_t)wrappers[i] == (uintptr_t)function)
			return true;
	return false;
}

/* A newer driver may have calls, or forms of them, that we do not know. */
static bool must_be_wrapped(const char *name, int version)
{
	return is_among(name, gate_names, COUNT_OF(gate_names)) ||
	       (version > DRIVER_KNOWN_VERSION &&
	        (is_among(name, change_names, COUNT_OF(change_names)) || driver_is_unknown_launch(name)));
}

static CUresult wrap_result(CUresult result, const char *name, void **function, int version)
{
	if (result != DRIVER_OK || !name || !function || !*function)
		return result;
	*function = driver_wrap(*function);
	if (must_be_wrapped(name, version) && !driver_is_wrapper(*function))
		driver_tell_of_unknown(name);
	return result;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
	return wrap_result(DRIVER(cuGetProcAddress)(name, function, version, flags), name, function, version);
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             CUdriverProcAddressQueryResult *status)
{
	return wrap_result(DRIVER(cuGetProcAddress_v2)(name, function, version, flags, status), name,
	                   function, version);
}

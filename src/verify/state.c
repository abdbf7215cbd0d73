#include "verify/state.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>

enum { HELD_LIMIT_GIB = 2, GAP_SIZE = 1000 };

static bool keep_failure(struct verifier *verifier, const struct error *err, bool of_model)
{
	if (!atomic_exchange(&verifier->failed, true)) {
		verifier->failure = *err;
		verifier->model_failed = of_model;
	}
	return false;
}

bool verifier_fail(struct verifier *verifier, const char *format, ...)
{
	struct error err = {0};
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(err.cause, sizeof(err.cause), format, arguments);
	va_end(arguments);
	return keep_failure(verifier, &err, false);
}

bool verifier_fail_model(struct verifier *verifier, const struct error *err)
{
	return keep_failure(verifier, err, true);
}

static bool add_held(struct verifier *verifier, size_t bytes)
{
	return atomic_fetch_add(&verifier->held, bytes) + bytes < (size_t)HELD_LIMIT_GIB << 30 ||
	       verifier_fail(verifier,
	                     "more than %d GiB of kernels, sites, launches and warps are open at once",
	                     HELD_LIMIT_GIB);
}

bool verifier_weigh(struct verifier *verifier, size_t *weight, size_t now)
{
	verifier->held -= *weight;
	*weight = now;
	return add_held(verifier, now);
}

void *verifier_hold(struct verifier *verifier, void *memory)
{
	if (!memory) {
		(void)verifier_fail(verifier, "out of memory");
		return NULL;
	}
	if (add_held(verifier, malloc_usable_size(memory)))
		return memory;
	verifier_release(verifier, memory);
	return NULL;
}

void verifier_release(struct verifier *verifier, void *memory)
{
	verifier->held -= malloc_usable_size(memory);
	free(memory);
}

void *verifier_add(struct verifier *verifier, struct map *map, const uint32_t *key, size_t size)
{
	void *item = verifier_hold(verifier, calloc(1, size));

	if (!item)
		return NULL;
	memcpy(item, key, map->key_words * sizeof(*key));
	if (map_add(map, item))
		return item;
	verifier_release(verifier, item);
	return verifier_hold(verifier, NULL);
}

struct run_report *verifier_lock_report(const struct verifier *verifier)
{
	if (verifier->options.report_lock)
		(void)pthread_mutex_lock(verifier->options.report_lock);
	return verifier->options.report;
}

void verifier_unlock_report(const struct verifier *verifier)
{
	if (verifier->options.report_lock)
		(void)pthread_mutex_unlock(verifier->options.report_lock);
}

void verifier_gap(const struct verifier *verifier, int pid, const char *format, ...)
{
	char message[GAP_SIZE];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	run_report_gap(verifier_lock_report(verifier), pid, "%s", message);
	verifier_unlock_report(verifier);
}

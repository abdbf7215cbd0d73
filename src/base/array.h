/* Growable arrays. A zeroed one is empty; free(array.items) releases it. */
#ifndef WARPGUARD_BASE_ARRAY_H
#define WARPGUARD_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(fixed) (sizeof(fixed) / sizeof((fixed)[0]))

#define ARRAY_OF(type)                                                                                       \
	struct {                                                                                             \
		type *items; /* NOLINT(bugprone-macro-parentheses): a type */                                \
		size_t count;                                                                                \
		size_t capacity;                                                                             \
	}

/* Appends a value. False when memory ran out, and the array is then as it was. */
#define ARRAY_PUSH(array, ...)                                                                               \
	(array_reserve(&(array)->items, &(array)->capacity, (array)->count + 1, sizeof(*(array)->items)) &&  \
	 ((array)->items[(array)->count++] = (__VA_ARGS__), true))

/* `items` is the address of the array's pointer. */
bool array_reserve(void *items, size_t *capacity, size_t wanted, size_t item_size);

/* calloc and qsort, defined for an empty array too. */
void *array_new(size_t count, size_t item_size);
void array_sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *));

/* The index of the first sorted item that is not less than `key`. */
size_t array_lower_bound(const void *items, size_t count, size_t item_size, const void *key,
                         int (*compare)(const void *, const void *));

int compare_u32(const void *a, const void *b);

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#endif

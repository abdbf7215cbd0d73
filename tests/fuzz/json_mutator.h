/* Changes JSON as a tree, for most changes to its bytes end in the JSON parser, which is not ours. */
#ifndef WARPGUARD_TESTS_FUZZ_JSON_MUTATOR_H
#define WARPGUARD_TESTS_FUZZ_JSON_MUTATOR_H

#include <jansson.h>

#include "fuzz.h"

/* libFuzzer's own. Where it is absent, nothing is mutated. */
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

enum { MOST_STRING = 200 };

struct json_place {
	json_t *parent;
	void *member; /* an object's iterator; NULL in an array */
	size_t index;
	json_t *value;
};

/* The root must hold something. */
static inline struct json_place pick_place(json_t *root, uint64_t *seed)
{
	struct json_place place = {.value = root};

	while (json_object_size(place.value) + json_array_size(place.value) &&
	       (!place.parent || below(seed, 6))) {
		json_t *parent = place.value;

		place = (struct json_place){
			parent, json_object_iter(parent),
			.index = below(seed, json_object_size(parent) + json_array_size(parent))};
		for (size_t i = 0; place.member && i < place.index; i++)
			place.member = json_object_iter_next(parent, place.member);
		place.value = place.member ? json_object_iter_value(place.member)
		                           : json_array_get(parent, place.index);
	}
	return place;
}

static inline json_t *changed_value(const json_t *value, uint64_t *seed)
{
	static const char *const others[] = {"\"any\"",
	                                     "true",
	                                     "false",
	                                     "null",
	                                     "[]",
	                                     "{}",
	                                     "0",
	                                     "-1",
	                                     "1.5",
	                                     "4294967295",
	                                     "4294967296",
	                                     "[1, 2]",
	                                     "{\"min\": 1, \"max\": 9}"};
	char text[MOST_STRING];

	if (json_is_integer(value) && below(seed, 2))
		return json_integer(below(seed, 130));
	if (!json_is_string(value) || !below(seed, 8))
		return json_loads(others[below(seed, sizeof(others) / sizeof(*others))], JSON_DECODE_ANY,
		                  NULL);
	(void)snprintf(text, sizeof(text), "%s", json_string_value(value));
	return json_stringn(text, LLVMFuzzerMutate((uint8_t *)text, strlen(text), sizeof(text)));
}

static inline void change_tree(json_t *root, uint64_t *seed)
{
	static const char *const keys[] = {"comment", "generated", "device_launches", "cluster",
	                                   "shared",  "trusted",   "names",           "shapes",
	                                   "program", "pattern",   "identity"};
	struct json_place to = pick_place(root, seed);
	struct json_place from = pick_place(root, seed);
	uint32_t choice = below(seed, 8);
	const char *key = to.member ? json_object_iter_key(to.member) : NULL;

	if (choice == 0) {
		(void)(key ? json_object_del(to.parent, key) : json_array_remove(to.parent, to.index));
		return;
	}
	if (choice == 1 && !key) {
		(void)json_array_append_new(to.parent, json_deep_copy(to.value));
		return;
	}
	json_t *value = choice <= 3 ? json_deep_copy(from.value) : changed_value(to.value, seed);

	if (key && choice == 1)
		key = keys[below(seed, sizeof(keys) / sizeof(*keys))];
	if (key && choice == 2 && from.member)
		key = json_object_iter_key(from.member);
	(void)(key ? json_object_set_new(to.parent, key, value)
	           : json_array_set_new(to.parent, to.index, value));
}

static inline size_t mutate_json(uint8_t *data, size_t size, size_t most, uint64_t seed)
{
	json_t *root = below(&seed, 4) ? json_loadb((const char *)data, size, 0, NULL) : NULL;
	size_t length = 0;

	if (json_object_size(root)) {
		change_tree(root, &seed);
		length = json_dumpb(root, NULL, 0, JSON_COMPACT);
	}
	size = length && length <= most ? json_dumpb(root, (char *)data, most, JSON_COMPACT)
	                                : LLVMFuzzerMutate(data, size, most);
	json_decref(root);
	return size;
}

#endif

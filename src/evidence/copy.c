#include "evidence/copy.h"

#include <stdlib.h>

enum { MODULE_STRINGS = 3 };

/* Copies the strings behind room for `size` bytes, and points each at its copy. */
static void *gather(size_t size, const char **const *strings, size_t count)
{
	size_t total = size;
	char *block;

	for (size_t i = 0; i < count; i++)
		total += strlen(*strings[i]) + 1;
	block = malloc(total);
	for (size_t i = 0; block && i < count; i++) {
		size_t length = strlen(*strings[i]) + 1;

		*strings[i] = memcpy(block + size, *strings[i], length);
		size += length;
	}
	return block;
}

static void list_strings(struct module_facts *module, const char ***strings)
{
	strings[0] = &module->name;
	strings[1] = &module->path;
	strings[2] = &module->build;
}

struct site_facts *site_facts_copy(const struct site_facts *site)
{
	const char **strings[MODULE_STRINGS * SITE_DEPTH] = {0};
	struct site_facts facts = *site;
	struct site_facts *copy;

	for (size_t i = 0; i < facts.depth; i++)
		list_strings(&facts.frames[i].module, &strings[MODULE_STRINGS * i]);
	copy = gather(sizeof(facts), strings, MODULE_STRINGS * facts.depth);
	if (copy)
		*copy = facts;
	return copy;
}

struct kernel_facts *kernel_facts_copy(const struct kernel_facts *kernel)
{
	struct kernel_facts facts = *kernel;
	const char **strings[2 + MODULE_STRINGS] = {&facts.symbol, &facts.unidentified};
	struct kernel_facts *copy;

	list_strings(&facts.module, &strings[2]);
	copy = gather(sizeof(facts), strings, 2 + MODULE_STRINGS);
	if (copy)
		*copy = facts;
	return copy;
}

/* A site and a kernel pick a window of entries. Once that is full, each further shape picks another, and
 * takes an entry there from whatever had it. */
#include "wire/rules.h"

#include "base/mix.h"

static uint64_t hash_of(uint32_t site, uint32_t kernel, const struct shape *shape)
{
	uint64_t hash = mix(0, (uint64_t)site << 32 | kernel);

	for (size_t i = 0; shape && i < SHAPE_SIZE; i += 2)
		hash = mix(hash, (uint64_t)shape->of[i] << 32 | shape->of[i + 1]);
	return hash;
}

static bool window_allows(const struct rule_table *table, uint64_t hash, uint32_t site, uint32_t kernel,
                          const struct shape *shape)
{
	const struct rule_entry *window = &table->entries[hash % RULE_TABLE_SIZE];

	for (const struct rule_entry *entry = window; entry < window + RULE_WINDOW; entry++) {
		uint32_t version = atomic_load_explicit(&entry->version, memory_order_acquire);

		if (!version)
			return false;
		if (entry->site != site || entry->kernel != kernel || !shape_box_holds(&entry->box, shape))
			continue;
		atomic_thread_fence(memory_order_acquire);
		return version % 2 == 0 &&
		       atomic_load_explicit(&entry->version, memory_order_relaxed) == version;
	}
	return false;
}

bool rule_table_allows(const struct rule_table *table, uint32_t site, uint32_t kernel,
                       const struct shape *shape)
{
	return window_allows(table, hash_of(site, kernel, NULL), site, kernel, shape) ||
	       window_allows(table, hash_of(site, kernel, shape), site, kernel, shape);
}

/* The first of those that were written least often, so an empty one if there is one. */
static struct rule_entry *stalest(struct rule_table *table, uint64_t hash)
{
	struct rule_entry *window = &table->entries[hash % RULE_TABLE_SIZE];
	struct rule_entry *best = window;

	for (struct rule_entry *entry = window; entry < window + RULE_WINDOW; entry++)
		if (entry->version < best->version)
			best = entry;
	return best;
}

void rule_table_add(struct rule_table *table, uint32_t site, uint32_t kernel, const struct shape *shape,
                    const struct shape_box *box)
{
	struct rule_entry *entry = stalest(table, hash_of(site, kernel, NULL));

	if (entry->version)
		entry = stalest(table, hash_of(site, kernel, shape));
	entry->version++;
	atomic_thread_fence(memory_order_release);
	entry->site = site;
	entry->kernel = kernel;
	entry->box = *box;
	entry->version++;
}

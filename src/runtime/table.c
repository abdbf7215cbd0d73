/* Each table is a chained hash table under a sequence lock, so that a launch can read it without waiting.
 *
 * Writers hold runtime_lock(). An insertion fills its node first and links it last, so it disturbs no reader.
 * A removal changes the table's version. Nodes are reused but never freed, so a reader that races with a
 * removal reads valid memory, and then sees from the version that it must not trust what it read. */
#include "runtime/table.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/session.h"

enum { BUCKET_BITS = 11, BUCKET_COUNT = 1 << BUCKET_BITS, NODES_AT_ONCE = 128 };

typedef _Atomic(struct node *) node_link;

struct node {
	node_link next;
	_Atomic(const void *) handle;
	_Atomic uint64_t value;
};

static struct {
	_Atomic uint64_t version; /* odd while paused */
	unsigned pauses;
	size_t count;
	node_link buckets[BUCKET_COUNT];
} tables[TABLE_COUNT];

static struct node *spare;

static node_link *bucket_of(enum table table, const void *handle)
{
	return &tables[table].buckets[(uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

bool table_peek(enum table table, const void *handle, uint64_t *value)
{
	uint64_t version = tables[table].version;

	if (version & 1)
		return false;
	for (struct node *node = *bucket_of(table, handle); node && tables[table].version == version;
	     node = node->next) {
		if (node->handle == handle) {
			*value = node->value;
			return tables[table].version == version;
		}
	}
	return false;
}

/* The link that leads to the handle's node, or the empty one at the end of its chain. */
static node_link *link_to(enum table table, const void *handle)
{
	node_link *link = bucket_of(table, handle);

	for (struct node *node = *link; node && node->handle != handle; node = *link)
		link = &node->next;
	return link;
}

bool table_get(enum table table, const void *handle, uint64_t *value)
{
	struct node *node = *link_to(table, handle);

	if (node)
		*value = node->value;
	return node != NULL;
}

void *table_get_pointer(enum table table, const void *handle)
{
	uint64_t value = 0;

	(void)table_get(table, handle, &value);
	return (void *)(uintptr_t)value;
}

void *table_find_pointer(enum table table, const void *handle)
{
	uint64_t value;
	void *pointer;

	if (table_peek(table, handle, &value))
		return (void *)(uintptr_t)value;
	runtime_lock();
	pointer = table_get_pointer(table, handle);
	runtime_unlock();
	return pointer;
}

/* A launch reads a node for each frame of its stack, and finds them in cache more often if they lie together.
 */
static struct node *take_node(void)
{
	struct node *node = spare;

	if (!node) {
		node = session_must_have(calloc(NODES_AT_ONCE, sizeof(*node)));
		for (size_t i = 1; i < NODES_AT_ONCE; i++)
			node[i - 1].next = &node[i];
	}
	spare = node->next;
	return node;
}

void table_put(enum table table, const void *handle, uint64_t value)
{
	node_link *link = link_to(table, handle);
	struct node *node = *link;

	if (node) {
		node->value = value;
		return;
	}
	node = take_node();
	node->next = NULL;
	node->handle = handle;
	node->value = value;
	tables[table].count++;
	*link = node;
}

static void unlink_node(enum table table, node_link *link)
{
	struct node *node = *link;

	table_pause(table);
	*link = node->next;
	node->next = spare;
	spare = node;
	tables[table].count--;
	table_resume(table);
}

void table_remove(enum table table, const void *handle)
{
	node_link *link = link_to(table, handle);

	if (*link)
		unlink_node(table, link);
}

void table_sweep(enum table table, bool (*visit)(uint64_t value, void *argument), void *argument)
{
	for (size_t i = 0; i < BUCKET_COUNT && tables[table].count; i++) {
		node_link *link = &tables[table].buckets[i];

		for (struct node *node = *link; node; node = *link) {
			if (!visit || visit(node->value, argument))
				unlink_node(table, link);
			else
				link = &node->next;
		}
	}
}

void table_pause(enum table table)
{
	if (tables[table].pauses++ == 0)
		tables[table].version++;
}

void table_resume(enum table table)
{
	if (--tables[table].pauses == 0)
		tables[table].version++;
}

void table_forget_all(void)
{
	for (size_t i = 0; i < TABLE_COUNT; i++)
		if (tables[i].count || tables[i].version)
			memset(&tables[i], 0, sizeof(tables[i]));
	spare = NULL;
}

/* A virtual call has this shape, however its arithmetic is spread over instructions:
 *
 *   table = *object;  target = table[slot];  target(object, ...);
 *
 * The slot must be a constant, which a member pointer's is not. A method takes its first argument for an
 * object of its class, whose first word points to the start of a virtual table. So if the target is a method,
 * `table` is such a start. With any other first argument it might be a slot's address, or a table that the
 * program has filled. That also leaves out a method whose first argument says where its result goes. */
#include "gpu/analysis/narrowing/lookups.h"

enum { BANK_VARIABLES = 3, FUEL = 4 * MOST_LOOKUPS };

struct lookup_finder {
	struct lookups *lookups;
	const struct evaluator *evaluator;
	const struct vtables *vtables;
	const struct site *call;
	unsigned fuel;
};

/* Judges one definition of a value, to which `offset` is added before it is used. */
typedef bool definition_judge(struct lookup_finder *finder, const struct origin *definition, uint32_t offset);

/* NOLINTNEXTLINE(misc-no-recursion): FUEL bounds the depth. */
static bool holds_for_all(struct lookup_finder *finder, struct value value, definition_judge *judge)
{
	const struct evaluator *evaluator = finder->evaluator;
	struct origins definitions;

	if (value.shape != VALUE_BASED ||
	    !dataflow_definitions(evaluator->flow, evaluator->function, value.index, value.reg, &definitions))
		return false;
	for (unsigned i = 0; i < definitions.count; i++) {
		if (!finder->fuel)
			return false;
		finder->fuel--;
		struct value defined = value_defined(evaluator, &definitions.items[i]);
		defined.number += value.number;
		if (defined.shape == VALUE_BASED ? !holds_for_all(finder, defined, judge)
		                                 : !judge(finder, &definitions.items[i], value.number))
			return false;
	}
	return definitions.count > 0;
}

static bool loads_vtable(struct lookup_finder *finder, const struct origin *definition, uint32_t offset)
{
	struct lookups *lookups = finder->lookups;
	struct value object;

	if (offset % POINTER_SIZE || offset > INT32_MAX || lookups->slot_count == MOST_LOOKUPS ||
	    !value_is_loaded(finder->evaluator, definition, &object) ||
	    value_before(finder->evaluator, finder->call->index, FIRST_ARGUMENT).fingerprint !=
	            object.fingerprint)
		return false;
	lookups->slots[lookups->slot_count++] = offset / POINTER_SIZE;
	return true;
}

static bool add_table(struct lookups *lookups, const struct data_object *table)
{
	if (!table || lookups->table_count == MOST_LOOKUPS)
		return false;
	lookups->tables[lookups->table_count++] = *table;
	return true;
}

/* Whether a definition reads a constant bank, and at which offset. */
static bool reads_bank(const struct lookup_finder *finder, const struct origin *definition, unsigned bank,
                       struct computation *read)
{
	const struct program *program = finder->vtables->program;
	const struct function *function = finder->evaluator->function;

	if (definition->kind != ORIGIN_WRITTEN || program_relocation(program, function, definition->index))
		return false;
	*read = computation_decode(program->generation, program_word(program, function, definition->index),
	                           definition->number);
	return read->kind == COMPUTES_CONSTANT && read->bank == bank;
}

static bool loads_pointer(struct lookup_finder *finder, const struct origin *definition, uint32_t offset)
{
	const struct cubin *cubin = finder->vtables->program->cubin;
	struct computation read;
	struct value address;

	if (offset)
		return false;
	if (reads_bank(finder, definition, BANK_VARIABLES, &read)) {
		address = value_before(finder->evaluator, definition->index, read.source);
		return add_table(finder->lookups,
		                 vtables_constant_at(finder->vtables, address.number + read.number));
	}
	if (!value_is_loaded(finder->evaluator, definition, &address))
		return false;
	if (!address.symbol)
		return holds_for_all(finder, address, loads_vtable);
	const struct symbol *table = &cubin->symbols[address.symbol];
	return !symbol_is_vtable(cubin, table) &&
	       add_table(finder->lookups, &(struct data_object){table->section, table->value, table->size});
}

static bool loads_entry(struct lookup_finder *finder, const struct origin *definition, uint32_t offset)
{
	struct lookups *lookups = finder->lookups;
	struct computation read;

	if (offset || !reads_bank(finder, definition, BANK_TABLES, &read) ||
	    ((lookups->slot_count || lookups->table_count) && lookups->entries != read.number))
		return false;
	lookups->entries = read.number;
	return holds_for_all(finder, value_before(finder->evaluator, definition->index, read.source),
	                     loads_pointer);
}

bool lookups_find(struct lookups *lookups, const struct evaluator *evaluator, const struct vtables *vtables,
                  const struct site *call)
{
	struct lookup_finder finder = {lookups, evaluator, vtables, call, FUEL};

	*lookups = (struct lookups){0};
	return holds_for_all(&finder, value_before(evaluator, call->index, call->transfer.reg),
	                     call->target_source == TARGETS_TABLE ? loads_entry : loads_pointer);
}

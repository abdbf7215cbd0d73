/* Takes methods out of the sets of calls that cannot be meant for them. A virtual call keeps the methods of
 * its own slot, by what the call itself shows (lookups.c). A call through one of the program's own tables
 * keeps none, if no code of the image can take a method's pointer out of a virtual table (leaks.c).
 *
 * Every other function stays, because nothing bounds where its pointer is copied: `object->operations->call`
 * looks like a virtual call, and the host can rewrite any table. Where anything is unsure, the set stays
 * whole.
 *
 * This runs last. Proofs, the call graph and so the plans for registers go by the sets as they were. */
#include <stdlib.h>

#include "gpu/analysis/narrowing/leaks.h"
#include "gpu/analysis/narrowing/lookups.h"
#include "gpu/analysis/passes.h"

enum { SPARE_WORK = 1 << 22, SEARCHED_TABLE_BYTES = 4096 };

/* What is known of a function. Each mark is the number of the call that it was made for, plus one. */
struct function_marks {
	uint32_t is_method;
	uint32_t is_allowed;
};

struct narrower {
	struct program *program;
	struct dataflow flow;
	struct vtables vtables;
	struct function_marks *marks; /* by function */
	bool *is_method;              /* by function: it is one, and the set of a narrowed call has it */
	bool narrows_tables;
	uint64_t work_left; /* keeps the pass linear in the size of the cubin */
};

/* A call whose lookups are known. */
struct narrowed_call {
	struct site *site;
	uint32_t mark;
	uint32_t section;
	struct slice entries; /* of its kernel, if it has a table of them */
	struct lookups lookups;
};

static uint32_t function_of_pointer(const struct program *program, const struct narrowed_call *call,
                                    uint32_t pointer)
{
	if (program->linked || !pointer)
		return pointer - 1;
	if (call->site->target_source == TARGETS_NAMED)
		return program_entry_at(program, call->section, pointer);
	return pointer % POINTER_SIZE == 0 && slice_holds(call->entries, pointer, POINTER_SIZE)
	               ? program_entry_at(program, call->section, slice_u64(call->entries, pointer))
	               : NO_FUNCTION;
}

static bool starts_with_functions(const struct program *program, const struct narrowed_call *call,
                                  const struct data_object *table)
{
	for (uint64_t at = 0; at < table->size && at < SEARCHED_TABLE_BYTES; at += POINTER_SIZE)
		if (function_of_pointer(program, call,
		                        pointer_at(program, table->section, table->offset + at)) !=
		    NO_FUNCTION)
			return true;
	return false;
}

/* A table that starts out empty is one that the host fills. */
static bool tables_lack_methods(const struct narrower *narrower, const struct narrowed_call *call)
{
	for (unsigned i = 0; i < call->lookups.table_count; i++)
		if (!narrower->narrows_tables ||
		    !starts_with_functions(narrower->program, call, &call->lookups.tables[i]))
			return false;
	return true;
}

static void allow(struct narrower *narrower, const struct narrowed_call *call, uint32_t pointer)
{
	uint32_t function = function_of_pointer(narrower->program, call, pointer);

	if (function != NO_FUNCTION)
		narrower->marks[function].is_allowed = call->mark;
}

static void mark_functions(struct narrower *narrower, const struct narrowed_call *call)
{
	const struct vtables *vtables = &narrower->vtables;

	for (size_t i = 0; !narrower->program->linked && i < vtables->methods.count; i++) {
		uint32_t function = function_of_pointer(narrower->program, call, vtables->methods.items[i]);

		if (function != NO_FUNCTION)
			narrower->marks[function].is_method = call->mark;
	}
	/* A kernel's table might list one entry under two pointers. */
	for (uint32_t pointer = 0; pointer < call->entries.size; pointer += POINTER_SIZE)
		if (!vtables_has_method(vtables, pointer))
			allow(narrower, call, pointer);
	for (size_t p = 0; p < vtables->points.count; p++)
		for (unsigned i = 0; i < call->lookups.slot_count; i++)
			if (call->lookups.slots[i] < vtables->points.items[p].count)
				allow(narrower, call,
				      vtables->words.items[vtables->points.items[p].first +
				                           call->lookups.slots[i]]);
}

static bool is_method(const struct narrower *narrower, const struct narrowed_call *call, uint32_t function)
{
	return narrower->program->linked ? vtables_has_method(&narrower->vtables, function + 1)
	                                 : narrower->marks[function].is_method == call->mark;
}

/* A set that would be empty belongs to a call that we have not understood, or that never runs. */
static bool cut_set(struct narrower *narrower, const struct narrowed_call *call)
{
	struct program *program = narrower->program;
	struct site *site = call->site;
	struct run narrow = {(uint32_t)program->targets.count, 0};

	FOR_RUN (t, site->targets) {
		uint32_t function = program->targets.items[t];

		if (is_method(narrower, call, function)) {
			if (narrower->marks[function].is_allowed != call->mark)
				continue;
			narrower->is_method[function] = true;
		}
		if (!ARRAY_PUSH(&program->targets, function))
			return false;
	}
	narrow.count = (uint32_t)program->targets.count - narrow.first;
	if (!narrow.count || narrow.count == site->targets.count) {
		program->targets.count = narrow.first;
		return true;
	}
	site->wide = site->targets;
	site->targets = narrow;
	site->target_source = call->lookups.slot_count ? TARGETS_SLOT : TARGETS_NON_VIRTUAL;
	return true;
}

static bool can_narrow(const struct program *program, const struct site *site)
{
	return site->kind == SITE_INDIRECT_CALL && site->outcome == OUTCOME_PROTECTABLE &&
	       site->transfer.absolute == program->linked && !site_calls_through_slots(site) &&
	       !site->wide.count;
}

static bool narrow_call(struct narrower *narrower, const struct evaluator *evaluator, uint32_t index)
{
	const struct program *program = narrower->program;
	const struct vtables *vtables = &narrower->vtables;
	const struct cubin *cubin = program->cubin;
	struct narrowed_call call = {&program->sites.items[index], index + 1,
	                             .section = evaluator->function->section};

	if (!lookups_find(&call.lookups, evaluator, vtables, call.site))
		return true;
	if (call.site->target_source == TARGETS_TABLE)
		call.entries = slice_from(cubin->elf.sections[cubin->companions[call.section].tables].bytes,
		                          call.lookups.entries);
	uint64_t work = (program->linked ? 0 : vtables->methods.count) + call.entries.size / POINTER_SIZE +
	                vtables->points.count * (call.lookups.slot_count + 1);
	if (work > narrower->work_left || !tables_lack_methods(narrower, &call))
		return true;
	narrower->work_left -= work;
	mark_functions(narrower, &call);
	return cut_set(narrower, &call);
}

static bool narrow_calls(struct narrower *narrower)
{
	const struct program *program = narrower->program;
	struct evaluator evaluator = {.flow = &narrower->flow};

	for (uint32_t i = 0; i < program->sites.count; i++) {
		evaluator.function = &program->functions.items[program->sites.items[i].function];
		if (can_narrow(program, &program->sites.items[i]) && !narrow_call(narrower, &evaluator, i))
			return false;
	}
	return true;
}

/* The search for leaks goes by the sets of the virtual calls, so those come first. */
static bool narrow_in_turn(struct narrower *narrower)
{
	size_t count = narrower->program->functions.count;

	narrower->marks = array_new(count, sizeof(*narrower->marks));
	narrower->is_method = array_new(count, sizeof(*narrower->is_method));
	if (!narrower->marks || !narrower->is_method || !narrow_calls(narrower))
		return false;
	narrower->narrows_tables =
		!methods_may_leak(&narrower->flow, &narrower->vtables, narrower->is_method);
	return !narrower->narrows_tables || narrow_calls(narrower);
}

/* An object file lacks the tables of the files that it will be linked with. */
bool narrow_call_targets(struct program *program)
{
	struct narrower narrower = {program, .work_left = 4 * (program->cubin->elf.extent + SPARE_WORK)};

	if (program->cubin->elf.header.e_type == ET_REL)
		return true;
	dataflow_init(&narrower.flow, program);
	bool done = vtables_find(&narrower.vtables, program) &&
	            (!narrower.vtables.methods.count || narrow_in_turn(&narrower)) &&
	            !narrower.flow.out_of_memory;
	dataflow_free(&narrower.flow);
	vtables_free(&narrower.vtables);
	free(narrower.marks);
	free(narrower.is_method);
	return done;
}

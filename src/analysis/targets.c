/* The functions that each call may reach. */
#include <stdlib.h>

#include "analysis/passes.h"

enum { BANK_ADDRESSES = 4 };
enum { PART_ADDRESS_TAKEN = -2, PART_INDIRECT_CALLERS = -3 }; /* of .nv.callgraph */
enum { CALL_EDGE_LIMIT = 1 << 24 };

struct typed_function {
	uint32_t function;
	const char *prototype;
};

struct typed_functions {
	ARRAY_OF(struct typed_function) list;
};

struct resolver {
	struct program *program;
	struct tracer *tracer;
	struct typed_functions address_taken; /* by prototype */
	struct typed_functions callers;       /* by function */
	uint32_t *added;                      /* by function: the last set that took it */
	uint32_t set;
	uint64_t call_edges;
	/* The calls of one function, or of one whole-program section, share a set. */
	struct run shared;
	uint32_t shared_owner;
};

static int compare_prototypes(const void *left, const void *right)
{
	const struct typed_function *a = left;
	const struct typed_function *b = right;
	int order = strcmp(a->prototype, b->prototype);

	return order ? order : COMPARE(a->function, b->function);
}

static int compare_functions(const void *a, const void *b)
{
	return COMPARE(((const struct typed_function *)a)->function,
	               ((const struct typed_function *)b)->function);
}

static bool read_call_graph(struct resolver *resolver)
{
	const struct cubin *cubin = resolver->program->cubin;
	struct slice graph = cubin->elf.sections[cubin->call_graph].bytes;
	struct slice names =
		cubin->elf.sections[cubin->elf.sections[cubin->symbol_table].header.sh_link].bytes;
	int32_t part = 0;

	for (uint64_t at = 0; slice_holds(graph, at, 8); at += 8) {
		uint32_t symbol = slice_u32(graph, at);

		if (symbol == 0)
			part = (int32_t)slice_u32(graph, at + 4);
		if (symbol == 0 || symbol >= cubin->symbol_count ||
		    (part != PART_ADDRESS_TAKEN && part != PART_INDIRECT_CALLERS))
			continue;
		struct typed_function entry = {resolver->program->function_of_symbol[symbol],
		                               slice_string(names, slice_u32(graph, at + 4))};
		struct typed_functions *into =
			part == PART_ADDRESS_TAKEN ? &resolver->address_taken : &resolver->callers;
		if (entry.function == NO_FUNCTION || !entry.prototype)
			continue;
		resolver->program->functions.items[entry.function].address_taken |=
			part == PART_ADDRESS_TAKEN;
		if (!ARRAY_PUSH(&into->list, entry))
			return false;
	}
	array_sort(resolver->address_taken.list.items, resolver->address_taken.list.count,
	           sizeof(struct typed_function), compare_prototypes);
	array_sort(resolver->callers.list.items, resolver->callers.list.count, sizeof(struct typed_function),
	           compare_functions);
	return true;
}

static void start_set(struct resolver *resolver, struct run *set)
{
	*set = (struct run){(uint32_t)resolver->program->targets.count, 0};
	resolver->set++;
}

static bool add_target(struct resolver *resolver, struct run *set, uint32_t function)
{
	struct program *program = resolver->program;

	if (function == NO_FUNCTION || program->functions.items[function].is_kernel ||
	    resolver->added[function] == resolver->set)
		return true;
	resolver->added[function] = resolver->set;
	set->count++;
	return ARRAY_PUSH(&program->targets, function);
}

static bool resolve_direct(struct resolver *resolver, struct site *site)
{
	const struct program *program = resolver->program;
	const struct function *caller = &program->functions.items[site->function];
	const struct relocation *relocation = program_relocation(program, caller, site->index);
	uint32_t callee = NO_FUNCTION;

	site_decide(site, OUTCOME_FIXED_EDGE, "the instruction holds its target");
	if (site->is_branch)
		return true;
	if (!site->transfer.absolute)
		callee = program_entry_at(program, caller->section, (uint64_t)site->transfer.base);
	else if (relocation && relocation->addend == 0)
		callee = program->function_of_symbol[relocation->symbol];
	start_set(resolver, &site->targets);
	if (!add_target(resolver, &site->targets, callee))
		return false;
	if (!site->targets.count)
		site_decide(site, OUTCOME_UNSUPPORTED, "the call goes to no function that we know");
	return true;
}

/* The function whose address the driver puts at an offset of bank 4. */
static uint32_t function_in_slot(const struct program *program, uint32_t offset)
{
	size_t count;
	const struct relocation *slot =
		cubin_relocations(program->cubin, program->cubin->addresses, offset, 1, &count);

	if (!program->cubin->addresses || count != 1 || slot->type != RELOCATION_ADDRESS || slot->addend)
		return NO_FUNCTION;
	return program->function_of_symbol[slot->symbol];
}

static bool loads_slot(struct resolver *resolver, const struct site *site, unsigned half, uint32_t *offset)
{
	const struct function *caller = &resolver->program->functions.items[site->function];
	struct origins origins;
	struct range offsets;

	if (!trace_origins(resolver->tracer, caller, site->index, site->transfer.reg + half, &origins))
		return false;
	for (unsigned i = 0; i < origins.count; i++) {
		if (!trace_bank_offsets(resolver->tracer, caller, &origins.items[i], &offsets) ||
		    origins.items[i].computation.bank != BANK_ADDRESSES || offsets.low != offsets.high ||
		    (i && offsets.low != *offset))
			return false;
		*offset = offsets.low;
	}
	return origins.count > 0;
}

static uint32_t fixed_callee(struct resolver *resolver, const struct site *site)
{
	const struct program *program = resolver->program;
	struct instruction word =
		program_word(program, &program->functions.items[site->function], site->index);
	uint32_t low = get_field(word, FIELD_BANK_OFFSET);
	uint32_t high = 0;

	if (!site->transfer.absolute)
		return NO_FUNCTION;
	if (site->transfer.operand == OPERAND_CONSTANT)
		return get_field(word, FIELD_BANK) == BANK_ADDRESSES ? function_in_slot(program, low)
		                                                     : NO_FUNCTION;
	if (!loads_slot(resolver, site, 0, &low) || !loads_slot(resolver, site, 1, &high) || high != low + 4)
		return NO_FUNCTION;
	return function_in_slot(program, low);
}

static bool names_functions(struct resolver *resolver, const struct site *site, enum origin_kind half,
                            struct origins *origins)
{
	const struct function *functions = resolver->program->functions.items;
	unsigned reg = site->transfer.reg + (half == ORIGIN_HIGH ? 1U : 0U);

	if (!trace_origins(resolver->tracer, &functions[site->function], site->index, reg, origins))
		return false;
	for (unsigned i = 0; i < origins->count; i++) {
		const struct origin *origin = &origins->items[i];

		if (origin->kind != half ||
		    origin->number != functions[origin->function].begin * INSTRUCTION_SIZE)
			return false;
	}
	return origins->count > 0;
}

static bool add_prototype_set(struct resolver *resolver, uint32_t caller)
{
	const struct typed_function *callers = resolver->callers.list.items;
	const struct typed_function *taken = resolver->address_taken.list.items;
	size_t taken_count = resolver->address_taken.list.count;
	struct typed_function key = {caller, ""};

	for (size_t i = array_lower_bound(callers, resolver->callers.list.count, sizeof(key), &key,
	                                  compare_functions);
	     i < resolver->callers.list.count && callers[i].function == caller; i++) {
		key = (struct typed_function){0, callers[i].prototype};
		for (size_t j = array_lower_bound(taken, taken_count, sizeof(key), &key, compare_prototypes);
		     j < taken_count && strcmp(taken[j].prototype, key.prototype) == 0; j++)
			if (++resolver->call_edges > CALL_EDGE_LIMIT)
				return true;
			else if (!add_target(resolver, &resolver->shared, taken[j].function))
				return false;
	}
	return true;
}

/* In a whole program a function pointer is an offset into the kernel's own table of entries. */
static bool add_table_set(struct resolver *resolver, uint32_t section)
{
	const struct program *program = resolver->program;
	struct slice table = program->cubin->elf.sections[program->cubin->companions[section].tables].bytes;

	for (uint64_t at = 0; slice_holds(table, at, 8); at += 8)
		if (!add_target(resolver, &resolver->shared,
		                program_entry_at(program, section, slice_u64(table, at))))
			return false;
	return true;
}

static bool resolve_from_set(struct resolver *resolver, struct site *site)
{
	const struct function *caller = &resolver->program->functions.items[site->function];
	bool absolute = site->transfer.absolute;
	uint32_t owner =
		absolute ? site->function : program_function_at(resolver->program, caller->section, 0);

	owner = 2 * owner + absolute;
	if (resolver->shared_owner != owner) {
		resolver->shared_owner = owner;
		start_set(resolver, &resolver->shared);
		if (!(absolute ? add_prototype_set(resolver, site->function)
		               : add_table_set(resolver, caller->section)))
			return false;
	}
	resolver->call_edges += resolver->shared.count;
	if (resolver->call_edges > CALL_EDGE_LIMIT) {
		site_decide(site, OUTCOME_FALLBACK, "the image has more call edges than we follow");
		return true;
	}
	site->targets = resolver->shared;
	site->target_source = absolute ? TARGETS_PROTOTYPE : TARGETS_TABLE;
	if (site->targets.count)
		site->reason =
			absolute ? "checked against the address-taken functions of its caller's prototypes"
				 : "checked against the kernel's table of functions";
	else
		site_decide(site, OUTCOME_UNSUPPORTED, "no function in this image can be its target");
	return true;
}

static bool resolve_indirect(struct resolver *resolver, struct site *site)
{
	uint32_t fixed = fixed_callee(resolver, site);
	struct origins origins;

	if (fixed != NO_FUNCTION) {
		site_decide(site, OUTCOME_FIXED_EDGE, "the target comes from a relocated read-only slot");
		start_set(resolver, &site->targets);
		return add_target(resolver, &site->targets, fixed);
	}
	if (site->transfer.operand != OPERAND_REGISTERS || site->transfer.base != 0 ||
	    resolver->program->cubin->has_function_table) {
		site_decide(site, OUTCOME_UNSUPPORTED, "a form of indirect call that we do not know");
		return true;
	}
	if (!site->transfer.absolute || !names_functions(resolver, site, ORIGIN_HIGH, &origins) ||
	    !names_functions(resolver, site, ORIGIN_LOW, &origins))
		return resolve_from_set(resolver, site);
	site_decide(site, OUTCOME_PROVEN,
	            "on every path the target is a function's address, set by an immediate");
	site->target_source = TARGETS_IMMEDIATE;
	start_set(resolver, &site->targets);
	for (unsigned i = 0; i < origins.count; i++)
		if (!add_target(resolver, &site->targets, origins.items[i].function))
			return false;
	return true;
}

bool find_call_targets(struct program *program, struct tracer *tracer)
{
	struct resolver resolver = {.program = program, .tracer = tracer, .shared_owner = NO_FUNCTION};

	resolver.added = array_new(program->functions.count, sizeof(*resolver.added));
	bool done = resolver.added && read_call_graph(&resolver);
	for (size_t i = 0; done && i < program->sites.count; i++) {
		struct site *site = &program->sites.items[i];

		if (site->kind == SITE_DIRECT_CALL)
			done = resolve_direct(&resolver, site);
		else if (site->kind == SITE_INDIRECT_CALL)
			done = resolve_indirect(&resolver, site);
	}
	free(resolver.added);
	free(resolver.address_taken.list.items);
	free(resolver.callers.list.items);
	return done;
}

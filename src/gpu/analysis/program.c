#include "gpu/analysis/program.h"

#include <stdlib.h>

#include "gpu/analysis/passes.h"

bool program_analyse(struct program *program, const struct cubin *cubin, struct error *err)
{
	struct dataflow flow;

	*program = (struct program){.cubin = cubin, .generation = generation_of(cubin->sm)};
	if (!program->generation)
		return FAIL(err, "sm_%u is not supported; WarpGuard decodes sm_75 to sm_121", cubin->sm);
	dataflow_init(&flow, program);
	bool done = find_functions(program) && find_sites(program) && find_call_targets(program, &flow) &&
	            build_call_graph(program);
	if (done) {
		summarise_calls(program);
		prove_sites(program, &flow);
	}
	done = done && !flow.out_of_memory;
	dataflow_free(&flow);
	if (done && narrow_call_targets(program))
		return true;
	program_free(program);
	return FAIL_NO_MEMORY(err);
}

void program_free(struct program *program)
{
	free(program->functions.items);
	free(program->function_of_symbol);
	free(program->sites.items);
	free(program->edges.items);
	free(program->targets.items);
	free(program->callers);
	free(program->groups.items);
	free(program->members);
	*program = (struct program){0};
}

const char *function_plain_name(const struct function *function)
{
	const char *second = function->name[0] == '$' ? strchr(function->name + 1, '$') : NULL;

	return second ? second + 1 : function->name;
}

static int compare_ends(const void *item, const void *key)
{
	const struct function *a = item;
	const struct function *b = key;

	return a->section != b->section ? COMPARE(a->section, b->section) : COMPARE(a->end, b->end);
}

uint32_t program_function_at(const struct program *program, uint32_t section, uint64_t index)
{
	if (index >= UINT32_MAX)
		return NO_FUNCTION;
	struct function key = {.section = section, .end = (uint32_t)index + 1};
	size_t found = array_lower_bound(program->functions.items, program->own_function_count, sizeof(key),
	                                 &key, compare_ends);
	if (found == program->own_function_count || program->functions.items[found].section != section)
		return NO_FUNCTION;
	return (uint32_t)found;
}

uint32_t program_entry_at(const struct program *program, uint32_t section, uint64_t offset)
{
	uint32_t found = program_function_at(program, section, offset / INSTRUCTION_SIZE);

	if (found == NO_FUNCTION ||
	    (uint64_t)program->functions.items[found].begin * INSTRUCTION_SIZE != offset)
		return NO_FUNCTION;
	return found;
}

static int compare_site_to_index(const void *key, const void *site)
{
	return COMPARE(*(const uint32_t *)key, ((const struct site *)site)->index);
}

const struct site *program_site_at(const struct program *program, const struct function *function,
                                   uint32_t index)
{
	if (!function->sites.count)
		return NULL;
	return bsearch(&index, &program->sites.items[function->sites.first], function->sites.count,
	               sizeof(struct site), compare_site_to_index);
}

static int compare_edge_to_index(const void *edge, const void *key)
{
	return COMPARE(((const struct edge *)edge)->to, *(const uint32_t *)key);
}

struct run program_edges_to(const struct program *program, const struct function *function, uint32_t index)
{
	if (!function->edges.count)
		return (struct run){0, 0};
	const struct edge *edges = &program->edges.items[function->edges.first];
	size_t first = array_lower_bound(edges, function->edges.count, sizeof(*edges), &index,
	                                 compare_edge_to_index);
	size_t end = first;
	while (end < function->edges.count && edges[end].to == index)
		end++;
	return (struct run){function->edges.first + (uint32_t)first, (uint32_t)(end - first)};
}

bool program_falls_through(const struct program *program, const struct function *function, uint32_t index)
{
	struct transfer transfer =
		transfer_decode(program->generation, program_word(program, function, index), index);

	if (transfer.kind == TRANSFER_NONE || transfer.conditional)
		return true;
	const struct site *site = program_site_at(program, function, index);
	return site && site_is_call(site);
}

const struct relocation *program_relocation(const struct program *program, const struct function *function,
                                            uint32_t index)
{
	size_t count;

	return cubin_relocations(program->cubin, function->section, (uint64_t)index * INSTRUCTION_SIZE,
	                         INSTRUCTION_SIZE, &count);
}

/* Their prototypes in .nv.prototype give twelve argument registers from R4, the return address in R20,
 * and R0 and R3 to R15 as scratch. */
struct registers driver_function_reads(void)
{
	struct registers set = {0};

	registers_add(&set, STACK_POINTER, 1);
	registers_add(&set, FIRST_ARGUMENT, ARGUMENT_REGISTERS);
	registers_add(&set, STANDARD_LINK, 2);
	return set;
}

struct registers driver_function_writes(void)
{
	struct registers set = driver_function_reads();

	registers_add(&set, 0, 1);
	registers_add(&set, 3, 1);
	set.words[PREDICATE_WORD] = ALL_PREDICATES;
	return set;
}

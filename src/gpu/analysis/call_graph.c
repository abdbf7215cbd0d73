/* Each function's callers, and the groups of functions that call one another (Tarjan's algorithm). */
#include <stdlib.h>

#include "gpu/analysis/passes.h"
#include "gpu/sass/operands.h"

#define NO_GROUP UINT32_MAX

struct node {
	uint32_t order; /* 0 until it is found */
	uint32_t lowest;
	uint32_t parent;
	uint32_t below; /* the next function on the stack of those with no group yet */
	uint32_t site;  /* the next callee to look at: a site, and one of its targets */
	uint32_t target;
};

struct search {
	struct program *program;
	struct node *nodes;
	uint32_t found;
	uint32_t stack;
	uint32_t placed;
};

static bool list_callers(struct program *program)
{
	struct function *functions = program->functions.items;
	uint32_t total = 0;

	for (size_t i = 0; i < program->functions.count; i++)
		functions[i].callers.count = 0;
	for (size_t i = 0; i < program->sites.count; i++)
		FOR_RUN (t, site_callees(&program->sites.items[i]))
			functions[program->targets.items[t]].callers.count++;
	for (size_t i = 0; i < program->functions.count; i++) {
		uint32_t count = functions[i].callers.count;

		functions[i].callers = (struct run){total, 0};
		total += count;
	}
	free(program->callers);
	program->callers = array_new(total, sizeof(*program->callers));
	if (!program->callers)
		return false;
	for (uint32_t i = 0; i < program->sites.count; i++) {
		FOR_RUN (t, site_callees(&program->sites.items[i])) {
			struct function *callee = &functions[program->targets.items[t]];

			program->callers[callee->callers.first + callee->callers.count++] = i;
			callee->called_indirectly |= program->sites.items[i].kind == SITE_INDIRECT_CALL;
		}
	}
	return true;
}

/* A pointer to a linked function can be called from another image, or from a site whose set we lack. */
static void mark_escapes(struct program *program)
{
	bool blind = false;

	for (size_t i = 0; i < program->sites.count; i++)
		blind |= site_is_blind_call(&program->sites.items[i]);
	for (uint32_t i = 0; i < program->own_function_count; i++) {
		struct function *function = &program->functions.items[i];

		function->escapes = !function->is_kernel && function->begin == 0 &&
		                    (!function->callers.count || (blind && !program->cubin->call_graph) ||
		                     (function->address_taken && (blind || !function->called_indirectly)));
	}
}

static void add_own_writes(const struct program *program, const struct function *function,
                           struct registers *writes)
{
	struct operands operands;

	if (!function->section)
		*writes = registers_all(); /* it may save any register in memory */
	for (uint32_t i = function->begin; !function->is_kernel && i < function->end; i++) {
		operands_decode_writes(program->generation, program_word(program, function, i), &operands);
		registers_merge(writes, &operands.writes);
	}
}

/* Each member of a group can reach all that the others do. */
static void summarise(struct program *program, struct group *group)
{
	struct function *functions = program->functions.items;
	struct registers own_writes = {0};
	struct registers unsaved = driver_function_writes();
	bool calls_blindly = false;
	uint64_t own_frames = 0;
	uint64_t frames_below = 0;

	FOR_RUN (m, group->members) {
		const struct function *function = &functions[program->members[m]];

		add_own_writes(program, function, &own_writes);
		own_frames += program->cubin->symbols[function->symbol].frame_size.value;
		FOR_RUN (s, function->sites) {
			calls_blindly |= site_is_blind_call(&program->sites.items[s]);
			FOR_RUN (t, site_callees(&program->sites.items[s])) {
				const struct function *callee = &functions[program->targets.items[t]];

				calls_blindly |= callee->calls_blindly;
				frames_below = callee->frames > frames_below ? callee->frames : frames_below;
				registers_merge(&group->writes, &program->groups.items[callee->group].writes);
				registers_merge(&group->changes,
				                site_is_standard_call(&program->sites.items[s])
				                        ? &unsaved
				                        : &program->groups.items[callee->group].changes);
			}
		}
	}
	if (calls_blindly)
		own_writes = registers_all();
	registers_merge(&group->writes, &own_writes);
	registers_merge(&group->changes, &own_writes);
	FOR_RUN (m, group->members) {
		functions[program->members[m]].calls_blindly = calls_blindly;
		functions[program->members[m]].frames = own_frames + frames_below;
	}
}

void summarise_calls(struct program *program)
{
	for (size_t g = 0; g < program->groups.count; g++)
		summarise(program, &program->groups.items[g]);
	mark_escapes(program);
}

static bool calls_itself(const struct program *program, uint32_t function)
{
	FOR_RUN (c, program->functions.items[function].callers)
		if (program->sites.items[program->callers[c]].function == function)
			return true;
	return false;
}

static bool close_group(struct search *search, uint32_t root)
{
	struct program *program = search->program;
	struct group group = {.members.first = search->placed};
	uint32_t index = (uint32_t)program->groups.count;
	uint32_t member;

	do {
		member = search->stack;
		search->stack = search->nodes[member].below;
		program->functions.items[member].group = index;
		program->members[search->placed++] = member;
		group.members.count++;
	} while (member != root);
	group.recursive = group.members.count > 1 || calls_itself(program, root);
	return ARRAY_PUSH(&program->groups, group);
}

static void enter(struct search *search, uint32_t function, uint32_t parent)
{
	search->found++;
	search->nodes[function] = (struct node){search->found, search->found, parent, search->stack, 0, 0};
	search->stack = function;
}

static uint32_t next_callee(const struct program *program, uint32_t function, struct node *node)
{
	struct run sites = program->functions.items[function].sites;

	for (; node->site < sites.count; node->site++, node->target = 0) {
		struct run callees = site_callees(&program->sites.items[sites.first + node->site]);

		if (node->target < callees.count)
			return program->targets.items[callees.first + node->target++];
	}
	return NO_FUNCTION;
}

static void lower(struct node *node, uint32_t order)
{
	if (order < node->lowest)
		node->lowest = order;
}

static bool search_from(struct search *search, uint32_t root)
{
	enter(search, root, NO_FUNCTION);
	for (uint32_t at = root; at != NO_FUNCTION;) {
		struct node *node = &search->nodes[at];
		uint32_t callee = next_callee(search->program, at, node);

		if (callee == NO_FUNCTION) {
			if (node->lowest == node->order && !close_group(search, at))
				return false;
			at = node->parent;
			if (at != NO_FUNCTION)
				lower(&search->nodes[at], node->lowest);
		} else if (!search->nodes[callee].order) {
			enter(search, callee, at);
			at = callee;
		} else if (search->program->functions.items[callee].group == NO_GROUP) {
			lower(node, search->nodes[callee].order);
		}
	}
	return true;
}

bool build_call_graph(struct program *program)
{
	size_t count = program->functions.count;
	struct search search = {program, array_new(count, sizeof(struct node)), 0, NO_FUNCTION, 0};

	program->groups.count = 0;
	free(program->members);
	program->members = array_new(count, sizeof(*program->members));
	bool done = search.nodes && program->members && list_callers(program);
	for (size_t i = 0; i < count; i++)
		program->functions.items[i].group = NO_GROUP;
	for (uint32_t i = 0; done && i < count; i++)
		done = search.nodes[i].order || search_from(&search, i);
	free(search.nodes);
	return done;
}

void spread_to_callees(const struct program *program, bool *flags)
{
	const struct function *functions = program->functions.items;

	for (size_t m = program->functions.count; m-- > 0;) {
		const struct function *function = &functions[program->members[m]];

		FOR_RUN (c, function->callers)
			flags[function->group] |=
				flags[functions[program->sites.items[program->callers[c]].function].group];
	}
}

void spread_to_callers(const struct program *program, bool *flags)
{
	const struct function *functions = program->functions.items;

	for (size_t m = 0; m < program->functions.count; m++) {
		const struct function *function = &functions[program->members[m]];

		FOR_RUN (c, function->callers)
			flags[functions[program->sites.items[program->callers[c]].function].group] |=
				flags[function->group];
	}
}

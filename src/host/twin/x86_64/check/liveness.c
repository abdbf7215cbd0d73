/* Three sets are found for each block: what may be read from there on before it is written, what may pass
 * from there to its function's caller, and what may be changed on the way. A fourth is found for each family:
 * what its callers want back. All start empty and only grow, in sweeps from the last block to the first.
 *
 * A read that is not meant (effects.h) is compiled code's, and so is one that only a switch leads to, where
 * the cases of a family's switches are not told apart. Many of those are false. A compiler keeps a value
 * across a call only if the callee changes that register nowhere, so they ask nothing of any other callee. */
#include <stdlib.h>

#include "host/twin/x86_64/check/blocks.h"

/* Control itself passes like a register that nothing writes. CALLS_OUT is changed by a call that follows the
 * ABI, and SWITCHES by a transfer that follows a load of the stack pointer. */
enum { RETURNS = EFFECTS_ALL + 1, CALLS_OUT = RETURNS, SWITCHES = RETURNS << 1, MOST_SWEEPS = 200 };

struct flow {
	unsigned read;
	unsigned passed;
	unsigned changed;
};

struct flow_family {
	struct flow cases;
	unsigned wanted;
	unsigned owed;  /* what is kept for callers that we cannot see */
	unsigned names; /* these two as in a struct x86_effects */
	unsigned pops;
	const struct host_node *dispatch; /* its last indirect jump, or NULL */
	enum family_cases kind;
};

struct flow_graph {
	const struct host_graph *graph;
	const bool *is_switch;
	x86_blocks blocks;
	struct flow *flows; /* at the start of each block */
	uint8_t *no_inputs; /* for each block: the registers that some call of it surely does not set */
	struct flow_family *families;
	unsigned at_entries;
	unsigned after_pointers; /* what is read after some indirect call */
	unsigned reads;          /* none count until it is known what each block may change */
	bool has_grown;
};

static void survey_families(struct flow_graph *flows)
{
	for (size_t i = 0; i < flows->blocks.count; i++) {
		const struct x86_block *block = &flows->blocks.items[i];
		struct flow_family *family = &flows->families[block->family];
		uint8_t byte = flows->graph->bytes[block->offset];
		bool is_handed_out = (byte & (BYTE_LABEL | BYTE_CASE)) == BYTE_LABEL;

		if (is_handed_out || block->is_orphan)
			family->kind = CASES_HIDDEN;
		else if (byte & BYTE_CASE && family->kind == CASES_NONE)
			family->kind = CASES_LISTED;
		family->owed |= is_handed_out ? LIVE_REGISTERS : 0;
		family->names |= block->effects.names;
		family->pops |= block->effects.pops;
		if (block->node && block->node->kind == NODE_INDIRECT_JUMP &&
		    block->node->import == HOST_NONE)
			family->dispatch = block->node;
	}
}

static void widen(struct flow_graph *flows, unsigned *set, unsigned more)
{
	flows->has_grown |= (more & ~*set) != 0;
	*set |= more;
}

static void widen_flow(struct flow_graph *flows, struct flow *flow, struct flow more)
{
	widen(flows, &flow->read, more.read);
	widen(flows, &flow->passed, more.passed);
	widen(flows, &flow->changed, more.changed);
}

static struct flow join(struct flow a, struct flow b)
{
	return (struct flow){a.read | b.read, a.passed | b.passed, a.changed | b.changed};
}

/* Leaves out the registers whose values are not meant. */
static unsigned meant(unsigned set)
{
	return (set & EFFECTS_ALL & ~(unsigned)LIVE_REGISTERS) | (set & MEANT_REGISTERS) >> MEANT_SHIFT;
}

/* Leaves out those whose values are not used. What is left is a sign of another convention than the ABI's. */
static unsigned used(unsigned set)
{
	unsigned registers = (set & USED_REGISTERS) >> USED_SHIFT;

	return (set & (LIVE_FLAGS | USED_REGISTERS)) | registers << MEANT_SHIFT | registers;
}

/* Gives what of the set a caller may expect back from a callee that has this flow. */
static unsigned expected_of(struct flow callee, unsigned set)
{
	return callee.passed & RETURNS ? meant(set) | (set & LIVE_REGISTERS & ~callee.changed) : 0;
}

static struct flow go_to(struct flow_graph *flows, uint32_t to, const struct x86_block *from)
{
	if (to == HOST_NONE)
		return (struct flow){0};
	struct flow flow = flows->flows[to];
	const struct flow_family *asker = &flows->families[from->family];
	struct flow_family *family = &flows->families[flows->blocks.items[to].family];

	if (family != asker) {
		widen(flows, &family->wanted, expected_of(flow, asker->wanted));
		widen(flows, &family->owed, asker->owed & flow.passed & ~flow.changed & flows->reads);
	}
	return flow;
}

/* Gives the flow at the start of whatever the node reaches through a pointer. A register that the
 * caller has set is spilled for its callee in any case. */
static struct flow point_to(struct flow_graph *flows, const struct x86_block *block, struct flow after)
{
	const struct host_node *node = block->node;
	unsigned wanted = after.read | (after.passed & flows->families[block->family].wanted);

	if (block->effects.keeps_all)
		return (struct flow){0, EFFECTS_ALL | RETURNS, 0};
	if (node->import != HOST_NONE || node->kind <= NODE_CALL)
		return (struct flow){0, RETURNS, LIVE_REGISTERS | CALLS_OUT};
	if (flows->graph->bytes[node->offset] & BYTE_CERTAIN)
		widen(flows, &flows->after_pointers, used(wanted));
	if (node->kind == NODE_INDIRECT_JUMP && flows->families[block->family].kind != CASES_NONE)
		return (struct flow){flows->at_entries & LIVE_ALL, RETURNS, 0};
	return (struct flow){flows->at_entries & (node->kind == NODE_INDIRECT_JUMP ? LIVE_ALL : LIVE_FLAGS),
	                     flows->after_pointers | RETURNS, LIVE_REGISTERS | CALLS_OUT};
}

/* Gives the flow at a function's start, as its callers see it. A register that one of them leaves unset is no
 * argument, unless its value is used. */
static struct flow callee_flow(const struct flow_graph *flows, size_t index)
{
	struct flow flow = flows->flows[index];
	unsigned unset = flow.changed & SWITCHES ? 0 : flows->no_inputs[index];

	flow.read = (flow.read & ~(unset | unset << MEANT_SHIFT)) | used(flow.read);
	return flow;
}

static struct flow call(struct flow_graph *flows, const struct x86_block *block, struct flow after)
{
	const struct flow_family *asker = &flows->families[block->family];
	struct flow callee = block->target == HOST_NONE ? point_to(flows, block, after)
	                                                : callee_flow(flows, block->target);

	if (block->target != HOST_NONE) {
		struct flow_family *family = &flows->families[flows->blocks.items[block->target].family];

		if (!host_node_makes_frame(flows->graph, block->node))
			return callee;
		/* An import that never returns may stand just before a branch's target. */
		if (flows->graph->bytes[block->node->target] & BYTE_PLT && block->next != HOST_NONE &&
		    flows->blocks.items[block->next].is_joined)
			after.read &= ~(unsigned)LIVE_FLAGS;
		widen(flows, &family->wanted,
		      expected_of(callee, after.read | (after.passed & asker->wanted)));
		widen(flows, &family->owed, expected_of(callee, after.passed & asker->owed & flows->reads));
	}
	return (struct flow){callee.read | (expected_of(callee, after.read) & callee.passed),
	                     callee.passed & after.passed,
	                     callee.changed | (callee.passed & RETURNS ? after.changed : 0)};
}

/* gcc keeps values in registers even across __builtin_longjmp(). A jump in a function with cases is not taken
 * to be a tail call that brings a value back. */
static struct flow flow_after(struct flow_graph *flows, const struct x86_block *block)
{
	const struct flow_family *family = &flows->families[block->family];
	const struct host_node *node = block->node;
	struct flow after = go_to(flows, block->next, block);

	if (!node || node->kind <= NODE_JUMP)
		return join(after, go_to(flows, block->target, block));
	if (flows->is_switch[node->offset])
		return join((struct flow){LIVE_REGISTERS, EFFECTS_ALL | RETURNS, SWITCHES},
		            node->kind == NODE_RETURN ? after : family->cases);
	if (node->kind == NODE_RETURN)
		return (struct flow){0, EFFECTS_ALL | RETURNS, 0};
	if (node->kind != NODE_INDIRECT_JUMP)
		return call(flows, block, after);
	after = point_to(flows, block, (struct flow){.passed = family->kind == CASES_NONE ? EFFECTS_ALL : 0});
	return node->import == HOST_NONE ? join(after, family->cases) : after;
}

/* A switch's table may lead to the start of a cold part, which then looks like a function whose address is
 * taken. The flags that it reads come from its own family, and not from just any call through a pointer. */
static bool is_cold_case(const struct flow_graph *flows, const struct x86_block *block)
{
	const struct host_node *dispatch = flows->families[block->family].dispatch;

	return dispatch && flows->graph->bytes[block->offset] & BYTE_CASE &&
	       host_function_at(flows->graph, block->offset) !=
	               host_function_at(flows->graph, dispatch->offset);
}

static void visit(struct flow_graph *flows, size_t index)
{
	const struct x86_block *block = &flows->blocks.items[index];
	struct flow_family *family = &flows->families[block->family];
	struct flow *flow = &flows->flows[index];
	struct flow after = flow_after(flows, block);
	uint8_t byte = flows->graph->bytes[block->offset];
	unsigned writes = block->effects.writes;

	widen_flow(flows, flow,
	           (struct flow){(block->effects.reads & flows->reads) | (after.read & ~writes),
	                         after.passed & ~writes,
	                         after.changed | (writes & MEANT_REGISTERS) >> MEANT_SHIFT});
	if (byte & (BYTE_CASE | BYTE_LABEL) || block->is_orphan)
		widen_flow(flows, &family->cases,
		           (struct flow){flow->read & LIVE_ALL, flow->passed, flow->changed});
	if ((byte & (BYTE_ENTRY | BYTE_CERTAIN | BYTE_LABEL)) == (BYTE_ENTRY | BYTE_CERTAIN)) {
		widen(flows, &flows->at_entries,
		      used(flow->read) & ~(is_cold_case(flows, block) ? LIVE_FLAGS : 0U));
		widen(flows, &family->wanted, flows->after_pointers);
		widen(flows, &family->owed, flow->read & family->pops);
	}
}

/* Gives false if the sets have not come to rest. */
static bool solve(struct flow_graph *flows, unsigned reads)
{
	flows->reads = reads;
	flows->has_grown = true;
	for (unsigned sweep = 0; sweep < MOST_SWEEPS && flows->has_grown; sweep++) {
		flows->has_grown = false;
		for (size_t i = flows->blocks.count; i--;)
			visit(flows, i);
	}
	return !flows->has_grown;
}

/* Follows straight code from each call that gives the registers up. */
static void find_no_inputs(struct flow_graph *flows)
{
	unsigned unset = 0;

	for (size_t i = 0; i < flows->blocks.count; i++) {
		const struct x86_block *block = &flows->blocks.items[i];

		unset = block->is_joined || block->is_orphan ? 0 : unset & ~(unsigned)block->effects.names;
		if (!block->node || !node_is_call(block->node->kind))
			continue;
		if (block->target != HOST_NONE && host_node_makes_frame(flows->graph, block->node))
			flows->no_inputs[block->target] |= (uint8_t)unset;
		bool calls_out = block->target == HOST_NONE ? !block->effects.keeps_all
		                                            : flows->flows[block->target].changed & CALLS_OUT;

		unset = calls_out ? LIVE_REGISTERS : 0;
	}
}

static unsigned live_in(const struct flow_family *family, struct flow flow)
{
	return flow.read | (flow.passed & (family->wanted | family->owed));
}

/* The target of a pointer may take a register that this family has set, and a route reads the operand anew.
 */
static unsigned kept_by_stub(struct flow_graph *flows, const struct x86_block *block)
{
	const struct flow_family *family = &flows->families[block->family];
	const struct host_node *node = block->node;
	unsigned pointed = family->names | ((flows->at_entries | flows->after_pointers) & LIVE_REGISTERS);

	if (node_is_call(node->kind) && (node->kind == NODE_CALL || node->import != HOST_NONE))
		return used(live_in(family, go_to(flows, block->next, block)));
	if (node_is_call(node->kind))
		return block->effects.keeps_all ? LIVE_REGISTERS : pointed;
	unsigned live = live_in(family, flow_after(flows, block));

	if (node->kind == NODE_RETURN)
		return live;
	return live | (family->kind == CASES_LISTED ? block->effects.names
	               : family->kind == CASES_NONE ? pointed
	                                            : LIVE_REGISTERS);
}

/* An import may keep more than the ABI says, as __fentry__() does. So its PLT entry keeps what callers want.
 */
static unsigned live_before(const struct flow_graph *flows, size_t index)
{
	const struct x86_block *block = &flows->blocks.items[index];
	const struct host_node *node = block->node;
	bool is_case = flows->graph->bytes[block->offset] & BYTE_CASE;
	struct flow flow = is_case ? flows->flows[index] : callee_flow(flows, index);

	if (node && node->kind == NODE_INDIRECT_JUMP && node->import != HOST_NONE && !is_case)
		flow.passed |= LIVE_ALL & ~(unsigned)block->effects.writes;
	return live_in(&flows->families[block->family], flow);
}

static void conclude(struct flow_graph *flows, struct x86_liveness *liveness)
{
	for (size_t i = 0; i < flows->blocks.count; i++) {
		const struct x86_block *block = &flows->blocks.items[i];

		liveness->before[block->offset] = (uint8_t)live_before(flows, i);
		if (block->node && block->node->kind > NODE_JUMP)
			liveness->after[block->node - flows->graph->nodes.items] =
				(uint8_t)kept_by_stub(flows, block);
	}
	liveness->through_pointers = (flows->at_entries | flows->after_pointers) & LIVE_ALL;
}

bool x86_liveness_find(struct x86_liveness *liveness, const struct analysed_module *module,
                       const bool *is_switch)
{
	const struct host_graph *graph = &module->graph;
	struct flow_graph flows = {
		graph, is_switch, .families = array_new(graph->functions.count + 1, sizeof(*flows.families))};

	*liveness =
		(struct x86_liveness){array_new(graph->code_size + 1, 1), array_new(graph->nodes.count, 1),
	                              array_new(graph->functions.count, 1), LIVE_ALL};
	bool ok = flows.families && liveness->before && liveness->after && liveness->cases &&
	          x86_list_blocks(&flows.blocks, module) &&
	          (flows.flows = array_new(flows.blocks.count, sizeof(struct flow))) &&
	          (flows.no_inputs = array_new(flows.blocks.count, 1));

	if (ok) {
		memset(liveness->before, LIVE_ALL, graph->code_size + 1);
		memset(liveness->after, LIVE_ALL, graph->nodes.count);
		survey_families(&flows);
		for (size_t i = 0; i < graph->functions.count; i++)
			liveness->cases[i] = (uint8_t)flows.families[graph->functions.items[i].family].kind;
		bool is_solved = solve(&flows, 0);

		find_no_inputs(&flows);
		if (is_solved && solve(&flows, EFFECTS_ALL))
			conclude(&flows, liveness);
	}
	free(flows.blocks.items);
	free(flows.flows);
	free(flows.no_inputs);
	free(flows.families);
	return ok;
}

void x86_liveness_free(struct x86_liveness *liveness)
{
	free(liveness->before);
	free(liveness->after);
	free(liveness->cases);
}

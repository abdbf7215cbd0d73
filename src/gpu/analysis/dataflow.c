/* A walk starts at one instruction with one register, and steps backward over instructions and branch edges
 * until, on each path, something defines that register. A copy hands the walk on to its source. Anything that
 * the walk does not understand ends it with "unknown", so an answer is always true of every path.
 *
 * Proofs are built from many such walks, so all of a cubin's share one budget of steps. When it is spent,
 * sites are no longer proven, and get checks. */
#include "gpu/analysis/dataflow.h"

#include <stdlib.h>

#include "gpu/sass/operands.h"

enum { STEPS_PER_BYTE = 4, SPARE_STEPS = 1 << 20, MARKS_PER_PLACE = 4, RANGE_DEPTH = 8 };
enum { FIRST_SAVED_UNIFORM = UR0 + 36 }; /* by a callee, in the standard convention */
enum { CONTROL = UINT16_MAX };           /* in place of a register: follows control itself */

void dataflow_init(struct dataflow *flow, const struct program *program)
{
	*flow = (struct dataflow){.program = program,
	                          .steps_left = STEPS_PER_BYTE * program->cubin->elf.extent + SPARE_STEPS};
}

void dataflow_free(struct dataflow *flow)
{
	free(flow->pending.items);
	free(flow->marks.items);
	free(flow->crossings.items);
	*flow = (struct dataflow){0};
}

static bool add_origin(struct origins *origins, struct origin origin)
{
	for (unsigned i = 0; i < origins->count; i++) {
		const struct origin *old = &origins->items[i];

		if (old->kind == origin.kind && old->number == origin.number &&
		    old->function == origin.function && old->index == origin.index &&
		    old->computation.source == origin.computation.source &&
		    old->computation.number == origin.computation.number)
			return true;
	}
	if (origins->count == ORIGIN_LIMIT)
		return false;
	origins->items[origins->count++] = origin;
	return true;
}

/* Asks for the value of `reg` just before an instruction. */
static bool follow(struct dataflow *flow, uint32_t index, unsigned reg, struct origins *origins)
{
	if (reg == RZ || reg == (unsigned)UR0 + flow->program->generation->uniform_zero)
		return add_origin(origins, (struct origin){.kind = ORIGIN_NUMBER});
	if (!ARRAY_PUSH(&flow->pending, (struct dataflow_step){index, (uint16_t)reg}))
		flow->out_of_memory = true;
	return !flow->out_of_memory;
}

/* Follows a register across a call, and notes that. Returns false if the call may write the register. */
static bool cross_call(struct dataflow *flow, const struct site *call, unsigned reg)
{
	const struct program *program = flow->program;

	if (!program->groups.count || site_is_blind_call(call) || reg >= UR0)
		return false;
	FOR_RUN (i, call->targets) {
		const struct function *callee = &program->functions.items[program->targets.items[i]];

		if (registers_has(&program->groups.items[callee->group].writes, reg))
			return false;
	}
	flow->out_of_memory |= !ARRAY_PUSH(&flow->crossings, (struct dataflow_crossing){call, (uint16_t)reg});
	return true;
}

static bool add_relocated(const struct program *program, const struct relocation *relocation,
                          struct origins *origins)
{
	uint32_t function = program->function_of_symbol[relocation->symbol];
	uint64_t offset = program->cubin->symbols[relocation->symbol].value + (uint64_t)relocation->addend;

	if (function == NO_FUNCTION || offset > UINT32_MAX ||
	    (relocation->type != RELOCATION_LOW && relocation->type != RELOCATION_HIGH))
		return false;
	return add_origin(origins, (struct origin){.kind = relocation->type == RELOCATION_LOW ? ORIGIN_LOW
	                                                                                      : ORIGIN_HIGH,
	                                           .number = (uint32_t)offset,
	                                           .function = function});
}

static bool add_written(uint32_t index, unsigned reg, struct origins *origins)
{
	return add_origin(origins, (struct origin){.kind = ORIGIN_WRITTEN, .number = reg, .index = index});
}

static bool outlasts_call(const struct program *program, const struct site *call, unsigned reg)
{
	struct registers unsaved = driver_function_writes();

	if (site_is_standard_call(call))
		return reg < UR0 ? !registers_has(&unsaved, reg) : reg >= FIRST_SAVED_UNIFORM;
	if (!program->groups.count || call->targets.count != 1 || reg >= UR0)
		return false;
	const struct function *callee =
		&program->functions.items[program->targets.items[call->targets.first]];
	return !registers_has(&program->groups.items[callee->group].changes, reg);
}

static bool add_definition(struct dataflow *flow, const struct function *function, uint32_t index,
                           unsigned reg, struct origins *origins)
{
	const struct program *program = flow->program;
	const struct relocation *relocation = program_relocation(program, function, index);
	struct computation value =
		computation_decode(program->generation, program_word(program, function, index), reg);

	if (flow->lists_definitions &&
	    (relocation || (value.kind != COMPUTES_COPY && value.kind != COMPUTES_NUMBER)))
		return add_written(index, reg, origins);
	if (relocation)
		return value.kind == COMPUTES_NUMBER && value.number == 0 &&
		       add_relocated(program, relocation, origins);
	switch (value.kind) {
	case COMPUTES_UNKNOWN:
		return false;
	case COMPUTES_COPY:
		return follow(flow, index, value.source, origins);
	case COMPUTES_NUMBER:
		return add_origin(origins, (struct origin){.kind = ORIGIN_NUMBER, .number = value.number});
	case COMPUTES_ADDRESS_LOW:
	case COMPUTES_ADDRESS_HIGH:
		return add_origin(
			origins,
			(struct origin){.kind = value.kind == COMPUTES_ADDRESS_LOW ? ORIGIN_LOW : ORIGIN_HIGH,
		                        .number = index * INSTRUCTION_SIZE + value.number,
		                        .function = (uint32_t)(function - program->functions.items)});
	default:
		return add_origin(
			origins,
			(struct origin){.kind = ORIGIN_COMPUTED, .index = index, .computation = value});
	}
}

static bool ends_thread(const struct program *program, struct instruction word, const struct site *site)
{
	if (!site || site->kind != SITE_DIRECT_CALL || site->transfer.conditional ||
	    !site_callees(site).count)
		return always_traps(word);
	return program->functions.items[program->targets.items[site->targets.first]].never_returns;
}

static bool stop_at(struct dataflow *flow, enum dataflow_stop stop, uint32_t index)
{
	flow->stop = stop;
	flow->stop_index = index;
	return false;
}

/* Steps back over one instruction. */
static bool cross(struct dataflow *flow, const struct function *function, uint32_t index, unsigned reg,
                  struct origins *origins)
{
	const struct program *program = flow->program;
	struct instruction word = program_word(program, function, index);
	const struct site *site = may_transfer(word) ? program_site_at(program, function, index) : NULL;
	struct operands operands;

	if (reg == CONTROL)
		return ends_thread(program, word, site) || follow(flow, index, reg, origins);
	if (site && site_is_call(site) && flow->lists_definitions)
		return outlasts_call(program, site, reg) ? follow(flow, index, reg, origins)
		                                         : add_written(index, reg, origins);
	if (site && site_is_call(site) && !cross_call(flow, site, reg))
		return stop_at(flow, STOP_CALL, index);
	operands_decode_writes(program->generation, word, &operands);
	if (!operands_write(&operands, reg))
		return follow(flow, index, reg, origins);
	if (!add_definition(flow, function, index, reg, origins))
		return stop_at(flow, STOP_DEFINITION, index);
	return get_field(word, FIELD_GUARD) == PT || follow(flow, index, reg, origins);
}

enum visit { FIRST_VISIT, SEEN, CROWDED };

/* Paths meet only where a branch lands, so only those places are marked. */
static enum visit visit(struct dataflow *flow, uint32_t edge, unsigned reg)
{
	struct dataflow_mark *marks = &flow->marks.items[(size_t)edge * MARKS_PER_PLACE];

	for (unsigned i = 0; i < MARKS_PER_PLACE; i++) {
		if (marks[i].walk != flow->walk) {
			marks[i] = (struct dataflow_mark){flow->walk, (uint16_t)reg};
			return FIRST_VISIT;
		}
		if (marks[i].reg == reg)
			return SEEN;
	}
	return CROWDED;
}

static bool take_step(struct dataflow *flow, const struct function *function, struct dataflow_step step,
                      struct origins *origins)
{
	const struct program *program = flow->program;
	struct run edges = program_edges_to(program, function, step.index);
	enum visit seen = edges.count ? visit(flow, edges.first, step.reg) : FIRST_VISIT;

	if (seen != FIRST_VISIT)
		return seen == SEEN;
	if (flow->steps_left <= edges.count)
		return false;
	flow->steps_left -= edges.count + 1;
	FOR_RUN (i, edges) {
		if (!follow(flow, program->edges.items[i].from, step.reg, origins))
			return false;
	}
	if (step.index == function->begin)
		return step.reg != CONTROL &&
		       add_origin(origins,
		                  (struct origin){.kind = ORIGIN_ENTRY, .computation.source = step.reg});
	return !program_falls_through(program, function, step.index - 1) ||
	       cross(flow, function, step.index - 1, step.reg, origins);
}

bool dataflow_origins(struct dataflow *flow, const struct function *function, uint32_t index, unsigned reg,
                      struct origins *origins)
{
	origins->count = 0;
	if (!flow->marks.items)
		flow->marks.items =
			array_new(flow->program->edges.count * MARKS_PER_PLACE, sizeof(struct dataflow_mark));
	flow->out_of_memory |= !flow->marks.items;
	flow->pending.count = 0;
	flow->walk++;
	flow->stop = STOP_OTHER;
	if (flow->out_of_memory || function->irregular || !follow(flow, index, reg, origins))
		return false;
	for (bool forked = false; flow->pending.count; forked |= flow->pending.count > 1 || origins->count) {
		struct dataflow_step step = flow->pending.items[--flow->pending.count];

		if (!forked)
			flow->fork = step;
		if (!take_step(flow, function, step, origins))
			return false;
	}
	return true;
}

bool dataflow_definitions(struct dataflow *flow, const struct function *function, uint32_t index,
                          unsigned reg, struct origins *origins)
{
	flow->lists_definitions = true;
	bool found = dataflow_origins(flow, function, index, reg, origins);
	flow->lists_definitions = false;
	return found;
}

bool dataflow_is_dead(struct dataflow *flow, const struct function *function, uint32_t index)
{
	struct origins none;

	return dataflow_origins(flow, function, index, CONTROL, &none);
}

static bool apply(const struct computation *computation, struct range *range)
{
	uint64_t high = range->high;

	switch (computation->kind) {
	case COMPUTES_AT_MOST_OF:
		*range = (struct range){0, range->high, 1};
		return true;
	case COMPUTES_PRODUCT:
		*range = (struct range){range->low * computation->number, range->high * computation->number,
		                        range->step * computation->number};
		return computation->number && high * computation->number <= UINT32_MAX;
	default:
		range->low += computation->number;
		range->high += computation->number;
		return range->low <= range->high;
	}
}

bool dataflow_range(struct dataflow *flow, const struct function *function, uint32_t index, unsigned reg,
                    struct range *range)
{
	struct computation steps[RANGE_DEPTH];
	struct origins origins;
	unsigned depth = 0;

	for (;;) {
		if (!dataflow_origins(flow, function, index, reg, &origins) || origins.count != 1)
			return false;
		const struct origin *origin = &origins.items[0];
		enum computation_kind kind = origin->computation.kind;

		if (origin->kind == ORIGIN_NUMBER) {
			*range = (struct range){origin->number, origin->number, 1};
			break;
		}
		if (kind == COMPUTES_AT_MOST || kind == COMPUTES_MASK) {
			uint32_t limit = origin->computation.number;

			*range =
				(struct range){0, limit, kind == COMPUTES_MASK && limit ? limit & -limit : 1};
			break;
		}
		if (depth == RANGE_DEPTH ||
		    (kind != COMPUTES_SUM && kind != COMPUTES_PRODUCT && kind != COMPUTES_AT_MOST_OF))
			return false;
		steps[depth++] = origin->computation;
		index = origin->index;
		reg = origin->computation.source;
	}
	while (depth > 0)
		if (!apply(&steps[--depth], range))
			return false;
	if (range->low == range->high)
		range->step = 1;
	return true;
}

bool dataflow_bank_offsets(struct dataflow *flow, const struct function *function, const struct origin *load,
                           struct range *offsets)
{
	return load->kind == ORIGIN_COMPUTED && load->computation.kind == COMPUTES_CONSTANT &&
	       dataflow_range(flow, function, load->index, load->computation.source, offsets) &&
	       apply(&load->computation, offsets);
}

bool dataflow_holds_return_address(struct dataflow *flow, const struct site *call, unsigned reg, bool high,
                                   const struct transfer *ret)
{
	const struct function *functions = flow->program->functions.items;
	const struct function *caller = &functions[call->function];
	int64_t wanted = ((int64_t)call->index + 1) * INSTRUCTION_SIZE - ret->base;
	struct origins origins;

	if (!dataflow_origins(flow, caller, call->index, reg, &origins))
		return false;
	for (unsigned i = 0; i < origins.count; i++) {
		const struct origin *origin = &origins.items[i];

		if (!ret->absolute &&
		    (origin->kind != ORIGIN_NUMBER || origin->number != (high ? 0 : wanted)))
			return false;
		if (ret->absolute &&
		    (origin->kind != (high ? ORIGIN_HIGH : ORIGIN_LOW) || origin->number != wanted ||
		     functions[origin->function].section != caller->section))
			return false;
	}
	return true;
}

/* A program may read a virtual table by hand, and any pointer may lead to one: a parameter too, since the
 * host can hand back what a kernel gave it. So a value is suspect if it is loaded from anywhere but the
 * stack, shared memory, a constant bank, or a named variable that is no virtual table. Those get a method's
 * pointer only after a leak. In a whole program a number is suspect too if it equals a method's pointer,
 * because the compiler folds the load where it knows the object.
 *
 * Each suspect is followed forward, through copies, along straight code. It is cleared if it serves as the
 * address of a load, which shows that it points to data, or if it is gone after no other use than as the
 * target of a virtual call. Anything else may be a leak: a store, arithmetic, an argument, a branch. */
#include "gpu/analysis/narrowing/leaks.h"

#include "gpu/analysis/narrowing/values.h"
#include "gpu/sass/operands.h"

struct leak_finder {
	struct evaluator evaluator;
	const struct vtables *vtables;
	const bool *is_method;
};

struct suspect {
	struct registers holders;
	unsigned entry;   /* in a whole program, where constant bank 2 has turned it into a target; else RZ */
	bool is_argument; /* it is followed through the method that it points to */
};

enum finding { GOES_ON, CLEARED, MAY_LEAK };

static bool follow(const struct leak_finder *finder, const struct function *function, uint32_t index,
                   struct suspect suspect);

static bool is_address(const struct program *program, struct instruction word,
                       const struct operands *operands, const struct registers *holders)
{
	struct sum address;

	return memory_use_of(program->generation, word) == MEMORY_LOADS &&
	       load_decode(program->generation, word, registers_next(&operands->kills, 0), &address) &&
	       address.terms[0].reg == RZ && registers_has(holders, address.factors[0].reg) &&
	       registers_has(holders, address.factors[0].reg + 1U);
}

static enum finding pass_instruction(const struct program *program, struct instruction word,
                                     struct suspect *suspect)
{
	struct registers copies = {0};
	struct operands operands;

	operands_decode(program->generation, word, &operands);
	if (is_address(program, word, &operands, &suspect->holders))
		return CLEARED;
	if (operands_write(&operands, suspect->entry))
		suspect->entry = RZ;
	struct registers unexplained = operands.reads;
	FOR_REGISTERS (reg, &operands.writes) {
		struct computation value = computation_decode(program->generation, word, reg);
		struct registers source = {0};

		if (!registers_has(&suspect->holders, value.source))
			continue;
		if (value.kind == COMPUTES_COPY && !suspect->is_argument)
			registers_add(&copies, reg, 1);
		else if (value.kind != COMPUTES_CONSTANT ||
		         (value.bank != BANK_TABLES && value.bank != BANK_ADDRESSES))
			return MAY_LEAK;
		else if (value.bank == BANK_TABLES && reg == get_field(word, FIELD_DESTINATION))
			suspect->entry = reg;
		registers_add(&source, value.source, 1);
		registers_remove(&unexplained, &source);
	}
	FOR_REGISTERS (reg, &suspect->holders) {
		if (registers_has(&unexplained, reg))
			return MAY_LEAK;
	}
	registers_remove(&suspect->holders, &operands.kills);
	registers_merge(&suspect->holders, &copies);
	return GOES_ON;
}

/* NOLINTBEGIN(misc-no-recursion): an argument is followed into no further call. */
/* A call's target often lies in a register that could be an argument. It is one if the method reads the
 * pointer's upper half. */
static bool methods_ignore(const struct leak_finder *finder, const struct site *call, unsigned reg)
{
	const struct program *program = finder->vtables->program;
	struct suspect upper = {.entry = RZ, .is_argument = true};

	registers_add(&upper.holders, reg, reg % 2);
	FOR_RUN (t, call->targets) {
		const struct function *callee = &program->functions.items[program->targets.items[t]];

		if (finder->is_method[program->targets.items[t]] &&
		    !follow(finder, callee, callee->begin, upper))
			return false;
	}
	return true;
}

/* A whole program's absolute calls go to the driver's functions, which take sizes and addresses of data. */
static enum finding pass_call(const struct leak_finder *finder, const struct site *call,
                              struct suspect *suspect)
{
	const struct program *program = finder->vtables->program;
	struct registers unsaved = driver_function_writes();
	bool to_driver = call->transfer.absolute && !program->linked;
	bool is_target =
		call->target_source == TARGETS_SLOT && (call->transfer.reg == suspect->entry ||
	                                                registers_has(&suspect->holders, call->transfer.reg));

	if (suspect->is_argument || call->transfer.conditional || !site_is_standard_call(call))
		return MAY_LEAK;
	for (unsigned reg = FIRST_ARGUMENT; !to_driver && reg < FIRST_ARGUMENT + ARGUMENT_REGISTERS; reg++)
		if (registers_has(&suspect->holders, reg) &&
		    !(is_target && methods_ignore(finder, call, reg)))
			return MAY_LEAK;
	registers_remove(&suspect->holders, &unsaved);
	suspect->entry = RZ;
	return GOES_ON;
}

static enum finding pass(const struct leak_finder *finder, const struct function *function, uint32_t index,
                         struct suspect *suspect)
{
	const struct program *program = finder->vtables->program;
	struct instruction word = program_word(program, function, index);
	struct transfer transfer = transfer_decode(program->generation, word, index);
	const struct site *site = program_site_at(program, function, index);

	if (transfer.kind == TRANSFER_NONE)
		return pass_instruction(program, word, suspect);
	if (transfer.kind == TRANSFER_EXIT || (transfer.kind == TRANSFER_RETURN && suspect->is_argument))
		return transfer.conditional ? GOES_ON : CLEARED;
	return site && site_is_call(site) ? pass_call(finder, site, suspect) : MAY_LEAK;
}

/* Returns true if the suspect, as it is before an instruction, is cleared. */
static bool follow(const struct leak_finder *finder, const struct function *function, uint32_t index,
                   struct suspect suspect)
{
	struct dataflow *flow = finder->evaluator.flow;

	for (; index < function->end && flow->steps_left; index++) {
		flow->steps_left--;
		if (!registers_extent(&suspect.holders))
			return true;
		enum finding finding = pass(finder, function, index, &suspect);
		if (finding != GOES_ON)
			return finding == CLEARED;
	}
	return false;
}
/* NOLINTEND(misc-no-recursion) */

static bool loads_from_variable(const struct leak_finder *finder, uint32_t index, unsigned reg)
{
	const struct cubin *cubin = finder->vtables->program->cubin;
	struct origin load = {ORIGIN_WRITTEN, .number = reg, .index = index};
	struct value address;

	return value_is_loaded(&finder->evaluator, &load, &address) && address.symbol &&
	       !symbol_is_vtable(cubin, &cubin->symbols[address.symbol]);
}

static bool makes_method(const struct vtables *vtables, struct instruction word, unsigned reg)
{
	struct computation value = computation_decode(vtables->program->generation, word, reg);

	return !vtables->program->linked &&
	       (value.kind == COMPUTES_NUMBER || may_move_number(word, &value.number)) &&
	       vtables_has_method(vtables, value.number);
}

static bool instruction_may_leak(const struct leak_finder *finder, uint32_t index)
{
	const struct program *program = finder->vtables->program;
	struct instruction word = program_word(program, finder->evaluator.function, index);
	enum memory_use use = memory_use_of(program->generation, word);
	struct operands operands;

	operands_decode_writes(program->generation, word, &operands);
	if (use == MEMORY_ANY ||
	    (operands.uniform_count && makes_method(finder->vtables, word, operands.uniform_first)))
		return true;
	unsigned first = registers_next(&operands.writes, 0);
	unsigned end = registers_extent(&operands.writes);
	if (use == MEMORY_LOADS ? loads_from_variable(finder, index, first)
	                        : !makes_method(finder->vtables, word, first))
		return false;
	for (unsigned reg = first; reg < end; reg += 2) {
		struct suspect suspect = {.entry = RZ};

		registers_add(&suspect.holders, reg, reg + 1 < end ? 2 : 1);
		if (!follow(finder, finder->evaluator.function, index + 1, suspect))
			return true;
	}
	return false;
}

bool methods_may_leak(struct dataflow *flow, const struct vtables *vtables, const bool *is_method)
{
	const struct program *program = vtables->program;
	struct leak_finder finder = {{.flow = flow}, vtables, is_method};

	for (uint32_t f = 0; f < program->own_function_count; f++) {
		const struct function *function = &program->functions.items[f];

		finder.evaluator.function = function;
		for (uint32_t i = function->begin; i < function->end; i++)
			if (function->irregular || instruction_may_leak(&finder, i))
				return true;
	}
	return false;
}

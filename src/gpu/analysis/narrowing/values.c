/* A register is evaluated by finding its one definition, and evaluating that instruction's operands in turn.
 * Whatever is not understood, such as a load or a meeting of several definitions, is an unknown.
 *
 * To tell whether two addresses are the same, each unknown is given an arbitrary number by what it is, and
 * the arithmetic is simply carried out on those. The result is the fingerprint. */
#include "gpu/analysis/narrowing/values.h"

/* How many registers one evaluation follows, and through how many loads it compares addresses. */
enum { FUEL = 48, LOAD_DEPTH = 2 };
enum { LONGEST_QUIET = 256 }; /* instructions between two loads that count as one */

enum unknown { UNKNOWN_PLACE = 1, UNKNOWN_DEFINITION, UNKNOWN_LOAD, UNKNOWN_CONSTANT, UNKNOWN_SYMBOL };

struct evaluation {
	const struct evaluator *evaluator;
	unsigned fuel;
	unsigned loads_left;
};

static struct value evaluate(struct evaluation *evaluation, uint32_t index, unsigned reg);

static uint32_t fingerprint_of(enum unknown unknown, uint32_t first, uint32_t second)
{
	const uint64_t odd = 0x9e3779b97f4a7c15;
	uint64_t mixed = (((uint64_t)first << 32 | second) + unknown * odd) * odd;

	return (uint32_t)((mixed ^ mixed >> 29) * odd >> 32);
}

static struct value number_value(uint32_t number)
{
	return (struct value){VALUE_NUMBER, .number = number, .fingerprint = number};
}

static struct value unknown_value(uint32_t fingerprint)
{
	return (struct value){VALUE_OTHER, .fingerprint = fingerprint};
}

static struct value add(struct value a, struct value b)
{
	struct value total = a.shape == VALUE_NUMBER ? b : a;

	if (a.shape != VALUE_NUMBER && b.shape != VALUE_NUMBER)
		total.shape = VALUE_OTHER;
	total.number = a.number + b.number;
	total.symbol = a.symbol && b.symbol ? 0 : a.symbol | b.symbol;
	total.fingerprint = a.fingerprint + b.fingerprint;
	return total;
}

static struct value multiply(struct value a, struct value b)
{
	if (a.shape == VALUE_NUMBER && a.number == 1)
		return b;
	if (b.shape == VALUE_NUMBER && b.number == 1)
		return a;
	return (struct value){a.shape == VALUE_NUMBER && b.shape == VALUE_NUMBER ? VALUE_NUMBER : VALUE_OTHER,
	                      .number = a.number * b.number, .fingerprint = a.fingerprint * b.fingerprint};
}

static struct value relocated_value(const struct cubin *cubin, const struct relocation *relocation)
{
	struct value address = unknown_value(fingerprint_of(UNKNOWN_SYMBOL, relocation->symbol, 0));

	address.symbol = cubin->symbols[relocation->symbol].is_function ? 0 : relocation->symbol;
	return add(address, number_value((uint32_t)relocation->addend));
}

/* The compiler keeps some numbers among its tables. */
static bool read_literal(const struct evaluator *evaluator, uint32_t offset, uint32_t *literal)
{
	const struct cubin *cubin = evaluator->flow->program->cubin;
	uint32_t tables = cubin->companions[evaluator->function->section].tables;
	size_t count;

	(void)cubin_relocations(cubin, tables, offset & ~(sizeof(uint64_t) - 1), sizeof(uint64_t), &count);
	return tables && !count &&
	       slice_read(cubin->elf.sections[tables].bytes, offset, literal, sizeof(*literal));
}

static struct value constant_value(const struct evaluator *evaluator, unsigned bank, struct value offset)
{
	const struct cubin *cubin = evaluator->flow->program->cubin;
	const uint16_t *windows = evaluator->flow->program->generation->windows;
	const struct relocation *slot = NULL;
	size_t count = 0;
	uint32_t literal;

	if (offset.shape == VALUE_NUMBER && bank == BANK_ADDRESSES && cubin->addresses)
		slot = cubin_relocations(cubin, cubin->addresses, offset.number, 1, &count);
	if (count == 1)
		return relocated_value(cubin, slot);
	if (offset.shape == VALUE_NUMBER && bank == BANK_TABLES &&
	    read_literal(evaluator, offset.number, &literal))
		return number_value(literal);
	if (offset.shape == VALUE_NUMBER && bank == BANK_LAUNCH &&
	    (offset.number == windows[0] || offset.number == windows[1]))
		return unknown_value(0);
	return unknown_value(fingerprint_of(UNKNOWN_CONSTANT, bank, offset.fingerprint));
}

/* Where the straight code starts that leads to an instruction and changes no memory. */
static uint32_t quiet_since(const struct evaluator *evaluator, uint32_t index)
{
	const struct program *program = evaluator->flow->program;
	const struct function *function = evaluator->function;
	uint32_t since = index;

	while (since > function->begin && index - since < LONGEST_QUIET && evaluator->flow->steps_left &&
	       !program_edges_to(program, function, since).count &&
	       memory_use_of(program->generation, program_word(program, function, since - 1)) <
	               MEMORY_CHANGES) {
		evaluator->flow->steps_left--;
		since--;
	}
	return since;
}

/* NOLINTBEGIN(misc-no-recursion): FUEL and LOAD_DEPTH bound the depth. */
static struct value evaluate_operand(struct evaluation *evaluation, uint32_t index,
                                     struct sum_operand operand)
{
	struct value value = add(evaluate(evaluation, index, operand.reg), number_value(operand.number));

	return operand.is_constant ? constant_value(evaluation->evaluator, operand.bank, value) : value;
}

static struct value evaluate_sum(struct evaluation *evaluation, uint32_t index, const struct sum *sum)
{
	struct value total = evaluate_operand(evaluation, index, sum->factors[0]);

	total = multiply(total, evaluate_operand(evaluation, index, sum->factors[1]));
	for (size_t i = 0; i < COUNT_OF(sum->terms); i++)
		total = add(total, evaluate_operand(evaluation, index, sum->terms[i]));
	return total;
}

/* Unoptimised code loads a variable anew for each use, so a load goes by its address and by the last change
 * to memory. */
static struct value evaluate_load(const struct evaluation *outer, uint32_t index, const struct sum *address,
                                  struct value unknown)
{
	if (outer->loads_left) {
		struct evaluation inner = {outer->evaluator, FUEL / 2, outer->loads_left - 1};

		unknown.fingerprint =
			fingerprint_of(UNKNOWN_LOAD, evaluate_sum(&inner, index, address).fingerprint,
		                       quiet_since(outer->evaluator, index));
	}
	return unknown;
}

/* `unknown` is the value if the definition is no sum. */
static struct value evaluate_definition(struct evaluation *evaluation, const struct origin *definition,
                                        struct value unknown)
{
	const struct program *program = evaluation->evaluator->flow->program;
	const struct function *function = evaluation->evaluator->function;
	struct sum sum;

	if (definition->kind == ORIGIN_NUMBER)
		return number_value(definition->number);
	if (definition->kind != ORIGIN_WRITTEN)
		return unknown;
	if (definition->number == STACK_POINTER)
		return evaluate(evaluation, definition->index, STACK_POINTER);
	struct instruction word = program_word(program, function, definition->index);
	const struct relocation *relocation = program_relocation(program, function, definition->index);
	if (relocation) {
		struct computation move = computation_decode(program->generation, word, definition->number);

		return move.kind == COMPUTES_NUMBER && relocation->type != RELOCATION_HIGH
		               ? relocated_value(program->cubin, relocation)
		               : unknown;
	}
	if (load_decode(program->generation, word, definition->number, &sum))
		return evaluate_load(evaluation, definition->index, &sum, unknown);
	if (!sum_decode(program->generation, word, definition->number, &sum))
		return unknown;
	struct value value = evaluate_sum(evaluation, definition->index, &sum);
	if (sum.factors[0].is_constant && !value.number && unknown.shape == VALUE_BASED) {
		unknown.symbol = value.symbol;
		unknown.fingerprint = value.fingerprint;
		return unknown;
	}
	return value;
}

static uint32_t definition_fingerprint(const struct origin *definition)
{
	return fingerprint_of(UNKNOWN_DEFINITION, definition->index << 3 | definition->kind,
	                      definition->kind == ORIGIN_ENTRY ? definition->computation.source
	                                                       : definition->number);
}

static struct value evaluate(struct evaluation *evaluation, uint32_t index, unsigned reg)
{
	const struct evaluator *evaluator = evaluation->evaluator;
	struct value unknown = {VALUE_BASED, .index = index, .reg = (uint16_t)reg};
	struct origins definitions;

	if (reg == RZ)
		return number_value(0);
	if (reg == STACK_POINTER)
		return unknown_value(fingerprint_of(UNKNOWN_PLACE, 0, reg));
	if (!evaluation->fuel ||
	    !dataflow_definitions(evaluator->flow, evaluator->function, index, reg, &definitions))
		return unknown_value(fingerprint_of(UNKNOWN_PLACE, index, reg));
	evaluation->fuel--;
	if (definitions.count != 1) {
		/* Two registers may have the same definitions, and get them on different paths. */
		unknown.fingerprint =
			fingerprint_of(UNKNOWN_PLACE, evaluator->flow->fork.index, evaluator->flow->fork.reg);
		return unknown;
	}
	unknown.fingerprint = definition_fingerprint(&definitions.items[0]);
	return evaluate_definition(evaluation, &definitions.items[0], unknown);
}
/* NOLINTEND(misc-no-recursion) */

struct value value_before(const struct evaluator *evaluator, uint32_t index, unsigned reg)
{
	return evaluate(&(struct evaluation){evaluator, FUEL, LOAD_DEPTH}, index, reg);
}

struct value value_defined(const struct evaluator *evaluator, const struct origin *definition)
{
	return evaluate_definition(&(struct evaluation){evaluator, FUEL, LOAD_DEPTH}, definition,
	                           unknown_value(definition_fingerprint(definition)));
}

bool value_is_loaded(const struct evaluator *evaluator, const struct origin *definition,
                     struct value *address)
{
	const struct program *program = evaluator->flow->program;
	struct sum sum;

	if (definition->kind != ORIGIN_WRITTEN ||
	    program_relocation(program, evaluator->function, definition->index) ||
	    !load_decode(program->generation, program_word(program, evaluator->function, definition->index),
	                 definition->number, &sum))
		return false;
	*address = evaluate_sum(&(struct evaluation){evaluator, FUEL, LOAD_DEPTH}, definition->index, &sum);
	return true;
}

#include "gpu/sass/addressing.h"

#include "base/array.h"
#include "gpu/sass/computation.h"
#include "gpu/sass/operands.h"

enum operation {
	OP_MOV = 0x002,
	OP_SEL = 0x007,
	OP_IADD3 = 0x010,
	OP_LEA = 0x011,
	OP_IMAD = 0x024,
	OP_IMAD_WIDE = 0x025,
	OP_IADD = 0x035,
	OP_VIADD = 0x036,
	OP_UMOV = 0x082,
	OP_USEL = 0x087,
	OP_UIADD3 = 0x090,
	OP_ULEA = 0x091,
	OP_UIADD3_64 = 0x097,
	OP_UIMAD = 0x0a4,
	OP_UIMAD_WIDE = 0x0a5,
	OP_R2UR_FIXED = 0x0ca,
	OP_LD = 0x180,
	OP_LDG = 0x181,
	OP_LDL = 0x183,
	OP_LDS = 0x184,
	OP_ST = 0x185,
	OP_STS = 0x188,
	OP_R2UR = 0x1c2,
};

enum shape { ADDS_TWO, ADDS_THREE, SHIFTS_AND_ADDS, MULTIPLIES_AND_ADDS };

/* Bits of an instruction's high half. */
enum { NEGATES_A = 1 << 8, CARRIES_IN = 1 << 10, NEGATES_C = 1 << 11, HIGH_PART = 1 << 16 };
enum { BIT_NEGATES_B = 63, BIT_DESCRIPTOR = 76, SIZE_32 = 4, SIZE_128 = 6, WORD = 4 };

#define FIELD_SIZE FIELD(73, 3)
#define FIELD_SHIFT FIELD(75, 5)
#define FIELD_SCALE FIELD(78, 2)

/* An instruction with any of the `excluded` bits computes something else. */
static const struct sum_pattern {
	enum operation operation;
	enum shape shape;
	bool is_uniform;
	uint32_t excluded;
} patterns[] = {
	{OP_IADD3, ADDS_THREE, false, NEGATES_A | CARRIES_IN | NEGATES_C},
	{OP_UIADD3, ADDS_THREE, true, NEGATES_A | CARRIES_IN | NEGATES_C},
	{OP_UIADD3_64, ADDS_THREE, true, NEGATES_A | CARRIES_IN | NEGATES_C},
	{OP_IADD, ADDS_TWO, false, NEGATES_A | CARRIES_IN},
	{OP_VIADD, ADDS_TWO, false, 0xffff00},
	{OP_LEA, SHIFTS_AND_ADDS, false, NEGATES_A | CARRIES_IN | HIGH_PART},
	{OP_ULEA, SHIFTS_AND_ADDS, true, NEGATES_A | CARRIES_IN | HIGH_PART},
	{OP_IMAD, MULTIPLIES_AND_ADDS, false, CARRIES_IN | NEGATES_C},
	{OP_IMAD_WIDE, MULTIPLIES_AND_ADDS, false, CARRIES_IN | NEGATES_C},
	{OP_UIMAD, MULTIPLIES_AND_ADDS, true, CARRIES_IN | NEGATES_C},
	{OP_UIMAD_WIDE, MULTIPLIES_AND_ADDS, true, CARRIES_IN | NEGATES_C},
};

static struct sum_operand number_operand(uint32_t number)
{
	return (struct sum_operand){.reg = RZ, .number = number};
}

static struct sum_operand register_operand(const struct generation *generation, uint32_t reg, bool is_uniform)
{
	if (is_uniform) {
		reg &= generation->uniform_zero;
		reg = reg == generation->uniform_zero ? RZ : UR0 + reg;
	}
	return (struct sum_operand){.reg = (uint16_t)reg};
}

static struct sum sum_of(struct sum_operand a, uint32_t factor, struct sum_operand b, uint32_t number)
{
	return (struct sum){{a, number_operand(factor)}, {b, number_operand(number)}};
}

/* The operand in bits 32 to 63. */
static struct sum_operand formed_operand(const struct generation *generation, struct instruction word,
                                         bool is_uniform)
{
	switch (get_field(word, FIELD_FORM)) {
	case FORM_IMMEDIATE:
	case FORM_IMMEDIATE_LAST:
		return number_operand(get_field(word, FIELD_IMMEDIATE));
	case FORM_CONSTANT:
	case FORM_CONSTANT_LAST:
		return (struct sum_operand){RZ, true, (uint8_t)get_field(word, FIELD_BANK),
		                            get_field(word, FIELD_BANK_OFFSET)};
	case FORM_REGISTERS:
		return register_operand(generation, get_field(word, FIELD_B), is_uniform);
	default:
		return register_operand(generation, get_field(word, FIELD_B), true);
	}
}

static bool decode_pattern(const struct generation *generation, struct instruction word,
                           const struct sum_pattern *pattern, struct sum *sum)
{
	uint32_t form = get_field(word, FIELD_FORM);
	bool is_last = form == FORM_IMMEDIATE_LAST || form == FORM_CONSTANT_LAST || form == FORM_UNIFORM_LAST;
	bool is_immediate = form == FORM_IMMEDIATE || form == FORM_IMMEDIATE_LAST;
	struct sum_operand a = register_operand(generation, get_field(word, FIELD_A), pattern->is_uniform);
	struct sum_operand b = formed_operand(generation, word, pattern->is_uniform);
	struct sum_operand c = register_operand(generation, get_field(word, FIELD_C), pattern->is_uniform);

	if ((word.high & pattern->excluded) || (!is_immediate && get_bit(word, BIT_NEGATES_B)) ||
	    (pattern->operation == OP_IADD && !generation->wide_integers))
		return false;
	if (pattern->shape == MULTIPLIES_AND_ADDS) {
		*sum = (struct sum){{a, is_last ? c : b}, {is_last ? b : c, number_operand(0)}};
		return true;
	}
	*sum = sum_of(a, pattern->shape == SHIFTS_AND_ADDS ? 1U << get_field(word, FIELD_SHIFT) : 1, b, 0);
	if (pattern->shape == ADDS_THREE)
		sum->terms[1] = c;
	return !is_last;
}

bool sum_decode(const struct generation *generation, struct instruction word, unsigned reg, struct sum *sum)
{
	struct computation known = computation_decode(generation, word, reg);
	struct sum_operand source = {known.source, known.kind == COMPUTES_CONSTANT, known.bank, known.number};
	uint32_t operation = get_field(word, FIELD_OPERATION);
	uint32_t destination = get_field(word, FIELD_DESTINATION);

	if (known.kind == COMPUTES_CONSTANT) {
		*sum = sum_of(source, 1, number_operand(0), 0);
		return true;
	}
	if (known.kind == COMPUTES_PRODUCT) {
		*sum = sum_of((struct sum_operand){.reg = known.source}, known.number, number_operand(0), 0);
		return true;
	}
	if (operation == OP_R2UR || operation == OP_R2UR_FIXED) {
		*sum = sum_of(register_operand(generation, get_field(word, FIELD_A), false), 1,
		              number_operand(0), 0);
		return reg == UR0 + destination;
	}
	for (size_t i = 0; i < COUNT_OF(patterns); i++)
		if (patterns[i].operation == operation)
			return reg == destination + (patterns[i].is_uniform ? UR0 : 0) &&
			       decode_pattern(generation, word, &patterns[i], sum);
	return false;
}

/* How many whole registers an access moves. */
static unsigned words_of(struct instruction word)
{
	uint32_t size = get_field(word, FIELD_SIZE);

	return size >= SIZE_32 && size <= SIZE_128 ? 1U << (size - SIZE_32) : 0;
}

bool load_decode(const struct generation *generation, struct instruction word, unsigned reg,
                 struct sum *address)
{
	static const uint8_t scales[] = {1, 4, 8, 16};
	uint32_t operation = get_field(word, FIELD_OPERATION);
	uint32_t first = get_field(word, FIELD_DESTINATION);
	bool is_wide = operation == OP_LD || operation == OP_LDG;
	bool has_uniform = get_field(word, FIELD_UNIFORM);
	uint32_t offset = operation == OP_LD && !has_uniform
	                          ? get_field(word, FIELD_IMMEDIATE)
	                          : (uint32_t)get_signed(word, FIELD_MEMORY_OFFSET);

	if ((!is_wide && operation != OP_LDL && operation != OP_LDS) || reg < first ||
	    reg >= first + words_of(word))
		return false;
	/* The uniform register is part of the address, unless it holds a descriptor. */
	*address = sum_of(register_operand(generation, get_field(word, FIELD_A), false),
	                  operation == OP_LDS ? scales[get_field(word, FIELD_SCALE)] : 1,
	                  has_uniform && !(is_wide && get_bit(word, BIT_DESCRIPTOR))
	                          ? register_operand(generation, get_field(word, FIELD_B), true)
	                          : number_operand(0),
	                  offset + WORD * (reg - first));
	return true;
}

/* The first match holds. */
static const struct memory_span {
	uint16_t first, last;
	enum memory_use use;
} memory_spans[] = {
	{0x044, 0x044, MEMORY_CHANGES},                                       /* STSM */
	{0x000, 0x119, MEMORY_UNTOUCHED},                                     /* arithmetic */
	{0x11a, 0x15f, MEMORY_CHANGES},                                       /* barriers and control */
	{OP_LD, OP_LDG, MEMORY_LOADS},      {0x182, 0x182, MEMORY_UNTOUCHED}, /* LDC */
	{OP_LDL, OP_LDS, MEMORY_LOADS_OWN}, {OP_ST, OP_STS, MEMORY_CHANGES},
	{0x1ac, 0x1ac, MEMORY_UNTOUCHED}, /* LDCU */
	{0x1c2, 0x1c4, MEMORY_UNTOUCHED}, /* R2UR, S2UR and REDUX */
};

enum memory_use memory_use_of(const struct generation *generation, struct instruction word)
{
	uint32_t operation = get_field(word, FIELD_OPERATION);
	struct operands operands;

	operands_decode_writes(generation, word, &operands);
	for (size_t i = 0; operands.known && i < COUNT_OF(memory_spans); i++)
		if (operation >= memory_spans[i].first && operation <= memory_spans[i].last)
			return memory_spans[i].use;
	return MEMORY_ANY;
}

bool may_move_number(struct instruction word, uint32_t *number)
{
	uint32_t operation = get_field(word, FIELD_OPERATION);
	uint32_t form = get_field(word, FIELD_FORM);
	bool is_move = operation == OP_MOV || operation == OP_UMOV;

	*number = get_field(word,
	                    is_move && form == FORM_IMMEDIATE_LAST ? FIELD_WIDE_IMMEDIATE : FIELD_IMMEDIATE);
	return (is_move || operation == OP_SEL || operation == OP_USEL) &&
	       (form == FORM_IMMEDIATE || form == FORM_IMMEDIATE_LAST);
}

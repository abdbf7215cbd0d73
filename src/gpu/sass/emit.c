#include "gpu/sass/emit.h"

#define FIELD_TABLE FIELD(72, 8)
#define FIELD_SPECIAL FIELD(72, 8)
#define FIELD_COMBINATION FIELD(74, 2)
#define FIELD_COMPARISON FIELD(76, 3)
#define FIELD_LOW_PREDICATE FIELD(68, 4)
#define FIELD_SCOPE FIELD(77, 4)
#define FIELD_ATOMIC FIELD(87, 4)

enum { BIT_EXTENDED = 72, MEMORY_OFFSET_LIMIT = 1 << 23, TIMER_DELAY = 30 };

/* `modifiers` is bits 64-95. */
static struct instruction encode(uint32_t opcode, uint32_t modifiers, unsigned to, unsigned a)
{
	struct instruction word = {opcode, modifiers};

	set_field(&word, FIELD_GUARD, PT);
	set_field(&word, FIELD_DESTINATION, to);
	set_field(&word, FIELD_A, a);
	return word;
}

/* Sets an instruction's second operand, and the form that goes with it. */
static void set_source(struct assembler *as, struct instruction *word, struct sass_source b)
{
	if (b.kind == SOURCE_REGISTER) {
		set_field(word, FIELD_FORM, b.value >= UR0 ? FORM_UNIFORM : FORM_REGISTERS);
		set_field(word, FIELD_UNIFORM, b.value >= UR0);
		set_field(word, FIELD_B, b.value);
		return;
	}
	set_field(word, FIELD_FORM, FORM_IMMEDIATE);
	if (b.kind == SOURCE_NUMBER)
		set_field(word, FIELD_IMMEDIATE, b.value);
	else
		as->failed |= !ARRAY_PUSH(&as->holes, (struct hole){assembler_here(as), b.value, b.argument});
}

static void add_arithmetic(struct assembler *as, struct instruction word, struct sass_source b, unsigned c)
{
	set_source(as, &word, b);
	set_field(&word, FIELD_C, c);
	assembler_add(as, word, 0);
}

static void add_test(struct assembler *as, struct instruction word, unsigned to, struct sass_source b)
{
	set_source(as, &word, b);
	set_field(&word, FIELD_PREDICATE_OUT, to);
	assembler_add(as, word, 1U << to);
}

static void add_memory(struct assembler *as, struct instruction word, int64_t offset, unsigned data)
{
	as->failed |= offset < -MEMORY_OFFSET_LIMIT || offset >= MEMORY_OFFSET_LIMIT;
	set_field(&word, FIELD_MEMORY_OFFSET, (uint64_t)offset);
	set_field(&word, FIELD_B, data);
	assembler_add(as, word, 0);
}

static void add_system(struct assembler *as, struct instruction word, unsigned guard, uint32_t offset,
                       unsigned data)
{
	as->failed |= get_field(word, FIELD_A) % 2 != 0;
	set_field(&word, FIELD_GUARD, guard);
	set_field(&word, FIELD_SCOPE, as->generation->system_scope);
	add_memory(as, word, offset, data);
}

void emit_move_if(struct assembler *as, unsigned guard, unsigned to, struct sass_source from)
{
	struct instruction word = encode(0x002, 0x00000f00, to, 0); /* MOV */

	set_field(&word, FIELD_GUARD, guard);
	add_arithmetic(as, word, from, 0);
}

void emit_move(struct assembler *as, unsigned to, struct sass_source from)
{
	emit_move_if(as, PT, to, from);
}

void emit_select(struct assembler *as, unsigned to, unsigned predicate, unsigned a, struct sass_source b)
{
	struct instruction word = encode(0x007, 0, to, a); /* SEL */

	set_field(&word, FIELD_PREDICATE_IN, predicate);
	add_arithmetic(as, word, b, 0);
}

void emit_count_ones(struct assembler *as, unsigned to, unsigned from)
{
	add_arithmetic(as, encode(0x109, 0, to, 0), REGISTER(from), 0); /* POPC */
}

void emit_add(struct assembler *as, unsigned to, unsigned a, int32_t amount)
{
	add_arithmetic(as, encode(0x010, 0x07ffe000, to, a), NUMBER(amount), RZ); /* IADD3 */
}

void emit_double_add(struct assembler *as, unsigned to, unsigned a, int32_t amount)
{
	add_arithmetic(as, encode(0x010, 0x07ffe000, to, a), NUMBER(amount), a); /* IADD3 */
}

void emit_subtract(struct assembler *as, unsigned to, unsigned from, unsigned amount)
{
	add_arithmetic(as, encode(0x010, 0x07ffe100, to, amount), REGISTER(from), RZ); /* IADD3 -a */
}

void emit_shift_right(struct assembler *as, unsigned to, unsigned a, unsigned bits)
{
	add_arithmetic(as, encode(0x019, 0x00011600, to, RZ), NUMBER(bits), a); /* SHF.R.U32.HI */
}

void emit_rotate_right(struct assembler *as, unsigned to, unsigned a, unsigned bits)
{
	add_arithmetic(as, encode(0x019, 0x00001e00, to, a), NUMBER(bits), a); /* SHF.R.W.U32 */
}

void emit_shift_pair_left(struct assembler *as, unsigned to, unsigned high, unsigned low, unsigned bits)
{
	add_arithmetic(as, encode(0x019, 0x00010e00, to, low), REGISTER(bits), high); /* SHF.L.W.U32.HI */
}

void emit_shift_number_right(struct assembler *as, unsigned to, uint32_t number, unsigned bits)
{
	struct instruction word = encode(0x419, 0x00011600, to, RZ); /* SHF.R.U32.HI */

	set_field(&word, FIELD_IMMEDIATE, number);
	set_field(&word, FIELD_C, bits);
	assembler_add(as, word, 0);
}

void emit_multiply_add(struct assembler *as, unsigned to, unsigned a, struct sass_source b, unsigned c)
{
	add_arithmetic(as, encode(0x024, 0x078e0200, to, a), b, c); /* IMAD */
}

void emit_multiply_add_wide(struct assembler *as, unsigned to, unsigned a, struct sass_source b, unsigned c)
{
	as->failed |= to % 2 || (c != RZ && c % 2);
	add_arithmetic(as, encode(0x025, 0x078e0000, to, a), b, c); /* IMAD.WIDE.U32 */
}

void emit_multiply_add_signed(struct assembler *as, unsigned to, unsigned a, struct sass_source b, unsigned c)
{
	as->failed |= to % 2 || (c != RZ && c % 2);
	add_arithmetic(as, encode(0x025, 0x078e0200, to, a), b, c); /* IMAD.WIDE */
}

static struct instruction encode_logic(unsigned to, enum logic logic, unsigned a, unsigned c)
{
	struct instruction word = encode(0x012, 0x078e0000, to, a); /* LOP3.LUT */

	set_field(&word, FIELD_TABLE, logic);
	set_field(&word, FIELD_C, c);
	return word;
}

void emit_logic(struct assembler *as, unsigned to, enum logic logic, unsigned a, struct sass_source b,
                unsigned c)
{
	add_arithmetic(as, encode_logic(to, logic, a, c), b, c);
}

void emit_test_logic(struct assembler *as, unsigned to, enum logic logic, unsigned a, struct sass_source b,
                     unsigned c)
{
	add_test(as, encode_logic(RZ, logic, a, c), to, b);
}

static struct instruction encode_compare(unsigned a, enum comparison comparison, enum combination combination,
                                         unsigned with)
{
	struct instruction word = encode(0x00c, 0x00700070, 0, a); /* ISETP.U32 */

	set_field(&word, FIELD_COMPARISON, comparison);
	set_field(&word, FIELD_COMBINATION, combination);
	set_field(&word, FIELD_PREDICATE_IN, with);
	return word;
}

void emit_compare(struct assembler *as, unsigned to, unsigned a, enum comparison comparison,
                  struct sass_source b, enum combination combination, unsigned with)
{
	add_test(as, encode_compare(a, comparison, combination, with), to, b);
}

void emit_compare_high(struct assembler *as, unsigned to, unsigned high, struct sass_source b,
                       unsigned low_differs, unsigned with)
{
	struct instruction word = encode_compare(high, COMPARE_DIFFERS, COMBINE_AND, with);

	set_field(&word, FIELD(BIT_EXTENDED, 1), 1);
	set_field(&word, FIELD_LOW_PREDICATE, low_differs);
	add_test(as, word, to, b);
}

void emit_both(struct assembler *as, unsigned to, unsigned a, unsigned b)
{
	emit_compare_high(as, to, RZ, REGISTER(RZ), a, b);
}

void emit_save_predicates(struct assembler *as, unsigned to)
{
	add_arithmetic(as, encode(0x003, 0, to, RZ), NUMBER(ALL_PREDICATES), 0); /* P2R */
}

void emit_restore_predicates(struct assembler *as, unsigned from, unsigned mask)
{
	struct instruction word = encode(0x004, 0, 0, from); /* R2P */

	set_source(as, &word, NUMBER(mask));
	assembler_add(as, word, mask);
}

void emit_lanes_with(struct assembler *as, unsigned to, unsigned predicate)
{
	struct instruction word = encode(0x806, 0x000e0100, to, 0); /* VOTE.ANY */

	set_field(&word, FIELD_PREDICATE_IN, predicate);
	assembler_add(as, word, 0);
}

void emit_match_pair(struct assembler *as, unsigned to, unsigned pair)
{
	as->failed |= pair % 2;
	assembler_add(as, encode(0x3a1, 0x000e8200, to, pair), 0); /* MATCH.ANY.U64 */
}

void emit_copy_from_lane(struct assembler *as, unsigned to, unsigned from, unsigned lane)
{
	struct instruction word = encode(0x589, 0x000e0000, to, from); /* SHFL.IDX */

	set_field(&word, FIELD_B, lane);
	set_field(&word, FIELD(40, 13), 31);
	assembler_add(as, word, 0);
}

void emit_any_lane(struct assembler *as, unsigned to, unsigned predicate)
{
	struct instruction word = encode(0x806, 0x00000100, RZ, 0); /* VOTE.ANY */

	set_field(&word, FIELD_PREDICATE_OUT, to);
	set_field(&word, FIELD_PREDICATE_IN, predicate);
	assembler_add(as, word, 1U << to);
}

void emit_read_special(struct assembler *as, unsigned to, enum special_register special)
{
	struct instruction word = encode(0x919, 0, to, 0); /* S2R */

	set_field(&word, FIELD_SPECIAL, special);
	assembler_add(as, word, 0);
}

void emit_read_timer_high(struct assembler *as, unsigned to)
{
	assembler_add(as, encode(0x805, 0x00005300, to, 0), 0); /* CS2R.32 */
	assembler_pause(as, TIMER_DELAY);
}

void emit_read_constant(struct assembler *as, unsigned to, unsigned bank, unsigned offset)
{
	struct instruction word = encode(0xb82, 0x00000800, to, RZ); /* LDC */

	set_field(&word, FIELD_BANK, bank);
	set_field(&word, FIELD_BANK_OFFSET, offset);
	assembler_add(as, word, 0);
}

void emit_own_address(struct assembler *as, unsigned to)
{
	as->failed |= to % 2;
	assembler_add(as, encode(0x34e, 0, to, 0), 0); /* LEPC */
}

void emit_load_local(struct assembler *as, unsigned to, unsigned address, int32_t offset)
{
	add_memory(as, encode(0x983, 0x00100800, to, address), offset, 0); /* LDL */
}

void emit_store_local(struct assembler *as, unsigned address, int32_t offset, unsigned from)
{
	add_memory(as, encode(0x387, 0x00100800, 0, address), offset, from); /* STL */
}

void emit_store_system_quad(struct assembler *as, unsigned guard, unsigned address, uint32_t offset,
                            unsigned from)
{
	as->failed |= from % 4;
	add_system(as, encode(0x386, 0x00100d00, 0, address), guard, offset, from); /* STG.E.128 */
}

void emit_load_system_pair(struct assembler *as, unsigned to, unsigned address, uint32_t offset)
{
	add_system(as, encode(0x381, 0x001e0b00, to, address), PT, offset, 0); /* LDG.E.64 */
}

void emit_load_system_quad(struct assembler *as, unsigned to, unsigned address, uint32_t offset)
{
	as->failed |= to % 4;
	add_system(as, encode(0x381, 0x001e0d00, to, address), PT, offset, 0); /* LDG.E.128 */
}

void emit_store_system(struct assembler *as, unsigned guard, unsigned address, uint32_t offset, unsigned from)
{
	add_system(as, encode(0x386, 0x00100900, 0, address), guard, offset, from); /* STG.E */
}

void emit_atomic_system(struct assembler *as, unsigned guard, enum atomic_operation operation, unsigned old,
                        unsigned address, uint32_t offset, unsigned operand)
{
	bool compares = operation == ATOMIC_SWAP_IF;
	struct instruction word = encode(compares ? 0x3a9 : 0x3a8, 0x001e0500, old, address); /* ATOMG.E.64 */

	as->failed |= old % 2 || operand % (compares ? 4 : 2);
	set_field(&word, FIELD_ATOMIC, compares ? 0 : operation);
	set_field(&word, FIELD_C, compares ? operand + 2 : RZ);
	add_system(as, word, guard, offset, operand);
}

void emit_fetch_add_system(struct assembler *as, unsigned guard, unsigned address, unsigned amount_then_old)
{
	emit_atomic_system(as, guard, ATOMIC_ADD, amount_then_old, address, 0, amount_then_old);
}

void emit_add_system(struct assembler *as, unsigned guard, unsigned address, uint32_t offset, unsigned amount)
{
	add_system(as, encode(0x98e, 0x00100500, 0, address), guard, offset, amount); /* RED.E.ADD.64 */
}

void emit_fence_system(struct assembler *as)
{
	(void)assembler_entry(as);                             /* earlier stores must have left the queue */
	assembler_add(as, encode(0x992, 0x00003000, 0, 0), 0); /* MEMBAR.SC.SYS */
	assembler_add(as, encode(0x9ab, 0, 0, 0), 0);          /* ERRBAR */
}

void emit_trap(struct assembler *as)
{
	struct instruction word = encode(0x95c, 0x00300000, 0, 0); /* BPT.TRAP 1 */
	struct label forever = assembler_label(as);

	set_field(&word, FIELD(34, 20), 1);
	assembler_bind(as, forever);
	assembler_add(as, word, 0);
	assembler_add_branch(as, PT, forever);
}

/* The instructions that stubs are made of, one function each. All run on sm_75 to sm_121. */
#ifndef WARPGUARD_GPU_SASS_EMIT_H
#define WARPGUARD_GPU_SASS_EMIT_H

#include "gpu/sass/assembler.h"

/* An instruction's second operand. A hole is an immediate too. */
struct sass_source {
	enum { SOURCE_REGISTER, SOURCE_NUMBER, SOURCE_HOLE } kind;
	uint32_t value; /* the register, the number, or the hole's kind */
	uint32_t argument;
};

#define REGISTER(reg) ((struct sass_source){SOURCE_REGISTER, (uint32_t)(reg), 0})
#define NUMBER(value) ((struct sass_source){SOURCE_NUMBER, (uint32_t)(value), 0})
#define HOLE(kind, argument) ((struct sass_source){SOURCE_HOLE, kind, argument})

enum logic {
	LOGIC_AND = 0xc0,        /* a & b */
	LOGIC_AND_ALL = 0x80,    /* a & b & c */
	LOGIC_OR = 0xfe,         /* a | b | c */
	LOGIC_XOR = 0x96,        /* a ^ b ^ c */
	LOGIC_DIFFERS_OR = 0xbe, /* (a ^ b) | c */
	LOGIC_LACKS_OR = 0xae,   /* (~a & b) | c */
	LOGIC_SELECT = 0xe2,     /* (a & b) | (c & ~b) */
};

enum atomic_operation { ATOMIC_ADD = 0, ATOMIC_OR = 6, ATOMIC_SWAP = 8, ATOMIC_SWAP_IF };

enum comparison { COMPARE_AT_MOST = 3, COMPARE_GREATER = 4, COMPARE_DIFFERS = 5, COMPARE_AT_LEAST = 6 };
enum combination { COMBINE_AND = 0, COMBINE_OR = 1 };

enum special_register {
	SPECIAL_PLACE = 0x03, /* the lane, warp slot and SM */
	SPECIAL_THREAD = 0x20,
	SPECIAL_THREAD_X = 0x21,
	SPECIAL_BLOCK_X = 0x25,
	SPECIAL_STACK_BOTTOM = 0x37,
	SPECIAL_OWN_LANE = 0x38,
	SPECIAL_LOWER_LANES = 0x39,
	SPECIAL_SM = 0x43,
};

/* `from` may be a uniform register. */
void emit_move(struct assembler *as, unsigned to, struct sass_source from);
void emit_move_if(struct assembler *as, unsigned guard, unsigned to, struct sass_source from);
/* to = predicate ? a : b */
void emit_select(struct assembler *as, unsigned to, unsigned predicate, unsigned a, struct sass_source b);
void emit_count_ones(struct assembler *as, unsigned to, unsigned from);
void emit_add(struct assembler *as, unsigned to, unsigned a, int32_t amount);
/* to = 2 * a + amount */
void emit_double_add(struct assembler *as, unsigned to, unsigned a, int32_t amount);
void emit_subtract(struct assembler *as, unsigned to, unsigned from, unsigned amount);
void emit_shift_right(struct assembler *as, unsigned to, unsigned a, unsigned bits);
void emit_rotate_right(struct assembler *as, unsigned to, unsigned a, unsigned bits);
/* to = the high half of the two, shifted left by the five lowest bits of the register `bits` */
void emit_shift_pair_left(struct assembler *as, unsigned to, unsigned high, unsigned low, unsigned bits);
/* to = number >> bits, which is 0 from 32 bits on */
void emit_shift_number_right(struct assembler *as, unsigned to, uint32_t number, unsigned bits);
void emit_multiply_add(struct assembler *as, unsigned to, unsigned a, struct sass_source b, unsigned c);
/* `to` and `c` are pairs. */
void emit_multiply_add_wide(struct assembler *as, unsigned to, unsigned a, struct sass_source b, unsigned c);
void emit_multiply_add_signed(struct assembler *as, unsigned to, unsigned a, struct sass_source b,
                              unsigned c);
void emit_logic(struct assembler *as, unsigned to, enum logic logic, unsigned a, struct sass_source b,
                unsigned c);

/* to = logic(a, b, c) != 0 */
void emit_test_logic(struct assembler *as, unsigned to, enum logic logic, unsigned a, struct sass_source b,
                     unsigned c);
/* to = (a compared with b, unsigned) combined with `with` */
void emit_compare(struct assembler *as, unsigned to, unsigned a, enum comparison comparison,
                  struct sass_source b, enum combination combination, unsigned with);
/* to = (high != b || low_differs) && with */
void emit_compare_high(struct assembler *as, unsigned to, unsigned high, struct sass_source b,
                       unsigned low_differs, unsigned with);
/* to = a && b, of predicates */
void emit_both(struct assembler *as, unsigned to, unsigned a, unsigned b);
void emit_save_predicates(struct assembler *as, unsigned to);
void emit_restore_predicates(struct assembler *as, unsigned from, unsigned mask);
/* The active lanes in which the predicate holds. */
void emit_lanes_with(struct assembler *as, unsigned to, unsigned predicate);
/* The active lanes whose pair holds the same as this lane's. */
void emit_match_pair(struct assembler *as, unsigned to, unsigned pair);
/* Copies the register of the lane whose number is in `lane`. That lane must be active. */
void emit_copy_from_lane(struct assembler *as, unsigned to, unsigned from, unsigned lane);
void emit_any_lane(struct assembler *as, unsigned to, unsigned predicate);

void emit_read_special(struct assembler *as, unsigned to, enum special_register special);
/* The high half of the GPU's count of nanoseconds. */
void emit_read_timer_high(struct assembler *as, unsigned to);
void emit_read_constant(struct assembler *as, unsigned to, unsigned bank, unsigned offset);
/* The pair `to` gets the address of this instruction. */
void emit_own_address(struct assembler *as, unsigned to);
void emit_load_local(struct assembler *as, unsigned to, unsigned address, int32_t offset);
void emit_store_local(struct assembler *as, unsigned address, int32_t offset, unsigned from);

/* These reach host memory. `address` is a pair, and so are the operands of the two additions. */
void emit_store_system(struct assembler *as, unsigned guard, unsigned address, uint32_t offset,
                       unsigned from);
void emit_store_system_quad(struct assembler *as, unsigned guard, unsigned address, uint32_t offset,
                            unsigned from);
void emit_load_system_pair(struct assembler *as, unsigned to, unsigned address, uint32_t offset);
void emit_load_system_quad(struct assembler *as, unsigned to, unsigned address, uint32_t offset);
void emit_fetch_add_system(struct assembler *as, unsigned guard, unsigned address, unsigned amount_then_old);
/* The pair `old` gets what was there. ATOMIC_SWAP_IF takes a quad: the value expected, then the new one. */
void emit_atomic_system(struct assembler *as, unsigned guard, enum atomic_operation operation, unsigned old,
                        unsigned address, uint32_t offset, unsigned operand);
void emit_add_system(struct assembler *as, unsigned guard, unsigned address, uint32_t offset,
                     unsigned amount);
void emit_fence_system(struct assembler *as);

void emit_trap(struct assembler *as);

#endif

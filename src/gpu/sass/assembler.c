#include "gpu/sass/assembler.h"

#include <stdlib.h>

#include "gpu/sass/operands.h"
#include "gpu/sass/transfer.h"

enum {
	RESULT_DELAY = 6,
	GUARD_DELAY = 13,  /* from a predicate's write to its use as a guard, or by VOTE or P2R */
	BARRIER_DELAY = 2, /* a barrier shows as busy only after this */
	MATRIX_DELAY = 60,
	BRANCH_STALL = 5,
	FENCE_STALL = 6,
	LONG_STALL = 12, /* from here the warp must yield */
	MAX_STALL = 15,
	FIRST_BARRIER = 2, /* the program counts its asynchronous copies on the lowest */
	PREDICATE_SLOT = RZ + 1,
	LINE = 8, /* instructions; the GPU fetches ahead by one line */
	OP_P2R = 0x003,
	OP_VOTE = 0x006,
	OP_ERRBAR = 0x1ab,
};

#define UNBOUND UINT32_MAX

static const struct instruction nop = {0x7918, 0};
static const struct instruction bra = {0x7947, 0x03800000};
static const struct instruction call = {0x7944, 0x03c00000}; /* CALL.REL.NOINC */
static const struct instruction ret = {0x7950, 0x03c00000};  /* RET.REL.NODEC */

void assembler_init(struct assembler *as, const struct generation *generation, uint32_t origin)
{
	*as = (struct assembler){
		.generation = generation, .origin = origin, .now = GUARD_DELAY, .after_label = true};
}

void assembler_free(struct assembler *as)
{
	free(as->words.items);
	free(as->labels.items);
	free(as->branches.items);
	free(as->holes.items);
	*as = (struct assembler){0};
}

static void set_stall(struct instruction *word, uint64_t cycles)
{
	set_field(word, FIELD_STALL, cycles);
	set_field(word, FIELD_NO_YIELD, cycles < LONG_STALL);
}

static struct instruction unscheduled(struct instruction word, unsigned stall)
{
	set_stall(&word, stall);
	set_field(&word, FIELD_WRITE_BARRIER, NO_BARRIER);
	set_field(&word, FIELD_READ_BARRIER, NO_BARRIER);
	set_field(&word, FIELD_WAIT, 0);
	set_field(&word, FIELD_REUSE, 0);
	return word;
}

static void push(struct assembler *as, struct instruction word)
{
	as->failed |= !ARRAY_PUSH(&as->words, word);
	as->now += get_field(word, FIELD_STALL);
}

/* No delay is longer than one stall count, and the last instruction is the only one that can be stretched. */
static void stall_until(struct assembler *as, uint64_t cycle)
{
	if (cycle <= as->now || !as->words.count)
		return;
	struct instruction *last = &as->words.items[as->words.count - 1];
	uint64_t stall = get_field(*last, FIELD_STALL) + cycle - as->now;
	as->failed |= stall > MAX_STALL;
	set_stall(last, stall);
	as->now = cycle;
}

static bool overlap(const struct registers *a, const struct registers *b)
{
	struct registers rest = *a;

	registers_remove(&rest, b);
	return memcmp(&rest, a, sizeof(rest)) != 0;
}

static unsigned release_barriers(struct assembler *as, unsigned wait)
{
	if (as->after_label)
		wait = ALL_BARRIERS;
	as->after_label = false;
	as->busy_barriers &= ~wait;
	for (unsigned b = 0; b < BARRIER_COUNT; b++)
		if (wait >> b & 1)
			as->being_read[b] = as->being_written[b] = (struct registers){0};
	return wait;
}

static unsigned barriers_needed(const struct assembler *as, const struct operands *operands)
{
	unsigned wait = 0;

	for (unsigned b = 0; b < BARRIER_COUNT; b++)
		if ((as->busy_barriers >> b & 1) && (overlap(&as->being_written[b], &operands->reads) ||
		                                     overlap(&as->being_written[b], &operands->writes) ||
		                                     overlap(&as->being_read[b], &operands->writes)))
			wait |= 1U << b;
	return wait;
}

static void await_results(struct assembler *as, struct instruction word, const struct operands *operands,
                          unsigned predicates_written)
{
	uint32_t operation = get_field(word, FIELD_OPERATION);
	unsigned delay = operands->timing == TIMING_QUEUED ? as->generation->address_delay : RESULT_DELAY;
	bool early = may_transfer(word) || operation == OP_VOTE || operation == OP_P2R;

	FOR_REGISTERS (reg, &operands->reads)
		stall_until(as, as->written_at[reg] + delay);
	FOR_REGISTERS (reg, &operands->writes)
		stall_until(as, as->written_at[reg] + delay);
	for (unsigned p = 0; p < PREDICATE_COUNT; p++) {
		bool read = registers_has_predicate(&operands->reads, p);
		bool as_guard = read && (early || p == (get_field(word, FIELD_GUARD) & PT));

		if (read || predicates_written >> p & 1)
			stall_until(as, as->written_at[PREDICATE_SLOT + p] +
			                        (as_guard ? GUARD_DELAY : RESULT_DELAY));
	}
}

static void claim_barrier(struct assembler *as, struct instruction *word, const struct operands *operands)
{
	unsigned b = FIRST_BARRIER + as->next_barrier++ % (BARRIER_COUNT - FIRST_BARRIER);

	set_field(word, registers_extent(&operands->writes) ? FIELD_WRITE_BARRIER : FIELD_READ_BARRIER, b);
	set_stall(word, BARRIER_DELAY);
	registers_merge(&as->being_read[b], &operands->reads);
	registers_merge(&as->being_written[b], &operands->writes);
	as->being_read[b].words[PREDICATE_WORD] = 0;
	as->busy_barriers |= 1U << b;
}

static void note_results(struct assembler *as, const struct operands *operands, unsigned predicates_written)
{
	FOR_REGISTERS (reg, &operands->writes)
		as->written_at[reg] = as->last_register_write = as->now;
	for (unsigned p = 0; p < PREDICATE_COUNT; p++)
		if (predicates_written >> p & 1)
			as->written_at[PREDICATE_SLOT + p] = as->last_predicate_write = as->now;
}

void assembler_add(struct assembler *as, struct instruction word, unsigned predicates_written)
{
	uint32_t operation = get_field(word, FIELD_OPERATION);
	struct operands operands;

	word = unscheduled(word, may_transfer(word) || is_memory_barrier(word) || operation == OP_ERRBAR
	                                 ? FENCE_STALL
	                                 : 1);
	operands_decode(as->generation, word, &operands);
	await_results(as, word, &operands, predicates_written);
	set_field(&word, FIELD_WAIT, release_barriers(as, barriers_needed(as, &operands)));
	if (operands.timing == TIMING_QUEUED)
		claim_barrier(as, &word, &operands);
	else
		note_results(as, &operands, predicates_written);
	push(as, word);
}

/* Whatever runs `slack` cycles after `word` may use any register and predicate. */
static void add_leaving(struct assembler *as, struct instruction word, unsigned slack)
{
	struct operands operands;

	operands_decode(as->generation, word, &operands);
	await_results(as, word, &operands, 0);
	stall_until(as, as->last_register_write + as->generation->address_delay - slack);
	stall_until(as, as->last_predicate_write + GUARD_DELAY - slack);
	set_field(&word, FIELD_WAIT, get_field(word, FIELD_WAIT) | release_barriers(as, as->busy_barriers));
	push(as, word);
}

uint32_t assembler_entry(struct assembler *as)
{
	as->after_label = true;
	return assembler_here(as);
}

uint32_t assembler_quick_entry(struct assembler *as)
{
	as->after_label = false;
	return assembler_here(as);
}

void assembler_pause(struct assembler *as, unsigned cycles)
{
	for (unsigned waited = 0; waited < cycles; waited += MAX_STALL)
		push(as, unscheduled(nop, MAX_STALL));
}

void assembler_await_matrices(struct assembler *as)
{
	assembler_pause(as, MATRIX_DELAY);
}

struct label assembler_label(struct assembler *as)
{
	as->failed |= !ARRAY_PUSH(&as->labels, UNBOUND);
	return (struct label){(uint32_t)as->labels.count - 1};
}

void assembler_bind(struct assembler *as, struct label label)
{
	if (!as->failed)
		as->labels.items[label.id] = assembler_entry(as);
}

void assembler_add_aimed(struct assembler *as, struct instruction word, struct label label)
{
	if (get_field(word, FIELD_STALL) < BRANCH_STALL)
		set_stall(&word, BRANCH_STALL);
	as->failed |= !ARRAY_PUSH(&as->branches, (struct branch_fixup){assembler_here(as), label});
	add_leaving(as, word, BRANCH_STALL);
}

void assembler_add_branch(struct assembler *as, unsigned guard, struct label label)
{
	struct instruction word = unscheduled(bra, BRANCH_STALL);

	set_field(&word, FIELD_GUARD, guard);
	assembler_add_aimed(as, word, label);
}

void assembler_add_call(struct assembler *as, struct label label)
{
	assembler_add_aimed(as, unscheduled(call, BRANCH_STALL), label);
}

void assembler_add_return(struct assembler *as, unsigned link)
{
	struct instruction word = unscheduled(ret, BRANCH_STALL);

	set_field(&word, FIELD_A, link);
	transfer_aim(as->generation, &word, assembler_here(as), 0);
	add_leaving(as, word, BRANCH_STALL);
}

void assembler_add_jump(struct assembler *as, uint32_t index)
{
	struct instruction word = unscheduled(bra, BRANCH_STALL);

	transfer_aim(as->generation, &word, assembler_here(as), (int64_t)index * INSTRUCTION_SIZE);
	add_leaving(as, word, BRANCH_STALL);
}

uint32_t assembler_add_moved(struct assembler *as, struct instruction word, uint32_t from)
{
	uint32_t index = assembler_here(as);
	bool slow = may_transfer(word) && get_field(word, FIELD_STALL) >= BRANCH_STALL;

	as->failed |= !instruction_move(as->generation, &word, from, index);
	add_leaving(as, word, slow ? BRANCH_STALL : 0);
	return index;
}

bool assembler_finish(struct assembler *as)
{
	for (size_t i = 0; !as->failed && i < as->branches.count; i++) {
		struct branch_fixup branch = as->branches.items[i];
		uint32_t target = as->labels.items[branch.label.id];

		as->failed |= target == UNBOUND;
		transfer_aim(as->generation, &as->words.items[branch.index - as->origin], branch.index,
		             (int64_t)target * INSTRUCTION_SIZE);
	}
	for (unsigned padded = 0; !as->failed && (padded < LINE || assembler_here(as) % LINE); padded++)
		push(as, unscheduled(nop, 1));
	return !as->failed;
}

struct instruction assembler_detour(const struct generation *generation, struct instruction original,
                                    bool is_transfer, uint32_t at, uint32_t to)
{
	struct instruction word = unscheduled(bra, BRANCH_STALL);

	set_field(&word, FIELD_WAIT, get_field(original, FIELD_WAIT));
	if (is_transfer) {
		set_field(&word, FIELD_GUARD, get_field(original, FIELD_GUARD));
		set_field(&word, FIELD_PREDICATE_IN, get_field(original, FIELD_PREDICATE_IN));
		if (get_field(original, FIELD_STALL) > BRANCH_STALL)
			set_stall(&word, get_field(original, FIELD_STALL));
	}
	transfer_aim(generation, &word, at, (int64_t)to * INSTRUCTION_SIZE);
	return word;
}

void assembler_make_awaitable(const struct generation *generation, struct instruction *word)
{
	struct operands operands;

	operands_decode(generation, *word, &operands);
	if (operands.timing != TIMING_QUEUED || get_field(*word, FIELD_WRITE_BARRIER) != NO_BARRIER)
		return;
	set_field(word, FIELD_WRITE_BARRIER, BARRIER_COUNT - 1);
	if (get_field(*word, FIELD_STALL) < BARRIER_DELAY)
		set_stall(word, BARRIER_DELAY);
}

void assembler_add_signal(const struct generation *generation, struct instruction *word)
{
	struct operands operands;

	if (get_field(*word, FIELD_WRITE_BARRIER) != NO_BARRIER)
		return;
	operands_decode(generation, *word, &operands);
	if (operands.can_signal && registers_extent(&operands.writes))
		set_field(word, FIELD_WRITE_BARRIER, BARRIER_COUNT - 1);
	else if (operands.can_signal && get_field(*word, FIELD_READ_BARRIER) == NO_BARRIER)
		set_field(word, FIELD_READ_BARRIER, BARRIER_COUNT - 1);
}

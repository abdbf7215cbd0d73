/* Appends instructions to a section of code and works out their scheduling bits.
 *
 * The hardware has no interlocks. A result of fixed latency must be waited for with stall counts, and
 * a queued instruction (a load, a store, S2R) with one of six barriers. The assembler does both from
 * the operand table, so emitters only say what to compute. It knows nothing of the code around a stub:
 * after a label it waits for every barrier, and before control leaves it lets all its own work finish. */
#ifndef WARPGUARD_GPU_SASS_ASSEMBLER_H
#define WARPGUARD_GPU_SASS_ASSEMBLER_H

#include "base/array.h"
#include "gpu/sass/generation.h"
#include "gpu/sass/registers.h"

struct label {
	uint32_t id;
};

/* An immediate that is filled in later: by the driver, or for each process. */
struct hole {
	uint32_t index;
	uint32_t kind;
	uint32_t argument;
};

struct branch_fixup {
	uint32_t index;
	struct label label;
};

struct assembler {
	const struct generation *generation;
	uint32_t origin; /* the index of the first new instruction */
	ARRAY_OF(struct instruction) words;
	ARRAY_OF(uint32_t) labels;
	ARRAY_OF(struct branch_fixup) branches;
	ARRAY_OF(struct hole) holes;
	bool failed;

	uint64_t now; /* the cycle in which the next instruction can issue */
	uint64_t written_at[RZ + PREDICATE_COUNT + 1];
	uint64_t last_register_write;
	uint64_t last_predicate_write;
	struct registers being_read[BARRIER_COUNT];
	struct registers being_written[BARRIER_COUNT];
	unsigned busy_barriers;
	unsigned next_barrier;
	bool after_label;
};

void assembler_init(struct assembler *as, const struct generation *generation, uint32_t origin);
void assembler_free(struct assembler *as);

static inline uint32_t assembler_here(const struct assembler *as)
{
	return as->origin + (uint32_t)as->words.count;
}

/* Other code may branch here. Returns the index. */
uint32_t assembler_entry(struct assembler *as);
/* The same, for code that waits for no barrier: it touches nothing that the program may have in flight. */
uint32_t assembler_quick_entry(struct assembler *as);
void assembler_pause(struct assembler *as, unsigned cycles);
/* Lets the program's matrix instructions finish: they set no barrier, and outlast a branch. */
void assembler_await_matrices(struct assembler *as);
struct label assembler_label(struct assembler *as);
void assembler_bind(struct assembler *as, struct label label);

/* `predicates_written` is a mask. The word's scheduling bits are ignored. */
void assembler_add(struct assembler *as, struct instruction word, unsigned predicates_written);
void assembler_add_branch(struct assembler *as, unsigned guard, struct label label);
void assembler_add_jump(struct assembler *as, uint32_t index);
/* Adds a relative transfer with its own condition and scheduling, aimed at the label. */
void assembler_add_aimed(struct assembler *as, struct instruction word, struct label label);
/* The pair `link` must hold the offset in the section at which to go on. Neither counts a call's depth. */
void assembler_add_call(struct assembler *as, struct label label);
void assembler_add_return(struct assembler *as, unsigned link);
/* Adds the program's own instruction from index `from`, with its own scheduling. Returns its new index. */
uint32_t assembler_add_moved(struct assembler *as, struct instruction word, uint32_t from);

/* Resolves the labels and pads the section. False if memory ran out or an instruction did not fit. */
bool assembler_finish(struct assembler *as);

/* The branch that takes the place of `original`, at index `at`. It waits for the same barriers, as the
 * stub may never run the original. A transfer's condition carries over. */
struct instruction assembler_detour(const struct generation *generation, struct instruction original,
                                    bool is_transfer, uint32_t at, uint32_t to);

/* Lets code that waits for all barriers see the result of a queued instruction that sets none. */
void assembler_make_awaitable(const struct generation *generation, struct instruction *word);
/* Like assembler_make_awaitable(), but for a store too. It suits code in which a branch comes before any wait
 * that matters. */
void assembler_add_signal(const struct generation *generation, struct instruction *word);

#endif

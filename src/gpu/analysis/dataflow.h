/* Where a register's value comes from: a walk back through the control-flow graph, along every path. */
#ifndef WARPGUARD_GPU_ANALYSIS_DATAFLOW_H
#define WARPGUARD_GPU_ANALYSIS_DATAFLOW_H

#include "gpu/analysis/program.h"
#include "gpu/sass/computation.h"

enum origin_kind {
	ORIGIN_ENTRY,  /* what `computation.source` held when the function was entered */
	ORIGIN_NUMBER, /* `number` */
	ORIGIN_LOW,    /* half of the address `number` bytes into `function`'s section */
	ORIGIN_HIGH,
	ORIGIN_COMPUTED, /* by `computation`, at `index` */
	ORIGIN_WRITTEN,  /* to register `number`, by the instruction or the call at `index` */
};

struct origin {
	enum origin_kind kind;
	uint32_t number;
	uint32_t function;
	uint32_t index;
	struct computation computation;
};

enum { ORIGIN_LIMIT = 32 };

struct origins {
	struct origin items[ORIGIN_LIMIT];
	unsigned count;
};

/* The values low, low + step, ... high. */
struct range {
	uint32_t low;
	uint32_t high;
	uint32_t step;
};

struct dataflow_step {
	uint32_t index;
	uint16_t reg;
};

struct dataflow_mark {
	uint32_t walk;
	uint16_t reg;
};

/* A walk followed a register across a call. */
struct dataflow_crossing {
	const struct site *call;
	uint16_t reg;
};

/* What ended a walk that failed. */
enum dataflow_stop {
	STOP_OTHER,
	STOP_DEFINITION, /* an instruction that we do not follow writes the register */
	STOP_CALL,       /* a callee may write it */
};

struct dataflow {
	const struct program *program;
	ARRAY_OF(struct dataflow_step) pending;
	ARRAY_OF(struct dataflow_mark) marks;
	ARRAY_OF(struct dataflow_crossing) crossings; /* of all walks since its count was last cleared */
	enum dataflow_stop stop;                      /* of the last walk, and at which instruction */
	uint32_t stop_index;
	struct dataflow_step fork; /* the last step that all paths of the last walk shared */
	uint32_t walk;
	uint64_t steps_left;    /* keeps the whole analysis linear in the size of the cubin */
	bool lists_definitions; /* the walk is one of dataflow_definitions() */
	bool out_of_memory;
};

void dataflow_init(struct dataflow *flow, const struct program *program);
void dataflow_free(struct dataflow *flow);

/* The origins of `reg` just before an instruction, looking through copies. False if on some path the
 * value comes from memory, from an instruction that we don't follow, or across a call that may change it.
 * Code that nothing reaches has no origins. */
bool dataflow_origins(struct dataflow *flow, const struct function *function, uint32_t index, unsigned reg,
                      struct origins *origins);

/* Likewise, but whatever is neither a copy nor a number is ORIGIN_WRITTEN, and a standard call is trusted to
 * restore the registers that it saves. So this tells what the compiler meant, and proves nothing. */
bool dataflow_definitions(struct dataflow *flow, const struct function *function, uint32_t index,
                          unsigned reg, struct origins *origins);

/* Whether no path leads to an instruction, other than through a trap or a call that never returns. */
bool dataflow_is_dead(struct dataflow *flow, const struct function *function, uint32_t index);

/* Finds the values that `reg` can hold before an instruction. Returns false unless they are bounded on every
 * path. */
bool dataflow_range(struct dataflow *flow, const struct function *function, uint32_t index, unsigned reg,
                    struct range *range);

/* The offsets that a load from a constant bank may read. */
bool dataflow_bank_offsets(struct dataflow *flow, const struct function *function, const struct origin *load,
                           struct range *offsets);

/* Whether `reg` holds, at a call, the low or high half of what `ret` needs to come back to it. */
bool dataflow_holds_return_address(struct dataflow *flow, const struct site *call, unsigned reg, bool high,
                                   const struct transfer *ret);

#endif

/* Decides which sites get a check, where each function's pending return address is kept, and which
 * registers each stub uses. It turns `protectable` outcomes into their final ones. */
#ifndef WARPGUARD_GPU_REWRITE_PLAN_H
#define WARPGUARD_GPU_REWRITE_PLAN_H

#include "gpu/analysis/frame.h"
#include "gpu/analysis/points.h"
#include "gpu/rewrite/rewrite.h"
#include "gpu/rewrite/scratch.h"

enum scheme {
	SCHEME_NONE,
	SCHEME_SHADOW, /* a copy in registers that nothing else uses during the call */
	SCHEME_CHAIN,  /* a token in a register, over the address and the register's old value, which is in a
	                  slot */
	SCHEME_TOKEN,  /* a token in a slot, over the address, the function, the stack pointer and the thread
	                */
};

/* How one function's returns are checked. */
struct guard {
	enum scheme scheme;
	struct transfer ret;  /* the form of its returns */
	bool at_entry;        /* the address is captured on entry, and not by each caller */
	uint8_t link;         /* the pair that holds it then */
	uint8_t registers[2]; /* the shadow's halves, or the chain's head */
	bool per_activation;  /* the slot's place follows the stack pointer */
	uint32_t slot;
	/* A register that points at the innermost slot, which saves working out its place; or RZ. Calls from
	 * outside the function's group set it. */
	uint8_t cursor;
	/* The shadow of a function that calls itself from one place serves all its inner activations. Then a
	 * register counts those, and others hold the outermost one's address. */
	bool counts_depth;
	uint8_t depth;
	uint8_t outermost[2];
	struct scratch entry_scratch;
};

/* A site's stub: a check, or at a direct call the capture of the return address. */
struct stub {
	bool present;
	struct scratch scratch;
	struct scratch report_scratch;
};

/* Slots lie at the bottom of the thread's stack, where the program has no frame: first the fixed ones,
 * then a row of `lanes` for each 2^shift bytes that the stack pointer has gone down. */
struct slot_layout {
	uint32_t fixed;
	uint32_t lanes;
	uint32_t shift;
};

/* What a group of functions, with all that it calls, asks of a kernel. */
struct demand {
	unsigned registers; /* one more than the highest that a stub uses */
	uint32_t fixed_slots;
	bool uses_stack;
	bool unbounded_stack; /* the program itself may use all of its stack limit */
};

/* A target that a history can name. */
struct way {
	uint32_t function;
	uint32_t index; /* of the instruction in its section */
	uint32_t call;  /* of a return: the number of the call before that instruction */
	uint32_t code;  /* as in struct trace_code */
	bool pushes;    /* of a call: the returns of its function have ways */
};

struct probe {
	bool present;
	bool has_ways;
	uint32_t code; /* if it has none */
	struct run ways;
	uint32_t call;          /* its number, from 1, if it may call a function whose returns have ways */
	bool may_not_push;      /* it may also call another */
	struct scratch scratch; /* for what runs each time */
	struct scratch sender;  /* for what writes records */
};

/* What a thread of one clan keeps. A register is RZ if a slot takes its place. */
struct lane_state {
	uint8_t history;
	uint8_t calls;        /* the numbers of its pending calls, the latest lowest */
	uint8_t call_bits;    /* of each number; 0 if no return has ways */
	bool has_older_calls; /* they may not all fit in one word */
	uint8_t unsettled;    /* a mask of the predicates that a queued instruction may write */
};

/* One function's part in tracing: see gpu/rewrite/probes/tracing.c. */
struct tracing {
	uint32_t head; /* leads to the function that stands for its clan, of which the next three hold */
	bool wanted;
	const char *failure;
	struct lane_state state;
	bool reached; /* by a kernel, through calls that are allowed */
	bool needed;  /* these two of a kernel: the level asks for its trace */
	uint32_t ordinal;
};

struct rewrite_plan {
	struct program *program;
	enum profile profile;
	struct treatment treatment;
	struct guard *guards;   /* by function */
	struct frame *frames;   /* by function */
	struct stub *stubs;     /* by site */
	struct demand *demands; /* by group */
	bool *awaits_matrices;  /* by section: a stub may start while a matrix instruction runs */
	struct slot_layout slots;
	struct stack_need stack_need;
	bool changes_code;

	/* The rest is used only with probes. */
	uint32_t ring_size;
	bool empty_probes;
	const struct points *points;
	struct kernel_list *kernels;
	struct tracing *tracings; /* by function */
	bool *traced;             /* by function */
	struct probe *probes;     /* by point */
	ARRAY_OF(struct way) ways;
};

enum { SLOT_SIZE = 4 };

static inline bool plan_counts_checks(const struct rewrite_plan *plan)
{
	return plan->profile == PROFILE_FULL && plan->treatment.on_failure != MODE_TRAP;
}

/* Planning may leave the program's calls widened (gpu/analysis/reach.h), since the plan is indexed by the
 * groups that follow. */
bool plan_make(struct rewrite_plan *plan, struct program *program, const struct rewrite_options *options,
               struct error *err);
/* Adds to a plan of checks what gpu/rewrite/probes/children.h describes. The plan borrows the kernels. */
bool plan_add_child_probes(struct rewrite_plan *plan, struct kernel_list *kernels,
                           const struct rewrite_options *options, struct error *err);
/* The plan borrows the points and the kernels. */
bool plan_make_traced(struct rewrite_plan *plan, struct program *program, const struct points *points,
                      struct kernel_list *kernels, const struct rewrite_options *options, struct error *err);
void plan_free(struct rewrite_plan *plan);

#endif

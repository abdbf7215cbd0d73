/* Where a traced thread keeps its state, and which registers its probes borrow. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_STATE_H
#define WARPGUARD_GPU_REWRITE_PROBES_STATE_H

#include "gpu/rewrite/planner.h"
#include "gpu/sass/emit.h"

/* The words at the bottom of a thread's stack. */
enum state_slot {
	SLOT_KERNEL, /* its kernel's number, plus HAS_TICKET once it has entered */
	SLOT_TICKET,
	SLOT_HISTORY, /* these two where no register is free for them */
	SLOT_CALLS,
	SLOT_TAG,   /* of the record that it is about to send */
	SLOT_DEPTH, /* the rest only for a clan that has older calls */
	SLOT_OLDER,
};

enum { OLDER_WORDS = 8 };

static inline uint32_t state_slots(const struct lane_state *state)
{
	return state->has_older_calls ? SLOT_OLDER + OLDER_WORDS : SLOT_DEPTH;
}

#define HAS_TICKET UINT32_C(0x80000000)

/* Chooses each clan's registers, before any group is planned. False when memory ran out. */
bool plan_states(struct planner *planner);
/* Gives the point's probe its two scratches. False if there are no such registers. */
bool plan_scratch(struct planner *planner, uint32_t index);

/* `bottom` holds SPECIAL_STACK_BOTTOM. */
static inline void emit_load_slot(struct assembler *as, unsigned to, unsigned bottom, enum state_slot slot)
{
	emit_load_local(as, to, bottom, (int32_t)slot * SLOT_SIZE);
}

static inline void emit_store_slot(struct assembler *as, unsigned bottom, enum state_slot slot, unsigned from)
{
	emit_store_local(as, bottom, (int32_t)slot * SLOT_SIZE, from);
}

/* These copy a word of the state that lies in the register `home`, or with RZ in its slot. The first's
 * `work` may be `to`, and the second's is a pair. */
void emit_get_state(struct assembler *as, unsigned to, unsigned home, enum state_slot slot, unsigned work);
void emit_set_state(struct assembler *as, unsigned home, enum state_slot slot, uint32_t value, unsigned work);

#endif

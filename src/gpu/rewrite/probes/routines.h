/* The routines with which probes send histories and end threads. Probes of one section share them, if they
 * have the same sender. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_ROUTINES_H
#define WARPGUARD_GPU_REWRITE_PROBES_ROUTINES_H

#include "gpu/rewrite/plan.h"
#include "gpu/rewrite/probes/trace_writer.h"

struct routine {
	const struct scratch *sender;
	const struct lane_state *state;
	bool ends;
	struct label label;
};

/* What comes after all of a section's stubs. It starts zeroed. */
struct probe_tails {
	ARRAY_OF(struct routine) routines;
	ARRAY_OF(struct claim) claims;
};

static inline unsigned sender_ending(const struct scratch *sender)
{
	return sender->predicates[SCRATCH_PREDICATES - 1];
}

/* Calls the routine that writes a record of this kind at the point. The point's sender must be borrowed.
 *
 * For a TRACE_STRETCH, all active lanes send their histories, and begin new ones. For a TRACE_EXIT, those for
 * which sender_ending() holds are counted, and send theirs unless the ring has had that whole path. */
void emit_send(struct assembler *as, const struct rewrite_plan *plan, struct probe_tails *tails,
               uint32_t index, enum trace_kind kind);

void keep_claim(struct assembler *as, struct probe_tails *tails, struct claim claim);
/* Emits the routines that were called, and the waits of all claims. That leaves the tails empty. */
void emit_probe_tails(struct assembler *as, const struct rewrite_plan *plan, struct probe_tails *tails);
void probe_tails_free(struct probe_tails *tails);

#endif

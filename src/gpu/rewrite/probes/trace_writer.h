/* The code with which a stub puts records in its warp's ring: see wire/trace.h. */
#ifndef WARPGUARD_GPU_REWRITE_PROBES_TRACE_WRITER_H
#define WARPGUARD_GPU_REWRITE_PROBES_TRACE_WRITER_H

#include "gpu/rewrite/scratch.h"
#include "gpu/sass/emit.h"
#include "wire/trace.h"

/* A record is made in the scratch's quad. */
enum { RECORD_TAG, RECORD_TICKET, RECORD_LANES, RECORD_VALUE };

/* One claim of adjacent slots. It needs a quad, two pairs and two predicates. */
struct claim {
	const struct scratch *scratch;
	uint32_t ring_size;
	unsigned slots;
	struct label retry;
	struct label wait;
};

static inline uint32_t trace_tag(enum trace_kind kind, uint32_t number)
{
	return (uint32_t)kind << TRACE_KIND_SHIFT | number;
}

/* The lanes that still have to write. */
static inline unsigned claim_pending(const struct claim *claim)
{
	return claim->scratch->predicates[0];
}

/* A pair that is free until the claim is made, and between the records. */
static inline unsigned claim_work(const struct claim *claim)
{
	return claim->scratch->pairs[0];
}

/* After the claim's end, this pair holds the ring and the number of the first slot. */
static inline unsigned claim_result(const struct claim *claim)
{
	return claim->scratch->pairs[1];
}

/* Sets the pending predicate in the lowest of the record's lanes. Uses the work pair. */
void emit_elect(struct assembler *as, const struct scratch *scratch);
/* Puts in the work pair the address of the counters' memory, plus `stride` times the quad's first register.
 */
void emit_counters_address(struct assembler *as, const struct scratch *scratch, uint32_t stride);

/* The quad's first register holds the ring, and the pending predicate is set. Each pending lane gets slots
 * of its own. What lies between this and the end may run several times, and must not branch. */
void emit_claim(struct assembler *as, struct claim *claim);
/* Writes the quad, with this tag. Its ticket and its lanes stay as they are. */
void emit_record(struct assembler *as, const struct claim *claim, unsigned slot, struct sass_source tag);
void emit_claim_end(struct assembler *as, const struct claim *claim);

/* Where the lanes wait for room. It may lie anywhere in the section. */
void emit_claim_wait(struct assembler *as, const struct claim *claim);

#endif

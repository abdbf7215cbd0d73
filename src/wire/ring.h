/* The memory that a workload's kernels write and the agent polls: one ring for each process.
 *
 * It is a memfd, mapped by both and registered with the driver as pinned memory. A check that fails
 * adds one to `violations`, fills the record that the old count names (or the last one, once the count
 * is past the end), and writes `site` last. The workload can reach this memory, so the agent trusts no
 * field, and any sign of a write counts as a violation.
 */
#ifndef WARPGUARD_WIRE_RING_H
#define WARPGUARD_WIRE_RING_H

#include <stdint.h>

enum { RING_RECORDS = 1024, RING_ANCHORS = 8, RING_COUNTERS = 1024 };

struct violation_record {
	uint32_t site;  /* index into the image's sites, plus one; 0 until the record is whole */
	uint32_t image; /* the binding's `image` */
	uint32_t lanes; /* the lanes that failed; the other fields describe the lowest */
	uint32_t block[3];
	uint32_t thread[3];
	uint32_t block_size[2];
	uint32_t context; /* what a return's token was keyed to */
	uint64_t observed;
	uint64_t expected;              /* a return's shadow or token */
	uint64_t anchors[RING_ANCHORS]; /* where some functions of a linked image were loaded */
};

/* Spread over cache lines, so that SMs do not queue for one. */
struct check_counter {
	uint64_t checks;
	uint64_t unused[15];
};

struct ring {
	uint64_t violations;
	uint64_t unused[15];
	struct violation_record records[RING_RECORDS];
	struct check_counter
		counters[RING_COUNTERS]; /* full profile: checks made, one for each warp and site */
};

_Static_assert(sizeof(struct violation_record) == 128, "stubs index records with a shift");

#endif

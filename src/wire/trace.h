/* What traced kernels write, and where. docs/internals/tracing.md has the design.
 *
 * A warp writes to the ring of its block's number. It claims slots by adding to the ring's counter in
 * device memory, waits until they lie below the agent's limit, and fills each with one 16-byte store. Lanes
 * enter with their first record, and the number of that slot is their ticket. So a ring holds whole paths of
 * lanes, in order, and can be replayed apart from the others. */
#ifndef WARPGUARD_WIRE_TRACE_H
#define WARPGUARD_WIRE_TRACE_H

#include <string.h>

#include "wire/launch.h"
#include "wire/shared.h"

/* Evidence holds these numbers, so they are not in the order of their detail. At LEVEL_CHECK a transfer is
 * judged in place, and only what fails is recorded. */
enum level { LEVEL_NONE, LEVEL_FUNCTION, LEVEL_BLOCK, LEVEL_CHECK };

/* A place is an instruction's offset in its cubin's file, divided by 16. Kinds that go together lie in
 * adjacent slots.
 *
 *   kind     number  ticket             lanes          value
 *   ENTER    kernel  block * 32 + warp  that enter     the grid's id
 *   TALLY    kernel  threads that ended 0              the grid's id; it has the kind of an ENTER
 *   STRETCH  place   ticket             that are there their history
 *   EXIT     place   ticket             that took it   their history
 *   POINT    place   ticket             that took it   a target, or the low half of an address
 *   HIGH     place   ticket             that took it   the high half, before a POINT
 *   CALLEE   place   ticket             that took it   the target's place, 0 or a guess, before a HIGH
 *   GRID     kernel  x                  y + z * 65536  the grid's id; from its first warp
 *   BLOCK    kernel  x                  y + z * 65536  the hint, after a GRID
 *   LOST     the agent's, for a slot that was claimed and never filled; a STRETCH at place 0
 *
 * The first encoding, which stored evidence may have, lacks TALLY and STRETCH. There whole warps enter, each
 * point that is taken has a POINT, and an EXIT has the value 0 and counts its own lanes. */
enum trace_kind {
	TRACE_ENTER,
	TRACE_POINT,
	TRACE_EXIT,
	TRACE_HIGH,
	TRACE_CALLEE,
	TRACE_GRID,
	TRACE_BLOCK,
	TRACE_LOST,
	TRACE_STRETCH = TRACE_LOST,
};

enum { TRACE_KIND_SHIFT = 28, TRACE_NUMBER_MASK = (1 << TRACE_KIND_SHIFT) - 1 };

/* In a ring, this bit is set in the records of even laps. In evidence it is clear. */
#define TRACE_LAP_BIT UINT32_C(0x80000000)
/* This value stands for a relative target whose high half is not 0. */
#define TRACE_FAR_TARGET UINT32_MAX
/* With this bit, a return's CALLEE names none of its ways. The rest is the target's offset in the function
 * that made the pending call. */
#define TRACE_GUESS_BIT UINT32_C(0x80000000)

/* A history is a 1, and below it the bits of each point that a lane has met, oldest first.
 *
 *   level     a point that is taken                                          one that is passed
 *   block     the code of its way if it has ways, and else a 1               0
 *   function  the code of its way if it has ways, and else its own code      nothing
 *
 * A way is a target that the point is allowed. At function level only calls, jumps and returns have bits. */
enum { TRACE_EMPTY_HISTORY = 1 };

/* A kernel lists the codes that its lanes can write. At function level no code begins with another of the
 * same function. At block level that holds for those of one point, and each begins with a 1. */
struct trace_code {
	uint32_t place;
	uint32_t bits;   /* below a 1, as in a history */
	uint32_t target; /* the way's place, or 0 if the point has no ways */
};

/* The bits that lie below a word's leading 1. */
static inline unsigned packed_bits(uint64_t word)
{
	return 63 - (unsigned)__builtin_clzll(word);
}

/* The bits that tell so many things apart. */
static inline unsigned trace_bits_for(uint32_t count)
{
	return count > 1 ? 32 - (unsigned)__builtin_clz(count - 1) : 0;
}

struct trace_record {
	uint32_t tag; /* kind and number */
	uint32_t ticket;
	uint32_t lanes;
	uint32_t value;
};

/* A ring's size is a power of two, in records. */
enum { TRACE_RINGS = 32, TRACE_LEAST_SIZE = 16, TRACE_DEFAULT_SIZE = 1 << 15, TRACE_MOST_SIZE = 1 << 20 };

/* A warp's number is its block's times 32, plus its index in the block. */
static inline uint32_t ring_of_warp(uint32_t number)
{
	return number / 32 % TRACE_RINGS;
}

/* The agent writes a control for each ring. A waiting warp traps when the heartbeat has stood still for 4 to
 * 9 seconds. */
struct trace_control {
	_Atomic uint32_t limit;     /* records read, plus the ring's size */
	_Atomic uint32_t heartbeat; /* goes up by TRACE_BEAT, at least once a second */
	uint32_t unused[30];
};

enum { TRACE_BEAT = 256 };

/* Three arrays in device memory, zeroed once, have a part for each ring:
 *
 *   counters  the last limit that a warp saw, then the slots claimed
 *   tallies   by a grid's id, a count of its threads that have ended, then the count's owner
 *   paths     by a hash, a kernel, a history and an exit that the ring has had as a thread's whole path
 */
enum {
	TRACE_COUNTER_STRIDE = 128,
	TRACE_TABLE_BITS = 11,
	TRACE_TALLY_SIZE = 8,
	TRACE_PATH_SIZE = 16,
	TRACE_TALLIES_AT = TRACE_RINGS * TRACE_COUNTER_STRIDE,
	TRACE_PATHS_AT = TRACE_TALLIES_AT + (TRACE_RINGS * TRACE_TALLY_SIZE << TRACE_TABLE_BITS),
	TRACE_COUNTERS_SIZE = TRACE_PATHS_AT + (TRACE_RINGS * TRACE_PATH_SIZE << TRACE_TABLE_BITS),
};

/* The GPU sees the recording memory from this part on. */
struct trace_memory {
	struct trace_control controls[TRACE_RINGS];
};

/* Each mark that waits for the GPU has a word. The runtime takes a free one, the GPU writes it in stream
 * order, and the agent frees it. */
enum { MARK_WORDS = 1 << 12, WORD_FREE = 0, WORD_TAKEN = 1, WORD_WRITTEN = 2 };

/* What the agent shares with each process whose run it records. The rings follow, one after another. */
struct recording_memory {
	union {
		struct launch_ring launches;
		char launch_pages[ROUND_UP(sizeof(struct launch_ring), SHARED_PAGE)];
	};
	union {
		struct {
			_Atomic uint32_t words[MARK_WORDS];
			/* Counted before two streams may run traced kernels at once, and copied once all work
			 * has finished. While the two are equal, no record of a kernel that has ended lies
			 * behind a hole. */
			_Atomic uint64_t overlaps;
			_Atomic uint64_t past_overlaps;
		} marks;
		char mark_page[SHARED_PAGE];
	};
	struct trace_memory trace;
	struct trace_record records[];
};

/* The size of a struct recording_memory from `trace` to the end, in whole pages. */
static inline size_t trace_memory_size(uint32_t ring_size)
{
	size_t size = sizeof(struct trace_memory) + sizeof(struct trace_record) * TRACE_RINGS * ring_size;

	return ROUND_UP(size, SHARED_PAGE);
}

static inline size_t recording_memory_size(uint32_t ring_size)
{
	return offsetof(struct recording_memory, trace) + trace_memory_size(ring_size);
}

/* A kernel cannot tell which launch started it. So the runtime and the grid's first warp both hash the
 * kernel's first arguments, and that hint tells apart launches of one kernel and shape on different
 * streams. No verdict depends on it. */
enum { HINT_PARAMETERS = 32, HINT_BYTES = 256 };

#define HINT_MULTIPLIER UINT32_C(0x9e3779b1)

/* The kernel's first parameters, in order, cut off at HINT_BYTES. */
struct hint_layout {
	uint32_t count;
	struct {
		uint16_t offset;
		uint16_t size;
	} parameters[HINT_PARAMETERS];
};

static inline uint32_t hint_words(const struct hint_layout *layout)
{
	uint32_t last = layout->count - 1;

	return layout->count ? (layout->parameters[last].offset + layout->parameters[last].size + 3U) / 4 : 0;
}

/* `bytes` holds each of the layout's parameters at its offset, and zeros between and after them. */
static inline uint32_t hint_of(const struct hint_layout *layout, const uint8_t bytes[HINT_BYTES])
{
	uint32_t hint = 0;

	for (size_t i = 0; i < hint_words(layout); i++) {
		uint32_t word;

		memcpy(&word, bytes + 4 * i, sizeof(word));
		hint = hint * HINT_MULTIPLIER + word;
	}
	return hint;
}

#endif

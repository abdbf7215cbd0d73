/* Replays one ring's records against the kernels' graphs, with a shadow stack for each lane. Rings share
 * nothing that changes, so each may have a thread of its own. */
#ifndef WARPGUARD_VERIFY_GPU_REPLAY_H
#define WARPGUARD_VERIFY_GPU_REPLAY_H

#include "verify/gpu/known.h"

/* A grid's first warp said how large the grid is. */
struct grid_notice {
	uint32_t kernel;
	uint32_t grid; /* its id, which repeats in each replay of a graph, and is negative for a child */
	uint32_t hint;
	struct shape shape; /* the grid and the block alone */
};

/* Threads that have exited. Where the device has counted them, `warps` and `number_sum` are 0. A warp's
 * number is block * 32 + its index in the block, modulo 2^32. */
struct warp_tally {
	uint32_t kernel;
	uint32_t grid;
	uint64_t warps;
	uint64_t threads;
	uint32_t number_sum;
	uint32_t ring;
};

enum { PLACE_TEXT_SIZE = 32 };

/* `function` is mangled, and lives as long as the graph. If it is NULL, `text` says all. */
struct named_place {
	const char *function;
	uint32_t offset;
	char text[PLACE_TEXT_SIZE];
};

/* Lanes left their graph. Nothing more is judged of them. */
struct diversion {
	uint32_t kernel;
	uint32_t grid;
	uint32_t warp; /* its number */
	uint32_t lanes;
	uint64_t earlier;    /* the ring's threads of this grid id that had ended, of those in `tallies` */
	const char *kind;    /* "return", "indirect_call", "indirect_jump", or "path": by no recorded edge */
	const char *section; /* with `site_offset`, the instruction; NULL if it is not in the graph */
	uint32_t site_offset;
	const char *function;
	struct named_place expected;
	struct named_place observed;
	/* If the lanes went to a legal target that was not seen, these are in the graph. */
	const struct graph_point *narrowed;
	const struct graph_target *unseen;
};

enum { REPLAY_KEPT_DIVERSIONS = 1000 };

/* What the records so far have shown. The caller empties the arrays, and zeroes the count, as it likes. */
struct replay_findings {
	ARRAY_OF(struct grid_notice) grids;  /* in the order in which they began */
	ARRAY_OF(struct warp_tally) tallies; /* a grid may have several */
	ARRAY_OF(struct diversion) diversions;
	uint64_t diversion_count; /* with those that were not kept */
	uint64_t excused_count;   /* diversions of excluded kernels, which are no findings */
	const char *broken;       /* static text: why some records could not be judged; or NULL */
};

/* Finds the route of the kernel of that number. With NULL its warps are counted and not judged. A route must
 * outlive its warps, and any thread may ask for it. */
struct route_finder {
	const struct replay_route *(*find)(void *context, uint32_t kernel);
	void *context;
};

struct replay;

struct replay *replay_new(struct route_finder finder, uint32_t ring);
/* Comes before any record. Every stretch is then replayed anew, so that the watcher hears of all. */
void replay_watch(struct replay *replay, struct path_watcher watcher);
void replay_free(struct replay *replay);

/* Takes the ring's next records. Those of a replay start at the ring's first, and leave none out. `knowledge`
 * changes no finding, and may differ from call to call. */
void replay_feed(struct replay *replay, struct knowledge *knowledge, const struct trace_record *records,
                 size_t count);
struct replay_findings *replay_findings(struct replay *replay);
/* Gives roughly how many bytes the replay holds. */
size_t replay_weight(const struct replay *replay);

/* Counts the warps that have entered and are still followed: of one kernel, or with NULL of all. */
size_t replay_open_warps(const struct replay *replay, const struct replay_route *route);

#endif

/* An image as one context has it, and what reading it back must give. A reading has two steps, each a list of
 * jobs for the reader: the first looks its sections up, until that is done, and the second sums the code. */
#ifndef WARPGUARD_RUNTIME_READINGS_RESIDENCE_H
#define WARPGUARD_RUNTIME_READINGS_RESIDENCE_H

#include "base/array.h"
#include "runtime/cuda/image.h"
#include "runtime/readings/sum.h"

struct residence {
	struct residence *next;
	const struct image *image;
	CUdeviceptr table; /* of places, in this context; 0 if the driver did not find it */
	bool was_read;

	/* The rest is private, and is made by the first reading. */
	struct code_map *map;
	size_t map_size;
	uint64_t *sections; /* by place: its address, or 0 */
	uint64_t *sums;     /* by piece */
};

enum reading_step { STEP_FIND, STEP_SUM, STEP_COUNT };

typedef ARRAY_OF(struct read_job) read_jobs;

/* Appends the step's jobs. */
void residence_ask(struct residence *residence, enum reading_step step, read_jobs *jobs);
/* Takes their results, which start at `jobs`, and tells the agent of code that has changed. Gives the job
 * after its last. */
const struct read_job *residence_take(struct residence *residence, enum reading_step step,
                                      const struct sum_key *key, const struct read_job *jobs);
void residence_free(struct residence *residence);

#endif

/* Rewritten images by digest, shared by all processes. Each is made once: whoever asks meanwhile waits. */
#ifndef WARPGUARD_AGENT_STORE_H
#define WARPGUARD_AGENT_STORE_H

#include "agent/ptxas.h"
#include "agent/state.h"

struct kernel_name {
	const char *symbol;
	uint32_t function;
};

/* It does not change once store_get() has returned it. */
struct stored {
	struct rewrite *rewrite; /* NULL if it could not be made, and `failure` says why */
	struct error failure;
	struct sha256 digest;   /* of the unpacked cubin before rewriting */
	bool cached;            /* the rewrite came from the cache */
	struct buffer compiled; /* these two for PTX */
	struct buffer log;      /* with a NUL at its end */

	/* The store's own. */
	struct sha256 key;
	struct stored *next;
	ARRAY_OF(struct kernel_name) names; /* sorted */
	size_t users;
	size_t weight;
	bool ready;
};

struct store *store_new(struct agent *agent);
void store_free(struct store *store);

/* Give a job, or a cubin, which is unpacked only if the cache lacks it. NULL only when memory ran out. */
struct stored *store_get(struct store *store, const struct code *cubin, const struct ptxas_job *job,
                         bool *reused);
void store_release(struct store *store, struct stored *stored);

/* The kernel's index among the coverage's functions. */
bool stored_find_kernel(const struct stored *stored, const char *symbol, uint32_t *index);

/* Says that the cause is damage in the image, and where. */
void store_blame_image(struct error *err);

#endif

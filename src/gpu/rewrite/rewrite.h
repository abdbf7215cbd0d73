/* The pure core's front door: a cubin goes in; its coverage, and a copy with checks, come out.
 * Nothing here does I/O or keeps global state, so any number of threads may call it. */
#ifndef WARPGUARD_GPU_REWRITE_REWRITE_H
#define WARPGUARD_GPU_REWRITE_REWRITE_H

#include "base/buffer.h"
#include "base/error.h"
#include "formats/lines.h"
#include "gpu/analysis/coverage.h"
#include "gpu/analysis/kernels.h"
#include "gpu/analysis/seen.h"
#include "gpu/rewrite/treatment.h"
#include "wire/ring.h"

enum profile { PROFILE_DEFAULT, PROFILE_FULL };

struct rewrite_options {
	struct treatment treatment;
	enum profile profile; /* of the checks */
	/* Optional. Code that only excluded kernels reach is left as it is. */
	bool (*excludes_kernel)(const char *mangled_name, void *context);
	void *context;
	struct seen_sets seen; /* optional: narrows the checks' sets, and the probes' ways */

	bool identifies_kernels; /* rewrite_kernels() is to list them; tracing implies it */
	bool keeps_graphs;       /* each with its graph */
	uint32_t ring_size;      /* of a trace */
	bool empty_probes;       /* they record nothing: a benchmark's baseline, which no command asks for */
	/* Optional. A kernel that the model lacks is a violation whatever it does, so it needs no trace. */
	bool (*knows_kernel)(const struct sha256 *identity, void *context);
};

/* What differs between processes, and so is put in last. */
struct binding {
	uint64_t ring;   /* the device address of a struct ring */
	uint32_t image;  /* comes back in each violation record */
	uint32_t key[8]; /* random */
	/* For tracing: the device addresses of a struct trace_memory and of its counters, and the number of
	 * the list's first kernel. The others' count up from it, modulo 2^28. */
	uint64_t trace;
	uint64_t counters;
	uint32_t first_kernel;
	uint32_t secret; /* by which a failed check knows the agent's receipt */
};

/* Where the program sets a stack limit of n bytes, this image needs n + n * per_256 / 256 + fixed.
 * The cubin itself asks for enough under the driver's default limit. Both are 0 for most images. */
struct stack_need {
	uint32_t fixed;
	uint32_t per_256;
};

/* A violation record in words. Names are mangled, and live as long as the rewrite. */
struct code_place {
	bool known;           /* false: only `address` holds */
	const char *function; /* with `offset`, bytes from its start */
	uint32_t offset;
	uint64_t address;
	uint32_t index; /* of the function in the coverage; evidence does not hold it */
};

struct violation_facts {
	const struct coverage_site *site;
	struct code_place observed;
	/* Where a return should have gone. It is unknown if the slot or its token was changed, and for a
	 * forward edge, which expects any of the site's targets. */
	struct code_place expected;
	uint32_t warp; /* within its block */
	enum target_standing standing;
	uint32_t code; /* as in struct seen_site, unless the target is illegal */
};

#define PATCH_AT_ENTRY UINT32_MAX

/* An instruction that became a branch to a check's stub. Offsets are bytes into the function's section. */
struct code_patch {
	uint32_t function; /* these two index the coverage */
	uint32_t site;     /* or PATCH_AT_ENTRY */
	uint32_t stub_offset;
	uint32_t stub_size;
	uint8_t original[16];
	uint8_t replacement[16];
};

struct rewrite;

/* The coverage that `run` would give, with `protectable` for `protected`; or that of a hardened cubin's own
 * checks. Fails for a malformed cubin and for an SM that we cannot decode; sets `*unknown_sm` for the second.
 */
bool rewrite_survey(struct slice cubin, struct coverage *coverage, bool *unknown_sm, struct error *err);

/* Copies what it needs of `cubin`. A site that it cannot check is no failure: see its outcome. A hardened
 * cubin is taken as it was before, so the stubs that the options ask for replace its own. */
struct rewrite *rewrite_new(struct slice cubin, const struct rewrite_options *options, struct error *err);
void rewrite_free(struct rewrite *rewrite);

const struct coverage *rewrite_coverage(const struct rewrite *rewrite);
const struct kernel_list *rewrite_kernels(const struct rewrite *rewrite);
struct stack_need rewrite_stack_need(const struct rewrite *rewrite);
/* Lists the instructions that became branches to checks, by site, with a function's entry after its sites.
 * Traced code has none. */
const struct code_patch *rewrite_patches(const struct rewrite *rewrite, size_t *count);

/* The size of the rewritten cubin, or 0 if the original is to run byte for byte. */
size_t rewrite_size(const struct rewrite *rewrite);
/* Writes the rewritten cubin, rewrite_size() bytes, for one process. */
void rewrite_bind(const struct rewrite *rewrite, const struct binding *binding, uint8_t *out);

/* Whether the rewritten cubin has a table of places, as it can only for an attested run. If so, the second
 * appends the struct code_map by which its code is read back. */
bool rewrite_has_places(const struct rewrite *rewrite);
bool rewrite_code_map(const struct rewrite *rewrite, struct buffer *out, struct error *err);

/* Puts a violation record in words. Returns false if it names no checked site of this image. */
bool rewrite_explain(const struct rewrite *rewrite, const struct binding *binding,
                     const struct violation_record *record, struct violation_facts *facts);
/* The rewritten cubin's source lines, or NULL. The first call reads them, so calls must take turns. */
const struct line_table *rewrite_lines(struct rewrite *rewrite);
/* The image as a graph to draw, and not to replay: its points are the sites alone, and it has no sections.
 * Its functions are the coverage's, whose names it borrows. False when memory ran out. */
bool rewrite_outline(const struct rewrite *rewrite, struct kernel_graph *graph);
/* Appends the checks that a kernel can reach as an encoded graph, or nothing if there is none. Its points are
 * the checked sites, and its targets are their sets. It has one nameless function for all of the driver's. */
void rewrite_checks(const struct rewrite *rewrite, uint32_t kernel, struct buffer *out);
/* Whether `kernel` can call `function`, or is it. Both index the coverage's functions. */
bool rewrite_kernel_reaches(const struct rewrite *rewrite, uint32_t kernel, uint32_t function);

#endif

/* A kernel that a process has loaded. The prover's word on it counts only against it: whether it must be
 * checked or traced is decided here, from the model's graph. */
#ifndef WARPGUARD_VERIFY_GPU_KERNEL_H
#define WARPGUARD_VERIFY_GPU_KERNEL_H

#include "verify/context.h"
#include "verify/gpu/route.h"

/* These stand for the number of a launch site. */
#define LAUNCH_SITE_DEVICE UINT32_MAX
#define LAUNCH_SITE_UNKNOWN (UINT32_MAX - 1)

/* The first words of a shape, its grid and its block, are its geometry. */
enum { GEOMETRY_SIZE = SHAPE_CLUSTER };

struct seen_kernel {
	uint32_t number; /* its key in its process */
	int pid;
	uint64_t serial; /* unlike its number, never used again */
	struct verify_context *context;

	/* The prover says these. */
	struct kernel_facts *facts;
	unsigned outcome;
	bool traced;
	char *reason;
	struct section_place *places;
	size_t place_count;
	uint8_t *checks; /* or at a tracing level its codes, until kernel_load() has read them; or NULL */
	size_t checks_size;
	uint8_t *sources; /* the map of its image's source lines, if it came with this kernel */
	size_t sources_size;

	/* Once kernel_load() has set these, replay threads read them. */
	atomic_bool loaded;
	bool known;       /* its graph is the model's */
	uint8_t *encoded; /* its graph, or NULL */
	size_t encoded_size;
	struct kernel_graph graph; /* kept only for a route, or to draw a check that fails */
	bool launches_children;
	struct replay_route *route; /* NULL unless its records can be judged */
	size_t weight;              /* of the graph and the route */
	char *uncovered;            /* why its launches show nothing; or NULL */

	/* These say what has become of the kernel, for the result. */
	bool ran;
	bool unwatched; /* see struct run_kernel */
	bool has_gap;
	bool unloaded;
	uint64_t launches;
	bool is_reported;
	uint64_t reported_launches;
	uint64_t allowed[RULE_KIND_COUNT]; /* the launches since the last report, by their rule */
	struct map usages;                 /* by launch site */

	size_t open; /* launches, grids and diversions that wait for each other, and keep an unloaded kernel
	              */
	struct map geometries; /* these two belong to grids.c */
	struct map tracks;
};

/* Adds the kernel to a process's `kernels`. No two calls have the same `serial`. */
bool kernel_define(struct verify_context *context, struct map *kernels, int pid, uint64_t serial,
                   const struct kernel_event *event);
/* Reads the kernel's graph and makes its route, once. Any thread may call it. */
void kernel_load(struct seen_kernel *kernel);
/* Reports a gap whose text starts with the kernel's name. */
void kernel_gap(const struct seen_kernel *kernel, const char *format, ...) PRINTF_LIKE(2);
/* The kernel has run, and that shows nothing. Only the first reason is reported. */
void kernel_uncover(struct seen_kernel *kernel, const char *reason);
/* Before `parent` first runs, this uncovers those of `kernels` that it could launch unseen. */
void kernel_check_children(const struct map *kernels, const struct seen_kernel *parent);
/* Notes, for the result, that a launch site launched the kernel in this shape. */
bool kernel_note_usage(struct seen_kernel *kernel, uint32_t site, const struct shape *shape);
/* Adds to the result what the kernel has done since the last call, if it ran. `sites` are its process's. */
void kernel_report(struct seen_kernel *kernel, struct launch_site_facts *const *sites);
/* If targets are learned, gives the model those that the kernel took. */
void kernel_teach_targets(const struct seen_kernel *kernel);
/* grids_forget() must come first. */
void kernel_free(struct seen_kernel *kernel);

#endif

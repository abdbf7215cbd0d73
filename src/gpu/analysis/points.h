/* The points of all of a cubin's functions: what a trace can name. Kernels' graphs are cut from these. */
#ifndef WARPGUARD_GPU_ANALYSIS_POINTS_H
#define WARPGUARD_GPU_ANALYSIS_POINTS_H

#include "gpu/analysis/graph.h"
#include "gpu/analysis/program.h"
#include "wire/trace.h"

struct function_points {
	struct run points;
	uint32_t entry;
	bool unproven;
	const char *uncovered; /* why no trace can show that it kept to its graph, or NULL */
};

/* Functions are numbered as in the program. */
struct points {
	ARRAY_OF(struct graph_point) all;
	ARRAY_OF(struct graph_target) targets;
	struct function_points *functions;
};

/* Call it before a plan changes the sites' outcomes. False when memory ran out. */
bool points_find(struct points *points, const struct program *program);
void points_free(struct points *points);

static inline struct instruction point_word(const struct program *program, const struct graph_point *point)
{
	return program_word(program, &program->functions.items[point->function],
	                    point->offset / INSTRUCTION_SIZE);
}

/* NULL for a plain branch or an exit. */
static inline const struct site *point_site(const struct program *program, const struct graph_point *point)
{
	return program_site_at(program, &program->functions.items[point->function],
	                       point->offset / INSTRUCTION_SIZE);
}

/* The place, as in wire/trace.h, of the section that holds a function. Each of the driver's has its own. */
uint32_t section_place_of(const struct program *program, uint32_t function);

static inline uint32_t point_place(const struct program *program, const struct graph_point *point)
{
	return section_place_of(program, point->function) + point->offset / INSTRUCTION_SIZE;
}

#endif

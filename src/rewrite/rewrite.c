#include "rewrite/rewrite.h"

#include <stdlib.h>

#include "analysis/describe.h"
#include "analysis/summary.h"
#include "image/code.h"
#include "rewrite/explain.h"
#include "rewrite/state.h"
#include "rewrite/token.h"
#include "rewrite/tracing.h"

/* An object file's calls are open until it is linked, and so are its kernels' resources. */
static void survey_object(struct program *program)
{
	for (size_t i = 0; i < program->sites.count; i++) {
		struct site *site = &program->sites.items[i];

		if (site->target_source == TARGETS_PROTOTYPE &&
		    !program->functions.items[site->function].irregular)
			site_decide(site, OUTCOME_PROTECTABLE, "its set is known once the object is linked");
	}
}

static bool has_unknown_sm(struct slice bytes)
{
	struct error ignored;
	struct elf elf;

	if (!code_is_cubin(bytes) || !elf_open(&elf, bytes, &ignored))
		return false;
	bool unknown = !generation_of(code_cubin_arch(&elf).sm);
	elf_close(&elf);
	return unknown;
}

bool rewrite_survey(struct slice cubin, struct coverage *coverage, bool *unknown_sm, struct error *err)
{
	const struct rewrite_options defaults = {0};
	struct program program = {0};
	struct plan plan = {0};
	struct cubin opened;

	*coverage = (struct coverage){0};
	bool done = cubin_open(&opened, cubin, err) && program_analyse(&program, &opened, err);
	*unknown_sm = !done && has_unknown_sm(cubin);
	if (done && opened.elf.header.e_type == ET_REL)
		survey_object(&program);
	else if (done)
		done = plan_make(&plan, &program, &defaults, err);
	for (size_t i = 0; done && i < program.sites.count; i++)
		if (program.sites.items[i].outcome == OUTCOME_PROTECTED)
			program.sites.items[i].outcome = OUTCOME_PROTECTABLE;
	done = done && program_summarise(&program, coverage, err);
	plan_free(&plan);
	program_free(&program);
	cubin_close(&opened);
	return done;
}

static bool describe(struct rewrite *rewrite, const struct rewrite_options *options, struct error *err)
{
	bool needs_points = options->level != LEVEL_NONE || options->keeps_graphs;

	if (!needs_points && !options->identifies_kernels) {
		rewrite->kernels.launches_children = launches_children(rewrite->program.cubin);
		return true;
	}
	return ((!needs_points || points_find(&rewrite->points, &rewrite->program)) &&
	        describe_kernels(&rewrite->kernels, &rewrite->program, needs_points ? &rewrite->points : NULL,
	                         options->keeps_graphs)) ||
	       FAIL_NO_MEMORY(err);
}

static bool make_plan(struct rewrite *rewrite, const struct rewrite_options *options, struct error *err)
{
	if (options->level == LEVEL_NONE)
		return plan_make(&rewrite->plan, &rewrite->program, options, err);
	return plan_make_traced(&rewrite->plan, &rewrite->program, &rewrite->points, &rewrite->kernels,
	                        options, err);
}

struct rewrite *rewrite_new(struct slice cubin, const struct rewrite_options *options, struct error *err)
{
	struct rewrite *rewrite = calloc(1, sizeof(*rewrite));
	struct cubin opened;

	if (!rewrite) {
		(void)FAIL_NO_MEMORY(err);
		return NULL;
	}
	bool done = cubin_open(&opened, cubin, err) && program_analyse(&rewrite->program, &opened, err) &&
	            describe(rewrite, options, err) && make_plan(rewrite, options, err) &&
	            (!rewrite->plan.changes_code || patch_cubin(&rewrite->plan, &rewrite->patched, err)) &&
	            program_summarise(&rewrite->program, &rewrite->coverage, err);
	if (done && options->level != LEVEL_NONE)
		tracing_report(&rewrite->plan, options, &rewrite->coverage);
	rewrite->program.cubin = NULL;
	points_free(&rewrite->points);
	cubin_close(&opened);
	if (done)
		return rewrite;
	rewrite_free(rewrite);
	return NULL;
}

void rewrite_free(struct rewrite *rewrite)
{
	if (!rewrite)
		return;
	patched_cubin_free(&rewrite->patched);
	coverage_free(&rewrite->coverage);
	kernel_list_free(&rewrite->kernels);
	plan_free(&rewrite->plan);
	program_free(&rewrite->program);
	free(rewrite);
}

const struct coverage *rewrite_coverage(const struct rewrite *rewrite)
{
	return &rewrite->coverage;
}

const struct kernel_list *rewrite_kernels(const struct rewrite *rewrite)
{
	return &rewrite->kernels;
}

struct stack_need rewrite_stack_need(const struct rewrite *rewrite)
{
	return rewrite->plan.stack_need;
}

size_t rewrite_size(const struct rewrite *rewrite)
{
	return rewrite->patched.bytes.size;
}

void rewrite_bind(const struct rewrite *rewrite, const struct binding *binding, uint8_t *out)
{
	if (!rewrite_size(rewrite))
		return;
	memcpy(out, rewrite->patched.bytes.data, rewrite_size(rewrite));
	for (size_t i = 0; i < rewrite->patched.holes.count; i++) {
		const struct open_hole *open = &rewrite->patched.holes.items[i];
		uint32_t value = hole_value(binding, open->hole);

		memcpy(out + open->at, &value, sizeof(value));
	}
}

bool rewrite_explain(const struct rewrite *rewrite, const struct binding *binding,
                     const struct violation_record *record, struct violation_facts *facts)
{
	return explain_violation(&rewrite->plan, &rewrite->coverage, binding, record, facts);
}

bool rewrite_kernel_reaches(const struct rewrite *rewrite, uint32_t kernel, uint32_t function)
{
	const struct program *program = &rewrite->program;
	bool *reached = array_new(program->groups.count, sizeof(*reached));

	if (!reached)
		return true;
	reached[program->functions.items[kernel].group] = true;
	spread_to_callees(program, reached);
	bool reaches = reached[program->functions.items[function].group];
	free(reached);
	return reaches;
}

#include "gpu/rewrite/rewrite.h"

#include <stdlib.h>

#include "formats/code.h"
#include "gpu/analysis/describe.h"
#include "gpu/analysis/exposure.h"
#include "gpu/analysis/reach.h"
#include "gpu/analysis/summary.h"
#include "gpu/rewrite/checks/explain.h"
#include "gpu/rewrite/checks/reason.h"
#include "gpu/rewrite/checks/token.h"
#include "gpu/rewrite/hardened.h"
#include "gpu/rewrite/places/table.h"
#include "gpu/rewrite/probes/children.h"
#include "gpu/rewrite/probes/tracing.h"
#include "gpu/rewrite/state.h"

/* An object file's calls are open until it is linked, and so are its kernels' resources. */
static void survey_object(struct program *program)
{
	for (size_t i = 0; i < program->sites.count; i++) {
		struct site *site = &program->sites.items[i];

		if (site->target_source == TARGETS_PROTOTYPE &&
		    !program->functions.items[site->function].irregular) {
			site_decide(site, OUTCOME_PROTECTABLE, "its set is known once the object is linked");
			site->target_source = TARGETS_NONE;
		}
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

/* The stubs of a changed cubin would pass for the program's own code, and ours would share their slots. */
static bool analyse(struct program *program, const struct cubin *cubin, enum hardening hardened,
                    struct error *err)
{
	static const char changed[] = "the image was hardened, and its code has changed since";

	if (!program_analyse(program, cubin, err))
		return false;
	for (size_t i = 0; hardened == HARDENING_CHANGED && i < program->own_function_count; i++)
		program->functions.items[i].irregular = changed;
	for (size_t i = 0; hardened == HARDENING_CHANGED && i < program->sites.count; i++)
		if (program->sites.items[i].kind != SITE_DIRECT_CALL)
			site_decide(&program->sites.items[i], OUTCOME_UNSUPPORTED, changed);
	return true;
}

/* A kernel's outcome covers what it is allowed to reach. */
static bool summarise(struct program *program, struct coverage *coverage, struct error *err)
{
	return (reach_narrow(program) || FAIL_NO_MEMORY(err)) && program_summarise(program, coverage, err);
}

static bool survey(struct slice cubin, enum hardening hardened, struct coverage *coverage, struct error *err)
{
	static const char outdated[] = "it was hardened by an earlier release; harden it again";
	const struct rewrite_options defaults = {.treatment = TREATMENT_CHECKED(MODE_ENFORCE)};
	struct program program = {0};
	struct rewrite_plan plan = {0};
	struct cubin opened;

	bool done = cubin_open(&opened, cubin, err) && analyse(&program, &opened, hardened, err);
	if (done && opened.elf.header.e_type == ET_REL)
		survey_object(&program);
	else if (done)
		done = plan_make(&plan, &program, &defaults, err);
	for (size_t i = 0; done && plan.changes_code && i < program.sites.count; i++) {
		struct site *site = &program.sites.items[i];

		if (site->outcome == OUTCOME_PROTECTED)
			site_decide(site, OUTCOME_PROTECTABLE,
			            hardened == HARDENING_OUTDATED
			                    ? outdated
			                    : check_reason(site, plan.guards[site->function].scheme, false));
	}
	done = done && summarise(&program, coverage, err);
	if (done)
		exposures_find(&program, coverage);
	plan_free(&plan);
	program_free(&program);
	cubin_close(&opened);
	return done;
}

bool rewrite_survey(struct slice cubin, struct coverage *coverage, bool *unknown_sm, struct error *err)
{
	struct recognition seen = hardened_recognise(cubin);
	bool done = true;

	*coverage = (struct coverage){0};
	if (seen.checks) {
		*coverage = seen.checks->coverage;
		seen.checks->coverage = (struct coverage){0};
	} else {
		done = survey(seen.original, seen.hardened, coverage, err);
	}
	coverage->hardened = seen.hardened;
	*unknown_sm = !done && has_unknown_sm(cubin);
	recognition_free(&seen);
	return done;
}

static bool describe(struct rewrite *rewrite, const struct rewrite_options *options, struct error *err)
{
	bool needs_points = !options->treatment.checks || options->keeps_graphs;

	if (!needs_points && !options->identifies_kernels && !options->treatment.trace) {
		rewrite->kernels.launches_children = launches_children(rewrite->program.cubin);
		return true;
	}
	return ((!needs_points || points_find(&rewrite->points, &rewrite->program)) &&
	        describe_kernels(&rewrite->kernels, &rewrite->program, needs_points ? &rewrite->points : NULL,
	                         options->keeps_graphs)) ||
	       FAIL_NO_MEMORY(err);
}

static bool records_children(const struct rewrite *rewrite, const struct rewrite_options *options)
{
	return options->treatment.trace == LEVEL_CHECK && rewrite->kernels.launches_children;
}

static bool make_plan(struct rewrite *rewrite, const struct rewrite_options *options, struct error *err)
{
	enum level trace = options->treatment.trace;

	if (options->treatment.checks == (trace == LEVEL_FUNCTION || trace == LEVEL_BLOCK))
		return FAIL(err, "an image's transfers are either checked or traced");
	if (options->seen.find && !seen_narrow_program(&rewrite->program, &options->seen))
		return FAIL_NO_MEMORY(err);
	if (options->treatment.checks)
		return plan_make(&rewrite->plan, &rewrite->program, options, err) &&
		       (!records_children(rewrite, options) ||
		        plan_add_child_probes(&rewrite->plan, &rewrite->kernels, options, err));
	return plan_make_traced(&rewrite->plan, &rewrite->program, &rewrite->points, &rewrite->kernels,
	                        options, err);
}

struct rewrite *rewrite_as_it_is(struct slice cubin, enum hardening hardened,
                                 const struct rewrite_options *options, struct error *err)
{
	struct rewrite *rewrite = calloc(1, sizeof(*rewrite));
	struct cubin opened;

	if (!rewrite) {
		(void)FAIL_NO_MEMORY(err);
		return NULL;
	}
	bool done = cubin_open(&opened, cubin, err) && analyse(&rewrite->program, &opened, hardened, err) &&
	            describe(rewrite, options, err) && make_plan(rewrite, options, err) &&
	            (!(rewrite->plan.changes_code || places_are_wanted(&rewrite->plan)) ||
	             patch_cubin(&rewrite->plan, &rewrite->patched, err)) &&
	            summarise(&rewrite->program, &rewrite->coverage, err);
	for (size_t i = 0; done && i < rewrite->patched.stacks.count; i++)
		rewrite->coverage.functions[rewrite->patched.stacks.items[i].kernel].stack_with_stubs =
			rewrite->patched.stacks.items[i].size;
	if (done && !options->treatment.checks)
		tracing_report(&rewrite->plan, options, &rewrite->coverage);
	if (done && records_children(rewrite, options))
		children_report(&rewrite->plan, &rewrite->coverage);
	rewrite->coverage.hardened = hardened;
	rewrite->program.cubin = NULL;
	points_free(&rewrite->points);
	cubin_close(&opened);
	if (done)
		return rewrite;
	rewrite_free(rewrite);
	return NULL;
}

struct rewrite *rewrite_new(struct slice cubin, const struct rewrite_options *options, struct error *err)
{
	struct recognition seen = hardened_recognise(cubin);
	struct rewrite *rewrite = rewrite_as_it_is(seen.original, seen.hardened, options, err);

	recognition_free(&seen);
	return rewrite;
}

void rewrite_free(struct rewrite *rewrite)
{
	if (!rewrite)
		return;
	line_table_free(rewrite->lines);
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

const struct code_patch *rewrite_patches(const struct rewrite *rewrite, size_t *count)
{
	*count = rewrite->patched.patches.count;
	return rewrite->patched.patches.items;
}

size_t rewrite_size(const struct rewrite *rewrite)
{
	return rewrite->patched.bytes.size;
}

const struct line_table *rewrite_lines(struct rewrite *rewrite)
{
	if (!rewrite->has_read_lines)
		rewrite->lines = line_table_new(buffer_slice(&rewrite->patched.bytes));
	rewrite->has_read_lines = true;
	return rewrite->lines;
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

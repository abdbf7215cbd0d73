/* A header, then the coverage and the kernels, then what only a patched image has: its bytes, its holes, and
 * those of the program's tables that explain a violation. A restored coverage keeps a copy of the first part,
 * since its texts lie there. */
#include "gpu/rewrite/saved.h"

#include <stdlib.h>

#include "gpu/rewrite/checks/token.h"
#include "gpu/rewrite/codec.h"
#include "gpu/rewrite/state.h"

enum { MAGIC = 0x57524757 /* "WGRW" */, VERSION = 1 };

struct header {
	uint32_t magic;
	uint32_t version;
	uint64_t summary_size;
};

static void pass_coverage(struct codec *codec, struct coverage *coverage)
{
	CODEC_NUMBER(codec, coverage->sm, UINT16_MAX);
	CODEC_NUMBER(codec, coverage->linked, true);
	CODEC_NUMBER(codec, coverage->hardened, HARDENING_CHANGED);
	CODEC_ARRAY(codec, coverage->functions, coverage->function_count);
	for (size_t i = 0; i < coverage->function_count; i++) {
		struct coverage_function *function = &coverage->functions[i];
		bool follows = i && codec->out && strcmp(function->section, function[-1].section) == 0;

		if (codec_number(codec, follows, i > 0))
			CODEC_FIELD(codec, function->section, function[-1].section);
		else
			codec_text(codec, &function->section);
		codec_text(codec, &function->name);
		CODEC_NUMBER(codec, function->section_index, UINT32_MAX);
		CODEC_NUMBER(codec, function->offset, UINT32_MAX);
		CODEC_NUMBER(codec, function->is_kernel, true);
		CODEC_NUMBER(codec, function->no_surface, true);
		CODEC_INDEX(codec, function->outcome, OUTCOME_COUNT);
		codec_phrase(codec, &function->reason);
		CODEC_NUMBER(codec, function->stack, UINT32_MAX);
		CODEC_NUMBER(codec, function->stack_with_stubs, UINT32_MAX);
	}
	CODEC_ARRAY(codec, coverage->sites, coverage->site_count);
	for (size_t i = 0; i < coverage->site_count; i++) {
		struct coverage_site *site = &coverage->sites[i];

		CODEC_INDEX(codec, site->function, coverage->function_count);
		CODEC_NUMBER(codec, site->offset, UINT32_MAX);
		CODEC_INDEX(codec, site->kind, SITE_KIND_COUNT);
		CODEC_INDEX(codec, site->outcome, OUTCOME_COUNT);
		codec_phrase(codec, &site->reason);
		CODEC_INDEX(codec, site->target_source, TARGET_SOURCE_COUNT);
		CODEC_NUMBER(codec, site->target_count, UINT32_MAX);
	}
}

static void pass_kernel(struct codec *codec, struct kernel_description *kernel,
                        const struct coverage *coverage)
{
	const char *symbol = kernel->symbol;

	CODEC_INDEX(codec, kernel->function, coverage->function_count);
	codec->last_text = codec->in.failed ? NULL : coverage->functions[kernel->function].name;
	codec_text(codec, &symbol);
	if (!codec->out && !(kernel->symbol = strdup(symbol)))
		codec->in.failed = true;
	codec_bytes(codec, &kernel->identity, sizeof(kernel->identity));
	CODEC_NUMBER(codec, kernel->traced, true);
	CODEC_ARRAY(codec, kernel->places.items, kernel->places.count);
	for (size_t i = 0; i < kernel->places.count; i++) {
		CODEC_NUMBER(codec, kernel->places.items[i].key, UINT64_MAX);
		CODEC_NUMBER(codec, kernel->places.items[i].place, UINT32_MAX);
	}
	codec_buffer(codec, &kernel->codes);
	CODEC_NUMBER(codec, kernel->hint.count, HINT_PARAMETERS);
	for (size_t i = 0; i < kernel->hint.count; i++) {
		CODEC_NUMBER(codec, kernel->hint.parameters[i].offset, UINT16_MAX);
		CODEC_NUMBER(codec, kernel->hint.parameters[i].size, UINT16_MAX);
	}
}

static void pass_summary(struct codec *codec, struct rewrite *rewrite)
{
	struct kernel_list *list = &rewrite->kernels;

	pass_coverage(codec, &rewrite->coverage);
	CODEC_NUMBER(codec, rewrite->plan.stack_need.fixed, UINT32_MAX);
	CODEC_NUMBER(codec, rewrite->plan.stack_need.per_256, UINT32_MAX);
	CODEC_NUMBER(codec, list->launches_children, true);
	CODEC_ARRAY(codec, list->kernels.items, list->kernels.count);
	for (size_t i = 0; i < list->kernels.count; i++)
		pass_kernel(codec, &list->kernels.items[i], &rewrite->coverage);
}

static void pass_patch(struct codec *codec, struct code_patch *patch, const struct coverage *coverage)
{
	CODEC_INDEX(codec, patch->function, coverage->function_count);
	CODEC_NUMBER(codec, patch->site, UINT32_MAX);
	codec->in.failed |= patch->site != PATCH_AT_ENTRY && patch->site >= coverage->site_count;
	CODEC_NUMBER(codec, patch->stub_offset, UINT32_MAX);
	CODEC_NUMBER(codec, patch->stub_size, UINT32_MAX);
	codec_bytes(codec, patch->original, sizeof(patch->original));
	codec_bytes(codec, patch->replacement, sizeof(patch->replacement));
}

static void pass_patched(struct codec *codec, struct patched_cubin *patched, const struct coverage *coverage)
{
	codec_buffer(codec, &patched->bytes);
	CODEC_ARRAY(codec, patched->patches.items, patched->patches.count);
	for (size_t i = 0; i < patched->patches.count; i++)
		pass_patch(codec, &patched->patches.items[i], coverage);
	CODEC_ARRAY(codec, patched->places.items, patched->places.count);
	for (size_t i = 0; i < patched->places.count; i++) {
		CODEC_INDEX(codec, patched->places.items[i].function, coverage->function_count);
		CODEC_NUMBER(codec, patched->places.items[i].stubs, UINT32_MAX);
	}
	CODEC_ARRAY(codec, patched->holes.items, patched->holes.count);
	for (size_t i = 0; i < patched->holes.count; i++) {
		struct open_hole *open = &patched->holes.items[i];

		CODEC_NUMBER(codec, open->at, UINT64_MAX);
		CODEC_NUMBER(codec, open->hole.kind, HOLE_KEY);
		CODEC_INDEX(codec, open->hole.argument,
		            open->hole.kind == HOLE_KEY ? COUNT_OF((struct binding){0}.key)
		                                        : UINT64_C(1) << 32);
		codec->in.failed |= !slice_holds(buffer_slice(&patched->bytes), open->at, sizeof(uint32_t));
	}
}

static void pass_run(struct codec *codec, struct run *run, size_t count)
{
	CODEC_NUMBER(codec, run->first, count);
	CODEC_NUMBER(codec, run->count, count - run->first);
}

static void pass_site(struct codec *codec, struct site *site, const struct program *program)
{
	CODEC_INDEX(codec, site->function, program->own_function_count);
	CODEC_NUMBER(codec, site->index, UINT32_MAX);
	CODEC_INDEX(codec, site->kind, SITE_KIND_COUNT);
	CODEC_NUMBER(codec, site->is_branch, true);
	CODEC_NUMBER(codec, site->transfer.absolute, true);
	CODEC_NUMBER(codec, site->transfer.base, UINT64_MAX);
	CODEC_INDEX(codec, site->target_source, TARGET_SOURCE_COUNT);
	pass_run(codec, &site->targets, program->targets.count);
	FOR_RUN (t, site_callees(site))
		codec->in.failed |= program->targets.items[t] >= program->functions.count;
	CODEC_NUMBER(codec, site->unseen.count, site->targets.count);
	if (codec->in.failed || !site_is_narrowed(site))
		return;
	CODEC_NUMBER(codec, site->unseen.first, program->targets.count - site->targets.count);
	FOR_RUN (t, ((struct run){site->unseen.first, site_is_call(site) ? site->targets.count : 0}))
		codec->in.failed |= program->targets.items[t] >= program->functions.count;
}

static size_t count_callers(const struct program *program)
{
	size_t count = 0;

	for (size_t i = 0; i < program->functions.count; i++)
		count += program->functions.items[i].callers.count;
	return count;
}

/* Only as much of the program is kept as explain_violation() and rewrite_kernel_reaches() read. */
static void pass_program(struct codec *codec, struct program *program)
{
	size_t callers = codec_array(codec, &program->callers, count_callers(program), sizeof(uint32_t));

	CODEC_ARRAY(codec, program->functions.items, program->functions.count);
	CODEC_NUMBER(codec, program->own_function_count, program->functions.count);
	CODEC_NUMBER(codec, program->groups.count, program->functions.count);
	if (codec_array(codec, &program->members, program->functions.count, sizeof(uint32_t)) !=
	    program->functions.count)
		codec->in.failed = true;
	for (size_t i = 0; !codec->in.failed && i < program->functions.count; i++) {
		struct function *function = &program->functions.items[i];

		CODEC_NUMBER(codec, function->section, UINT32_MAX);
		CODEC_NUMBER(codec, function->begin, UINT32_MAX);
		CODEC_NUMBER(codec, function->end, UINT32_MAX / INSTRUCTION_SIZE);
		CODEC_NUMBER(codec, function->code, UINT32_MAX);
		CODEC_INDEX(codec, function->group, program->groups.count);
		pass_run(codec, &function->callers, callers);
		CODEC_INDEX(codec, program->members[i], program->functions.count);
	}
	CODEC_ARRAY(codec, program->targets.items, program->targets.count);
	for (size_t i = 0; i < program->targets.count; i++)
		CODEC_NUMBER(codec, program->targets.items[i], UINT32_MAX);
	CODEC_ARRAY(codec, program->sites.items, program->sites.count);
	for (size_t i = 0; i < program->sites.count; i++)
		pass_site(codec, &program->sites.items[i], program);
	for (size_t i = 0; i < callers; i++)
		CODEC_INDEX(codec, program->callers[i], program->sites.count);
}

static bool has_checks(const struct coverage *coverage)
{
	for (size_t i = 0; i < coverage->site_count; i++)
		if (coverage->sites[i].outcome == OUTCOME_PROTECTED)
			return true;
	return false;
}

static void pass_plan(struct codec *codec, struct rewrite *rewrite)
{
	struct program *program = &rewrite->program;
	struct rewrite_plan *plan = &rewrite->plan;

	CODEC_FIELD(codec, plan->program, program);
	pass_program(codec, program);
	size_t count = codec_array(codec, &plan->guards, program->own_function_count, sizeof(*plan->guards));

	for (size_t i = 0; i < count; i++)
		CODEC_NUMBER(codec, plan->guards[i].scheme, SCHEME_TOKEN);
	codec->in.failed |= count != program->own_function_count ||
	                    count != rewrite->coverage.function_count ||
	                    program->sites.count != rewrite->coverage.site_count;
}

static void pass_rest(struct codec *codec, struct rewrite *rewrite)
{
	for (size_t i = 0; i < rewrite->kernels.kernels.count; i++)
		codec_buffer(codec, &rewrite->kernels.kernels.items[i].graph);
	pass_patched(codec, &rewrite->patched, &rewrite->coverage);
	if (has_checks(&rewrite->coverage))
		pass_plan(codec, rewrite);
}

void rewrite_save(const struct rewrite *rewrite, struct buffer *out)
{
	struct rewrite *walked = (struct rewrite *)rewrite; /* a codec that writes changes nothing */
	struct header header = {MAGIC, VERSION, 0};
	struct codec codec = {.out = out};
	size_t start = out->size;

	buffer_append(out, &header, sizeof(header));
	pass_summary(&codec, walked);
	header.summary_size = out->size - start - sizeof(header);
	buffer_patch(out, start, &header, sizeof(header));
	pass_rest(&codec, walked);
	out->failed |= codec.in.failed;
	free(codec.phrases.items);
}

static bool read_part(struct slice part, void (*pass)(struct codec *, struct rewrite *),
                      struct rewrite *rewrite)
{
	struct codec codec = {.in.bytes = part};

	pass(&codec, rewrite);
	free(codec.phrases.items);
	return cursor_is_done(&codec.in);
}

static bool restore(struct rewrite *rewrite, struct slice bytes, struct error *err)
{
	struct header header;
	struct slice summary;
	struct slice rest;

	if (!slice_read(bytes, 0, &header, sizeof(header)) || header.magic != MAGIC)
		return FAIL(err, "it is no saved rewrite");
	if (header.version != VERSION)
		return FAIL(err, "the rewrite is of version %u, not %d", header.version, VERSION);
	if (!header.summary_size || !slice_part(bytes, sizeof(header), header.summary_size, &summary) ||
	    !slice_part(bytes, sizeof(header) + summary.size, bytes.size - sizeof(header) - summary.size,
	                &rest))
		return FAIL(err, "the rewrite is cut short");
	if (!(rewrite->coverage.strings = malloc(summary.size)))
		return FAIL_NO_MEMORY(err);
	summary.data = memcpy(rewrite->coverage.strings, summary.data, summary.size);
	return (read_part(summary, pass_summary, rewrite) && read_part(rest, pass_rest, rewrite)) ||
	       FAIL(err, "the rewrite is damaged");
}

struct rewrite *rewrite_restore(struct slice bytes, struct error *err)
{
	struct rewrite *rewrite = calloc(1, sizeof(*rewrite));

	if ((rewrite || FAIL_NO_MEMORY(err)) && restore(rewrite, bytes, err))
		return rewrite;
	rewrite_free(rewrite);
	return NULL;
}

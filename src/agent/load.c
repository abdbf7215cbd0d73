/* The driver gets only what we picked and judged. If any device would run something else, such as PTX that
 * we cannot compile, the whole image is uncovered: we cannot tell on which device a kernel will run. */
#include "agent/load.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

#include "agent/bundle.h"
#include "image/select.h"

/* From here on the driver may rebuild a cubin for a sibling SM from a second form, without our checks. */
enum { FIRST_REBUILT_SM = 100 };

struct making {
	struct store *store;
	const struct load_target *target;
	struct kernel_counter counter;
	struct load *load;
	struct selection selections[WIRE_MAX_SMS]; /* of each variant */
	bool exhausted;
};

static bool can_use(const struct selection *selection, uint32_t flags, unsigned sm, struct error *err)
{
	if (selection->kind == CODE_LTO)
		return FAIL(err, "its image holds only LTO code for sm_%u, which the driver compiles", sm);
	if (selection->kind == CODE_UNKNOWN)
		return FAIL(err, "its image holds code of an unknown kind for sm_%u", sm);
	if (selection->kind == CODE_PTX && (flags & TARGET_NEEDS_LINK))
		return FAIL(err, "its image is PTX that the driver must link; build it for sm_%u", sm);
	if (selection->kind == CODE_PTX && (flags & TARGET_NO_JIT))
		return FAIL(err, "its image is PTX, and CUDA_DISABLE_PTX_JIT is set");
	return true;
}

static bool is_new(const struct load *load, const struct stored *stored)
{
	for (size_t i = 0; i < load->variant_count; i++)
		if (load->variants[i].stored == stored)
			return false;
	return true;
}

/* Takes over the selection if it adds a variant. */
static bool add_variant(struct making *making, struct selection *selection, unsigned sm, struct error *err)
{
	struct load *load = making->load;
	struct variant variant = {.arch = selection->arch};
	bool is_ptx = selection->kind == CODE_PTX;
	struct ptxas_job job;

	if (is_ptx) {
		if (!ptxas_plan(&job, selection, sm, &making->target->jit, err))
			return false;
		variant.arch = job.arch;
	}
	if (sm >= FIRST_REBUILT_SM && variant.arch.sm != sm)
		return FAIL(
			err,
			"its cubin is for sm_%u, and the driver may rebuild it for sm_%u; build it for sm_%u",
			variant.arch.sm, sm, sm);
	variant.stored = store_get(making->store, selection->bytes, is_ptx ? &job : NULL, &variant.reused);
	making->exhausted = !variant.stored;
	if (!variant.stored)
		return FAIL_NO_MEMORY(err);
	if (!is_new(load, variant.stored)) {
		store_release(making->store, variant.stored);
		return true;
	}
	making->selections[load->variant_count] = *selection;
	*selection = (struct selection){0};
	load->variants[load->variant_count++] = variant;
	return variant.stored->rewrite || FAIL(err, "%s", variant.stored->failure.cause);
}

static bool add_device(struct making *making, struct slice image, unsigned sm, struct error *err)
{
	uint32_t flags = making->target->flags;
	struct selection selection;
	bool added;

	if (!select_code(image, sm, flags & TARGET_FORCE_PTX, &selection, err)) {
		error_add_context(err, "its image cannot be read at offset %" PRIu64,
		                  err->has_offset ? err->offset : 0);
		return false;
	}
	added = selection.kind == CODE_NONE ||
	        (can_use(&selection, flags, sm, err) && add_variant(making, &selection, sm, err));
	selection_free(&selection);
	return added;
}

static bool bind(struct making *making, size_t index, struct buffer *output)
{
	struct variant *variant = &making->load->variants[index];
	const struct stored *stored = variant->stored;
	struct binding *binding = &variant->binding;
	struct slice cubin =
		stored->compiled.size ? buffer_slice(&stored->compiled) : making->selections[index].bytes;
	size_t size = rewrite_size(stored->rewrite);
	uint32_t kernels = (uint32_t)rewrite_kernels(stored->rewrite)->kernels.count;
	uint8_t *room;

	*binding = (struct binding){making->target->ring, .image = making->load->id + (uint32_t)index,
	                            .trace = making->target->trace, .counters = making->target->counters};
	binding->first_kernel = making->counter.take(making->counter.context, kernels) & TRACE_NUMBER_MASK;
	if (making->load->variant_count > 1)
		bundle_begin_cubin(output, variant->arch, size ? size : cubin.size);
	if (!size) {
		buffer_append(output, cubin.data, cubin.size);
		return true;
	}
	room = buffer_extend(output, size);
	if (!room || getrandom(binding->key, sizeof(binding->key), 0) != sizeof(binding->key))
		return false;
	rewrite_bind(stored->rewrite, binding, room);
	return true;
}

struct load *load_new(struct store *store, uint32_t id, struct slice image, const struct load_target *target,
                      struct kernel_counter counter, struct buffer *output)
{
	struct load *load = calloc(1, sizeof(*load));
	struct making making = {store, target, counter, .load = load};
	bool covered = true;

	if (!load)
		return NULL;
	load->id = id;
	for (uint32_t i = 0; covered && i < target->sm_count && i < WIRE_MAX_SMS; i++)
		covered = add_device(&making, image, target->sms[i], &load->uncovered);
	if (!covered)
		load_drop_variants(store, load);
	else if (!load->variant_count)
		error_set(&load->uncovered, "its image holds no code that we know to fit sm_%u",
		          target->sms[0]);
	for (size_t i = 0; i < load->variant_count; i++)
		making.exhausted |= !bind(&making, i, output);
	if (load->variant_count > 1)
		bundle_end(output);
	for (size_t i = 0; i < WIRE_MAX_SMS; i++)
		selection_free(&making.selections[i]);
	if (!making.exhausted && !output->failed)
		return load;
	load_free(store, load);
	return NULL;
}

void load_drop_variants(struct store *store, struct load *load)
{
	while (load->variant_count)
		store_release(store, load->variants[--load->variant_count].stored);
}

void load_free(struct store *store, struct load *load)
{
	load_drop_variants(store, load);
	free(load);
}

bool load_is_checked(const struct load *load)
{
	for (size_t i = 0; i < load->variant_count; i++)
		if (rewrite_size(load->variants[i].stored->rewrite))
			return true;
	return false;
}

struct stack_need load_stack_need(const struct load *load)
{
	struct stack_need most = {0, 0};

	for (size_t i = 0; i < load->variant_count; i++) {
		struct stack_need need = rewrite_stack_need(load->variants[i].stored->rewrite);

		most.fixed = need.fixed > most.fixed ? need.fixed : most.fixed;
		most.per_256 = need.per_256 > most.per_256 ? need.per_256 : most.per_256;
	}
	return most;
}

bool variant_find_kernel(const struct variant *variant, const char *symbol, uint32_t *index)
{
	const struct coverage *coverage = rewrite_coverage(variant->stored->rewrite);

	for (*index = 0; *index < coverage->function_count; (*index)++)
		if (coverage->functions[*index].is_kernel &&
		    strcmp(coverage->functions[*index].name, symbol) == 0)
			return true;
	return false;
}

static const struct coverage_function *worse(const struct coverage_function *a,
                                             const struct coverage_function *b)
{
	static const int badness[OUTCOME_COUNT] = {
		[OUTCOME_NO_SURFACE] = 0,  [OUTCOME_FIXED_EDGE] = 1,  [OUTCOME_PROVEN] = 2,
		[OUTCOME_PROTECTED] = 3,   [OUTCOME_PROTECTABLE] = 3, [OUTCOME_PROFILE_EXCLUDED] = 4,
		[OUTCOME_UNSUPPORTED] = 5, [OUTCOME_FALLBACK] = 6,
	};

	return !a || badness[b->outcome] > badness[a->outcome] ? b : a;
}

unsigned load_judge_kernel(const struct load *load, const char *symbol, const char **reason)
{
	const struct coverage_function *worst = NULL;

	for (size_t i = 0; i < load->variant_count; i++) {
		const struct stored *stored = load->variants[i].stored;
		const struct coverage *coverage = rewrite_coverage(stored->rewrite);
		bool launches_children = rewrite_kernels(stored->rewrite)->launches_children;
		uint32_t index;

		if (!variant_find_kernel(&load->variants[i], symbol, &index))
			continue;
		worst = worse(worst, &coverage->functions[index]);
		/* We do not see launches from the device, so any kernel of such an image may run. */
		for (size_t j = 0; launches_children && j < coverage->function_count; j++)
			if (coverage->functions[j].is_kernel &&
			    outcome_is_uncovered(coverage->functions[j].outcome))
				worst = worse(worst, &coverage->functions[j]);
	}
	if (worst) {
		*reason = worst->reason;
		return worst->outcome;
	}
	*reason = load->variant_count ? "the analysis found no such kernel in its image"
	                              : load->uncovered.cause;
	return OUTCOME_FALLBACK;
}

#include "prepare/rewriter.h"

#include "gpu/rewrite/saved.h"
#include "model/targets.h"

_Static_assert(sizeof(struct rewrite_label) == 5 * sizeof(struct sha256) + 48, "a label has no padding");

/* The context of the two callbacks that rewrite_new() is given. */
struct subject {
	const struct rewriter *rewriter;
	const struct sha256 *image;
};

struct rewriter rewriter_for(struct cache *cache, const struct rewrite_options *options,
                             const struct exclusions *exclusions, const struct model *model)
{
	const struct treatment treatment = options->treatment;
	struct rewriter rewriter = {cache,
	                            {.exclusions = exclusions->digest,
	                             .profile = options->profile,
	                             .treatment = {treatment.on_failure, (uint16_t)treatment.trace,
	                                           treatment.checks && treatment.trace},
	                             .ring_size = treatment.trace ? options->ring_size : 0,
	                             .identifies_kernels = options->identifies_kernels,
	                             .keeps_graphs = options->keeps_graphs},
	                            .exclusions = exclusions,
	                            .model = model};

	if (model)
		rewriter.recipe.policy = model_digest(model);
	rewriter.knows_build = cache_own_build(&rewriter.recipe.build);
	return rewriter;
}

struct rewrite_label rewriter_label(const struct rewriter *rewriter, const struct code *code)
{
	struct rewrite_label label = {rewriter->recipe, .sm = code->arch.sm,
	                              .suffix = (uint8_t)code->arch.suffix};

	label.recipe.stored = sha256_of(code->stored);
	label.recipe.size = code->size;
	label.recipe.packing = code->packing;
	return label;
}

struct cache_key recipe_key(const struct cache_recipe *recipe)
{
	return (struct cache_key){CACHED_REWRITE,
	                          sha256_of((struct slice){(const uint8_t *)recipe, sizeof(*recipe)})};
}

struct treatment recipe_treatment(const struct cache_recipe *recipe)
{
	const struct stored_treatment *stored = &recipe->treatment;

	return (struct treatment){!stored->trace || stored->checks_too, stored->trace, stored->on_failure};
}

bool label_of_entry(const struct cache_key *key, const struct cache_entry *entry, struct rewrite_label *label)
{
	if (entry->note.size != sizeof(*label) || !slice_read(entry->note, 0, label, sizeof(*label)))
		return false;
	struct cache_key claimed = recipe_key(&label->recipe);

	return sha256_equal(&claimed.digest, &key->digest);
}

struct rewrite *rewriter_recall(const struct rewriter *rewriter, struct rewrite_label *label)
{
	struct cache_key key = recipe_key(&label->recipe);
	struct rewrite *rewrite = NULL;
	struct rewrite_label found;
	struct cache_entry entry;
	struct error ignored;

	if (!rewriter->knows_build || !cache_read(rewriter->cache, &key, &entry))
		return NULL;
	if (label_of_entry(&key, &entry, &found) && (rewrite = rewrite_restore(entry.code, &ignored)))
		label->image = found.image;
	buffer_free(&entry.file);
	return rewrite;
}

static bool excludes_kernel(const char *symbol, void *context)
{
	return exclusions_match(((const struct subject *)context)->rewriter->exclusions, symbol);
}

static bool knows_kernel(const struct sha256 *identity, void *context)
{
	const struct subject *subject = context;

	return model_knows_kernel(subject->rewriter->model, identity, subject->image);
}

/* The options come from the recipe, so none can be left out of the key. */
struct rewrite *rewriter_make(const struct rewriter *rewriter, struct rewrite_label *label,
                              struct slice cubin, struct error *err)
{
	const struct cache_recipe *recipe = &label->recipe;
	struct subject subject = {rewriter, &label->image};
	bool traces_only_known = rewriter->model && !recipe_treatment(recipe).checks && !recipe->keeps_graphs;
	const struct rewrite_options options = {
		.profile = recipe->profile,
		.treatment = recipe_treatment(recipe),
		.excludes_kernel = rewriter->exclusions->patterns.count ? excludes_kernel : NULL,
		.context = &subject,
		.seen = rewriter->model ? model_seen_sets(rewriter->model) : (struct seen_sets){0},
		.identifies_kernels = recipe->identifies_kernels,
		.keeps_graphs = recipe->keeps_graphs,
		.ring_size = recipe->ring_size,
		.knows_kernel = traces_only_known ? knows_kernel : NULL,
	};

	label->image = recipe->packing == PACKING_NONE ? recipe->stored : sha256_of(cubin);
	return rewrite_new(cubin, &options, err);
}

bool rewriter_remember(const struct rewriter *rewriter, const struct rewrite_label *label,
                       const struct rewrite *rewrite, struct error *err)
{
	struct cache_key key = recipe_key(&label->recipe);
	struct buffer saved = {0};

	if (!cache_prepare(rewriter->cache->folder, err))
		return false;
	if (!rewriter->knows_build)
		return FAIL(err, "this WarpGuard was linked with no build id");
	rewrite_save(rewrite, &saved);
	bool written = (!saved.failed || FAIL_NO_MEMORY(err)) &&
	               cache_write(rewriter->cache, &key, buffer_slice(&saved),
	                           (struct slice){(const uint8_t *)label, sizeof(*label)}, err);
	buffer_free(&saved);
	return written;
}

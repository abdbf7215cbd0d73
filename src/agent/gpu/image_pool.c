#include "agent/gpu/image_pool.h"

#include <inttypes.h>
#include <stdlib.h>

#include "model/targets.h"
#include "prepare/rewriter.h"

/* Bounds on what is kept while no process has it loaded. */
enum { IDLE_ENTRIES = 256, IDLE_BYTES = 64 << 20, BYTES_PER_FUNCTION = 512 };

struct image_pool {
	struct reporter *reporter;
	const char *program; /* of the command, beside which a ptxas may lie */
	const atomic_bool *stop;
	struct rewriter rewriter;
	atomic_bool warned[CACHE_KIND_COUNT];

	pthread_mutex_t lock; /* of all below */
	pthread_cond_t made;
	LIST_HEAD(, pooled_image) entries; /* the one released last comes first */
	ptxas_list compilers;
	bool searched;
};

static struct rewriter rewriter_as_wanted(const struct agent_options *wanted, struct cache *cache)
{
	bool takes_any =
		wanted->learns || (wanted->treatment.trace && model_needs_provers_graphs(wanted->model));
	const struct rewrite_options options = {
		.profile = wanted->profile,
		.treatment = wanted->treatment,
		.identifies_kernels = wanted->model != NULL,
		.keeps_graphs = takes_any,
		.ring_size = wanted->ring_size,
	};
	bool narrows = wanted->model && !wanted->learns && model_seen_sets(wanted->model).find;
	bool needs_model = narrows || (!wanted->treatment.checks && !takes_any);

	return rewriter_for(cache, &options, &wanted->exclusions, needs_model ? wanted->model : NULL);
}

struct image_pool *image_pool_new(const struct agent_options *options, struct reporter *reporter,
                                  struct cache *cache, const atomic_bool *stop)
{
	struct image_pool *pool = malloc(sizeof(*pool));

	if (pool)
		*pool = (struct image_pool){reporter,
		                            options->command[0],
		                            stop,
		                            rewriter_as_wanted(options, cache),
		                            .lock = PTHREAD_MUTEX_INITIALIZER,
		                            .made = PTHREAD_COND_INITIALIZER};
	return pool;
}

static void pooled_image_free(struct pooled_image *pooled)
{
	if (pooled->rewrite)
		rewrite_free(pooled->rewrite);
	free(pooled->names.items);
	buffer_free(&pooled->compiled);
	buffer_free(&pooled->log);
	free(pooled);
}

void image_pool_free(struct image_pool *pool)
{
	if (!pool)
		return;
	for (struct pooled_image *pooled = LIST_FIRST(&pool->entries), *next; pooled; pooled = next) {
		next = LIST_NEXT(pooled, link);
		pooled_image_free(pooled);
	}
	ptxas_list_free(&pool->compilers);
	free(pool);
}

/* Warns that an entry cannot be cached, once for each kind. */
static void warn(struct image_pool *pool, enum cache_kind kind, const struct error *err)
{
	if (atomic_exchange(&pool->warned[kind], true))
		return;
	reporter_lock(pool->reporter);
	run_result_warning(pool->reporter->result, "%s cannot be cached: %s",
	                   kind == CACHED_CUBIN ? "compiled PTX" : "GPU patches", err->cause);
	reporter_unlock(pool->reporter);
}

static bool recall_compiled(const struct image_pool *pool, const struct cache_key *key,
                            struct pooled_image *pooled)
{
	struct cache_entry entry;

	if (!cache_read(pool->rewriter.cache, key, &entry))
		return false;
	buffer_append(&pooled->compiled, entry.code.data, entry.code.size);
	buffer_append(&pooled->log, entry.note.data, entry.note.size);
	buffer_free(&entry.file);
	return !pooled->compiled.failed && !pooled->log.failed;
}

static bool recall_or_compile(struct image_pool *pool, const char *path, const struct ptxas_job *job,
                              struct pooled_image *pooled, struct error *err)
{
	struct cache_key key = {CACHED_CUBIN, ptxas_cache_key(path, job)};
	struct error unsaved;

	if (recall_compiled(pool, &key, pooled))
		return true;
	if (!ptxas_run(path, job, pool->stop, &pooled->compiled, &pooled->log, err))
		return false;
	if (!cache_write(pool->rewriter.cache, &key, buffer_slice(&pooled->compiled),
	                 buffer_slice(&pooled->log), &unsaved))
		warn(pool, CACHED_CUBIN, &unsaved);
	return true;
}

/* A driver loads the cubins of its own major release of CUDA, and of earlier ones. */
static bool suits_driver(const char *path, const struct ptxas_job *job, const struct buffer *cubin,
                         struct error *err)
{
	unsigned major = code_major_release(buffer_slice(cubin));

	return !job->driver_major || major <= job->driver_major ||
	       FAIL(err, "%s is of CUDA %u, too new for the driver; put one of CUDA %u on PATH", path, major,
	            job->driver_major);
}

/* Tries each ptxas in turn: an older one may not know this PTX, or this GPU, and a newer one may be too new
 * for the driver. */
static bool compile(struct image_pool *pool, const struct ptxas_job *job, struct pooled_image *pooled)
{
	(void)pthread_mutex_lock(&pool->lock);
	if (!pool->searched)
		ptxas_find(&pool->compilers, pool->program);
	pool->searched = true;
	(void)pthread_mutex_unlock(&pool->lock);
	error_set(&pooled->failure,
	          "its image is PTX, and no ptxas was found to compile it; put one on PATH");
	for (size_t i = 0; i < pool->compilers.count; i++) {
		const char *path = pool->compilers.items[i];
		const struct user *user = pool->reporter->options->user;
		struct error err;

		if (user && user_may_change(user, path)) {
			error_set(&pooled->failure,
			          "its image is PTX, and %s is not run, since the user of --user could "
			          "change it",
			          path);
			continue;
		}

		if (recall_or_compile(pool, path, job, pooled, &err) &&
		    suits_driver(path, job, &pooled->compiled, &err))
			return true;
		if (i == 0)
			error_set(&pooled->failure, "its image is PTX that did not compile: %s", err.cause);
		buffer_free(&pooled->compiled);
		buffer_free(&pooled->log);
	}
	return false;
}

static size_t weight_of(const struct rewrite *rewrite)
{
	const struct coverage *coverage = rewrite_coverage(rewrite);
	const struct kernel_list *list = rewrite_kernels(rewrite);
	size_t weight = rewrite_size(rewrite) + coverage->site_count * sizeof(*coverage->sites) +
	                coverage->function_count * BYTES_PER_FUNCTION;

	for (size_t i = 0; i < list->kernels.count; i++)
		weight += sizeof(*list->kernels.items) + list->kernels.items[i].graph.capacity;
	return weight;
}

static struct rewrite *rewrite_anew(struct image_pool *pool, const struct code *code,
                                    struct rewrite_label *label, struct error *failure)
{
	const struct rewriter *rewriter = &pool->rewriter;
	struct selection cubin;
	struct rewrite *rewrite;
	struct error err;

	if (!select_unpack(code, &cubin, failure)) {
		image_pool_blame_image(failure);
		return NULL;
	}
	rewrite = rewriter_make(rewriter, label, cubin.bytes, failure);
	selection_free(&cubin);
	if (!rewrite)
		error_add_context(failure, "its image cannot be analysed");
	/* A user with no home has asked for no cache. */
	else if (rewriter->cache->folder && !rewriter_remember(rewriter, label, rewrite, &err))
		warn(pool, CACHED_REWRITE, &err);
	return rewrite;
}

static int compare_names(const void *left, const void *right)
{
	const struct kernel_name *a = left;
	const struct kernel_name *b = right;
	int order = strcmp(a->symbol, b->symbol);

	return order ? order : COMPARE(a->function, b->function);
}

/* If memory runs out, kernels are missing, and count as not analysed. */
static void list_names(struct pooled_image *pooled)
{
	const struct coverage *coverage = rewrite_coverage(pooled->rewrite);

	for (uint32_t i = 0; i < coverage->function_count; i++)
		if (coverage->functions[i].is_kernel &&
		    !ARRAY_PUSH(&pooled->names, (struct kernel_name){coverage->functions[i].name, i}))
			break;
	ARRAY_SORT(&pooled->names, compare_names);
}

bool pooled_image_find_kernel(const struct pooled_image *pooled, const char *symbol, uint32_t *index)
{
	const struct kernel_name first = {symbol, 0};
	size_t at = ARRAY_LOWER_BOUND(&pooled->names, &first, compare_names);

	if (at == pooled->names.count || strcmp(pooled->names.items[at].symbol, symbol) != 0)
		return false;
	*index = pooled->names.items[at].function;
	return true;
}

static void make(struct image_pool *pool, const struct code *code, struct rewrite_label *label,
                 struct pooled_image *pooled)
{
	pooled->rewrite = rewriter_recall(&pool->rewriter, label);
	pooled->cached = pooled->rewrite != NULL;
	if (!pooled->cached)
		pooled->rewrite = rewrite_anew(pool, code, label, &pooled->failure);
	if (pooled->rewrite)
		list_names(pooled);
	pooled->digest = label->image;
	pooled->weight = pooled->compiled.capacity + (pooled->rewrite ? weight_of(pooled->rewrite) : 0);
}

static void make_from_ptx(struct image_pool *pool, const struct ptxas_job *job, struct pooled_image *pooled)
{
	if (!compile(pool, job, pooled))
		return;
	const struct code code = {CODE_CUBIN, job->arch, .stored = buffer_slice(&pooled->compiled),
	                          .size = pooled->compiled.size};
	struct rewrite_label label = rewriter_label(&pool->rewriter, &code);

	buffer_append(&pooled->log, "", 1);
	make(pool, &code, &label, pooled);
	pooled->source = facts_digest_of_ptx(job->ptx);
}

void image_pool_blame_image(struct error *err)
{
	error_add_context(err, "its image cannot be read at offset %" PRIu64,
	                  err->has_offset ? err->offset : 0);
}

struct pooled_image *image_pool_get(struct image_pool *pool, const struct code *cubin,
                                    const struct ptxas_job *job, bool *reused)
{
	struct rewrite_label label =
		job ? (struct rewrite_label){.sm = 0} : rewriter_label(&pool->rewriter, cubin);
	struct sha256 key = job ? job->key : recipe_key(&label.recipe).digest;
	struct pooled_image *pooled;

	(void)pthread_mutex_lock(&pool->lock);
	for (pooled = LIST_FIRST(&pool->entries); pooled && !sha256_equal(&pooled->key, &key);)
		pooled = LIST_NEXT(pooled, link);
	*reused = pooled != NULL;
	if (pooled) {
		pooled->users++;
		while (!pooled->ready)
			(void)pthread_cond_wait(&pool->made, &pool->lock);
	} else if ((pooled = malloc(sizeof(*pooled)))) {
		*pooled = (struct pooled_image){.key = key, .users = 1};
		LIST_INSERT_HEAD(&pool->entries, pooled, link);
		(void)pthread_mutex_unlock(&pool->lock);
		if (job)
			make_from_ptx(pool, job, pooled);
		else
			make(pool, cubin, &label, pooled);
		(void)pthread_mutex_lock(&pool->lock);
		pooled->ready = true;
		(void)pthread_cond_broadcast(&pool->made);
	}
	(void)pthread_mutex_unlock(&pool->lock);
	return pooled;
}

/* Frees the idle images that are over the bounds. The first stays, however large it is. */
static void evict(struct image_pool *pool)
{
	size_t entries = 0;
	size_t bytes = 0;

	for (struct pooled_image *pooled = LIST_FIRST(&pool->entries), *next; pooled; pooled = next) {
		next = LIST_NEXT(pooled, link);
		if (pooled->users)
			continue;
		bytes += pooled->weight;
		if (++entries > 1 && (entries > IDLE_ENTRIES || bytes > IDLE_BYTES)) {
			LIST_REMOVE(pooled, link);
			pooled_image_free(pooled);
		}
	}
}

void image_pool_release(struct image_pool *pool, struct pooled_image *pooled)
{
	(void)pthread_mutex_lock(&pool->lock);
	if (--pooled->users == 0) {
		LIST_REMOVE(pooled, link);
		LIST_INSERT_HEAD(&pool->entries, pooled, link);
		evict(pool);
	}
	(void)pthread_mutex_unlock(&pool->lock);
}

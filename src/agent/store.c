#include "agent/store.h"

#include <stdlib.h>

#include "agent/cache.h"
#include "report/demangle.h"

/* Bounds on what is kept while no process has it loaded. */
enum { IDLE_ENTRIES = 256, IDLE_BYTES = 64 << 20, BYTES_PER_FUNCTION = 512 };

struct store {
	struct agent *agent;
	atomic_bool warned;

	pthread_mutex_t lock;
	pthread_cond_t made;
	struct stored *entries; /* the one released last comes first */
	ptxas_list compilers;
	bool searched;
};

/* What the rewriter's questions are about. */
struct subject {
	const struct agent_options *wanted;
	const struct sha256 *image;
};

struct store *store_new(struct agent *agent)
{
	struct store *store = calloc(1, sizeof(*store));

	if (!store)
		return NULL;
	store->agent = agent;
	(void)pthread_mutex_init(&store->lock, NULL);
	(void)pthread_cond_init(&store->made, NULL);
	return store;
}

static void stored_free(struct stored *stored)
{
	if (stored->rewrite)
		rewrite_free(stored->rewrite);
	buffer_free(&stored->compiled);
	buffer_free(&stored->log);
	free(stored);
}

void store_free(struct store *store)
{
	if (!store)
		return;
	for (struct stored *stored = store->entries, *next; stored; stored = next) {
		next = stored->next;
		stored_free(stored);
	}
	ptxas_list_free(&store->compilers);
	free(store);
}

bool kernel_is_excluded(const struct agent_options *options, const char *symbol)
{
	return symbol_matches(symbol, options->exclusions, options->exclusion_count);
}

static bool excludes_kernel(const char *symbol, void *context)
{
	return kernel_is_excluded(((const struct subject *)context)->wanted, symbol);
}

static bool knows_kernel(const struct sha256 *identity, void *context)
{
	const struct subject *subject = context;

	return model_knows_kernel(subject->wanted->model, identity, subject->image);
}

static struct rewrite *rewrite_as_wanted(const struct agent_options *wanted, struct slice cubin,
                                         struct stored *stored)
{
	bool takes_any = wanted->learns || (wanted->level && model_allows_generated_code(wanted->model));
	struct subject subject = {wanted, &stored->digest};
	const struct rewrite_options options = {
		.profile = wanted->profile,
		.mode = wanted->mode,
		.excludes_kernel = wanted->exclusion_count ? excludes_kernel : NULL,
		.context = &subject,
		.identifies_kernels = wanted->model != NULL,
		.keeps_graphs = takes_any,
		.level = wanted->level,
		.ring_size = wanted->ring_size,
		.knows_kernel = wanted->level && !takes_any ? knows_kernel : NULL,
	};

	return rewrite_new(cubin, &options, &stored->failure);
}

static void remember(struct store *store, const struct cache_key *key, const struct stored *stored)
{
	struct error err;

	if (cache_write(store->agent->cache_folder, key, buffer_slice(&stored->compiled),
	                buffer_slice(&stored->log), &err) ||
	    atomic_exchange(&store->warned, true))
		return;
	(void)pthread_mutex_lock(&store->agent->lock);
	run_report_warning(store->agent->report, "compiled PTX cannot be cached: %s", err.cause);
	(void)pthread_mutex_unlock(&store->agent->lock);
}

/* An older ptxas may not know this PTX, or this GPU, where another does. */
static bool compile(struct store *store, const struct ptxas_job *job, struct stored *stored)
{
	(void)pthread_mutex_lock(&store->lock);
	if (!store->searched)
		ptxas_find(&store->compilers, store->agent->options->command[0]);
	store->searched = true;
	(void)pthread_mutex_unlock(&store->lock);
	error_set(&stored->failure,
	          "its image is PTX, and no ptxas was found to compile it; put one on PATH");
	for (size_t i = 0; i < store->compilers.count; i++) {
		const char *path = store->compilers.items[i];
		struct cache_key key = {CACHED_CUBIN, ptxas_cache_key(path, job)};
		struct error err;

		if (cache_read(store->agent->cache_folder, &key, &stored->compiled, &stored->log))
			return true;
		if (ptxas_run(path, job, &store->agent->stopping, &stored->compiled, &stored->log, &err)) {
			remember(store, &key, stored);
			return true;
		}
		if (i == 0)
			error_set(&stored->failure, "its image is PTX that did not compile: %s", err.cause);
		buffer_free(&stored->compiled);
		buffer_free(&stored->log);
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

static void make(struct store *store, struct slice cubin, const struct ptxas_job *job, struct stored *stored)
{
	if (job && !compile(store, job, stored))
		return;
	buffer_append(&stored->log, "", 1);
	cubin = job ? buffer_slice(&stored->compiled) : cubin;
	stored->digest = job ? sha256_of(cubin) : stored->key;
	stored->weight = stored->compiled.capacity;
	stored->rewrite = rewrite_as_wanted(store->agent->options, cubin, stored);
	if (stored->rewrite)
		stored->weight += weight_of(stored->rewrite);
	else
		error_add_context(&stored->failure, "its image cannot be analysed");
}

struct stored *store_get(struct store *store, struct slice cubin, const struct ptxas_job *job, bool *reused)
{
	struct sha256 key = job ? job->key : sha256_of(cubin);
	struct stored *stored;

	(void)pthread_mutex_lock(&store->lock);
	for (stored = store->entries; stored && !sha256_equal(&stored->key, &key);)
		stored = stored->next;
	*reused = stored != NULL;
	if (stored) {
		stored->users++;
		while (!stored->ready)
			(void)pthread_cond_wait(&store->made, &store->lock);
	} else if ((stored = malloc(sizeof(*stored)))) {
		*stored = (struct stored){.key = key, .next = store->entries, .users = 1};
		store->entries = stored;
		(void)pthread_mutex_unlock(&store->lock);
		make(store, cubin, job, stored);
		(void)pthread_mutex_lock(&store->lock);
		stored->ready = true;
		(void)pthread_cond_broadcast(&store->made);
	}
	(void)pthread_mutex_unlock(&store->lock);
	return stored;
}

/* Takes `released` out of the list, and frees the idle entries that are over the bounds. */
static void evict(struct store *store, const struct stored *released)
{
	size_t entries = 1;
	size_t bytes = released->weight;

	for (struct stored **link = &store->entries; *link;) {
		struct stored *stored = *link;
		bool idle = stored != released && !stored->users;

		entries += idle;
		bytes += idle ? stored->weight : 0;
		if (stored == released) {
			*link = stored->next;
		} else if (idle && (entries > IDLE_ENTRIES || bytes > IDLE_BYTES)) {
			*link = stored->next;
			stored_free(stored);
		} else {
			link = &stored->next;
		}
	}
}

void store_release(struct store *store, struct stored *stored)
{
	(void)pthread_mutex_lock(&store->lock);
	if (--stored->users == 0) {
		evict(store, stored);
		stored->next = store->entries;
		store->entries = stored;
	}
	(void)pthread_mutex_unlock(&store->lock);
}

#include "verify/gpu/kernel.h"

#include <stdlib.h>

#include "base/demangle.h"
#include "model/targets.h"
#include "result/message.h"
#include "verify/gpu/checks.h"

enum { REASON_SIZE = 600, SHOWN_NAME = 300 };

/* How often one launch site launched the kernel, and in what shapes. */
struct usage {
	uint32_t site;
	struct shape_box shapes;
	uint64_t launches;
};

static void *copy(struct verify_context *context, const void *data, size_t size)
{
	void *memory = size ? verify_hold(context, malloc(size)) : NULL;

	return memory ? memcpy(memory, data, size) : NULL;
}

static bool takes_own_graph(const struct verify_context *context, const struct seen_kernel *kernel)
{
	return context->options.learns ||
	       (!kernel->known && model_needs_provers_graphs(context->options.model));
}

bool kernel_define(struct verify_context *context, struct map *kernels, int pid, uint64_t serial,
                   const struct kernel_event *event)
{
	const struct kernel_facts *facts = &event->facts;
	struct seen_kernel *kernel;

	if (map_find(kernels, &event->number))
		return verify_fail(context, "kernel %u is defined twice", event->number);
	if (event->outcome >= KERNEL_OUTCOME_COUNT)
		return verify_fail(context, "kernel %u has an unknown outcome", event->number);
	kernel = verify_add(context, kernels, &event->number, sizeof(*kernel));
	if (!kernel)
		return false;
	kernel->serial = serial;
	kernel->context = context;
	kernel->pid = pid;
	kernel->geometries.key_words = GEOMETRY_SIZE;
	kernel->tracks.key_words = 1;
	kernel->usages.key_words = 1;
	kernel->facts = verify_hold(context, kernel_facts_copy(facts));
	kernel->outcome = event->outcome;
	kernel->reason = verify_hold(context, strdup(event->reason));
	kernel->traced = event->traced;
	kernel->places = copy(context, event->places, event->place_count * sizeof(*event->places));
	kernel->place_count = event->place_count;
	kernel->checks = copy(context, event->checks.data, event->checks.size);
	kernel->checks_size = event->checks.size;
	kernel->sources = copy(context, event->sources.data, event->sources.size);
	kernel->sources_size = event->sources.size;
	if (facts->unidentified[0])
		return !context->failed;
	kernel->known = model_knows_kernel(context->options.model, &facts->identity, &facts->image);
	if (event->graph.size && takes_own_graph(context, kernel)) {
		kernel->encoded = copy(context, event->graph.data, event->graph.size);
		kernel->encoded_size = event->graph.size;
	}
	return !context->failed;
}

static void set_uncovered(struct verify_context *context, struct seen_kernel *kernel, const char *what,
                          const char *why)
{
	char text[REASON_SIZE];

	(void)snprintf(text, sizeof(text), "%s%s%s", what, why[0] ? ": " : "", why);
	kernel->uncovered = verify_hold(context, strdup(text));
}

static bool read_graph(struct verify_context *context, struct seen_kernel *kernel)
{
	struct buffer bytes = {0};
	struct error err;

	if (!model_read_graph(context->options.model, kernel->facts, &bytes, &err)) {
		buffer_free(&bytes);
		(void)verify_fail_model(context, &err);
		return false;
	}
	kernel->encoded = verify_hold(context, bytes.data);
	kernel->encoded_size = bytes.size;
	return kernel->encoded != NULL;
}

static bool narrow_graph(const struct verify_context *context, struct kernel_graph *graph, struct error *err)
{
	if (context->options.learns)
		return true;
	struct seen_sets sets = model_seen_sets(context->options.model);

	return !sets.find || seen_narrow_graph(graph, &sets, err);
}

static bool load_graph(struct verify_context *context, struct seen_kernel *kernel)
{
	bool is_own = kernel->encoded != NULL;
	struct error err;

	if (!is_own && !read_graph(context, kernel))
		return false;
	if (kernel_graph_decode(&kernel->graph, (struct slice){kernel->encoded, kernel->encoded_size},
	                        &err) &&
	    narrow_graph(context, &kernel->graph, &err))
		return true;
	error_add_context(&err, "the graph of %s", kernel->facts->symbol);
	if (is_own)
		(void)verify_fail(context, "%s", err.cause);
	else
		(void)verify_fail_model(context, &err);
	return false;
}

static bool is_excused(const struct verify_context *context, const struct seen_kernel *kernel)
{
	return kernel->outcome == OUTCOME_PROFILE_EXCLUDED && context->options.accepts_exclusions;
}

static void judge_checks(struct verify_context *context, struct seen_kernel *kernel)
{
	const struct kernel_graph *graph = &kernel->graph;
	struct kernel_graph checks = {0};
	struct error err;

	if (kernel->checks &&
	    !kernel_graph_decode(&checks, (struct slice){kernel->checks, kernel->checks_size}, &err))
		(void)verify_fail(context, "the checks of %s: %s", kernel->facts->symbol, err.cause);
	else if (kernel_outcome_is_uncovered(kernel->outcome))
		set_uncovered(context, kernel, "could not be checked in full", kernel->reason);
	else if (!kernel_graph_is_checkable(graph))
		set_uncovered(context, kernel, "cannot be checked", graph->uncovered);
	else if (!checks_suffice(graph, &checks, &err))
		set_uncovered(context, kernel, "is not checked as the model demands",
		              kernel->outcome == OUTCOME_PROFILE_EXCLUDED ? kernel->reason : err.cause);
	else if (graph->launches_children && !kernel->traced)
		set_uncovered(context, kernel, "may be launched from the device, and would not record that",
		              "");
	kernel_graph_free(&checks);
	if (kernel->checks)
		(void)verify_weigh(context, &kernel->weight, kernel->encoded_size);
}

static void judge_trace(struct verify_context *context, struct seen_kernel *kernel)
{
	const struct kernel_graph *graph = &kernel->graph;
	struct error err;

	if (graph->uncovered[0]) {
		set_uncovered(context, kernel, "cannot be traced", graph->uncovered);
		return;
	}
	if (kernel->traced) {
		kernel->route = route_new(graph, context->level, kernel->places, kernel->place_count, &err);
		if (!kernel->route ||
		    !route_add_codes(kernel->route, (struct slice){kernel->checks, kernel->checks_size},
		                     &err)) {
			route_free(kernel->route);
			kernel->route = NULL;
			set_uncovered(context, kernel, "cannot be replayed", err.cause);
			return;
		}
		kernel->route->is_excluded = is_excused(context, kernel);
		if (context->options.learns && model_learns_targets(context->options.model) &&
		    !(kernel->route->taken = array_new(graph->targets.count, sizeof(atomic_bool))))
			(void)verify_fail(context, "out of memory");
		/* A graph is about as large decoded as encoded. */
		(void)verify_weigh(context, &kernel->weight,
		                   kernel->encoded_size + kernel->checks_size + route_weight(kernel->route));
	} else if (context->level == LEVEL_BLOCK || graph->unproven || graph->launches_children) {
		set_uncovered(context, kernel, "must be traced, and was not", kernel->reason);
		return;
	}
	if (kernel_outcome_is_uncovered(kernel->outcome))
		set_uncovered(context, kernel, "is not covered, says the prover", kernel->reason);
}

static void load(struct verify_context *context, struct seen_kernel *kernel)
{
	if (kernel->facts->unidentified[0])
		set_uncovered(context, kernel, "has no identity", kernel->facts->unidentified);
	else if (!kernel->encoded && !kernel->known)
		set_uncovered(context, kernel, "has no graph in the model", "learn it");
	else if (load_graph(context, kernel))
		(context->level == LEVEL_CHECK ? judge_checks : judge_trace)(context, kernel);
	kernel->launches_children = kernel->graph.launches_children;
	verify_release(context, kernel->checks);
	kernel->checks = NULL;
	if (kernel->route || kernel->checks_size)
		return;
	kernel_graph_free(&kernel->graph);
	if (context->options.learns)
		return;
	verify_release(context, kernel->encoded);
	kernel->encoded = NULL;
}

void kernel_load(struct seen_kernel *kernel)
{
	struct verify_context *context = kernel->context;

	if (atomic_load_explicit(&kernel->loaded, memory_order_acquire))
		return;
	(void)pthread_mutex_lock(&context->loading);
	if (!kernel->loaded)
		load(context, kernel);
	kernel->loaded = true;
	(void)pthread_mutex_unlock(&context->loading);
}

void kernel_gap(const struct seen_kernel *kernel, const char *format, ...)
{
	char *name = demangle(kernel->facts->symbol);
	char text[REASON_SIZE];

	FORMAT_MESSAGE(text, format);
	verify_gap(kernel->context, kernel->pid, "%.*s%s %s", SHOWN_NAME, name ? name : kernel->facts->symbol,
	           name && strlen(name) > SHOWN_NAME ? "..." : "", text);
	free(name);
}

void kernel_uncover(struct seen_kernel *kernel, const char *reason)
{
	struct verify_context *context = kernel->context;
	bool excluded = kernel->outcome == OUTCOME_PROFILE_EXCLUDED;
	char *kept;

	if (kernel->has_gap || is_excused(context, kernel))
		return;
	kernel->has_gap = true;
	kernel_gap(kernel, "%s", reason);
	if (excluded || kernel_outcome_is_uncovered(kernel->outcome))
		return;
	kernel->outcome = OUTCOME_FALLBACK;
	kept = verify_hold(context, strdup(reason));
	if (kept) {
		verify_release(context, kernel->reason);
		kernel->reason = kept;
	}
}

/* Only its own records show that a kernel was launched from the device, and one that is not traced has none.
 */
void kernel_check_children(const struct map *kernels, const struct seen_kernel *parent)
{
	for (size_t i = 0; parent->launches_children && i < kernels->capacity; i++) {
		struct seen_kernel *child = kernels->slots[i];

		if (child && !child->traced && child->outcome == OUTCOME_PROFILE_EXCLUDED &&
		    sha256_equal(&child->facts->image, &parent->facts->image))
			kernel_uncover(child, "was not traced, and may have been launched from the device");
	}
}

bool kernel_note_usage(struct seen_kernel *kernel, uint32_t site, const struct shape *shape)
{
	struct usage *usage = map_find(&kernel->usages, &site);

	if (!usage) {
		usage = verify_add(kernel->context, &kernel->usages, &site, sizeof(*usage));
		if (!usage)
			return false;
		usage->shapes = (struct shape_box){*shape, *shape};
	}
	shape_box_widen(&usage->shapes, shape);
	usage->launches++;
	return true;
}

void kernel_report(struct seen_kernel *kernel, struct launch_site_facts *const *sites)
{
	/* A launch may be cancelled after it was reported. */
	uint64_t launches = kernel->launches > kernel->reported_launches
	                            ? kernel->launches - kernel->reported_launches
	                            : 0;
	struct run_result *result;

	if (!kernel->ran || (kernel->is_reported && !kernel->usages.count))
		return;
	/* The sites go in order, so that what a full list leaves out does not depend on the hash. */
	map_line_up(&kernel->usages, verify_by_number);
	result = verify_lock_result(kernel->context);
	for (unsigned rule = 0; rule < RULE_KIND_COUNT; rule++)
		run_result_count(result, RUN_ALLOWED_LAUNCHES + rule, kernel->allowed[rule]);
	run_result_kernel(result, kernel->pid,
	                  &(struct run_kernel){(char *)kernel->facts->symbol, kernel->outcome, kernel->reason,
	                                       launches, kernel->unwatched,
	                                       kernel->allowed[RULE_GENERATED] != 0});
	for (size_t i = 0; i < kernel->usages.count; i++) {
		const struct usage *usage = kernel->usages.slots[i];

		run_result_launch_site(result, usage->site == LAUNCH_SITE_DEVICE ? NULL : sites[usage->site],
		                       kernel->facts->symbol, &usage->shapes, usage->launches);
	}
	verify_unlock_result(kernel->context);
	verify_release_map(kernel->context, &kernel->usages);
	kernel->usages = (struct map){.key_words = 1};
	kernel->is_reported = true;
	kernel->reported_launches += launches;
	memset(kernel->allowed, 0, sizeof(kernel->allowed));
}

void kernel_teach_targets(const struct seen_kernel *kernel)
{
	struct error err;

	if (kernel->route && kernel->route->taken &&
	    !model_learn_targets(kernel->context->options.model, &kernel->graph, kernel->route->taken, &err))
		(void)verify_fail_model(kernel->context, &err);
}

void kernel_free(struct seen_kernel *kernel)
{
	struct verify_context *context = kernel->context;

	verify_release_map(context, &kernel->usages);
	if (kernel->route)
		route_free(kernel->route);
	kernel_graph_free(&kernel->graph);
	(void)verify_weigh(context, &kernel->weight, 0);
	verify_release(context, kernel->encoded);
	verify_release(context, kernel->uncovered);
	verify_release(context, kernel->places);
	verify_release(context, kernel->checks);
	verify_release(context, kernel->sources);
	verify_release(context, kernel->reason);
	verify_release(context, kernel->facts);
	verify_release(context, kernel);
}

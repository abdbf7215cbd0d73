#include "agent/gpu/roster.h"

#include "agent/record/recorder.h"
#include "evidence/source_map.h"

/* A verifier keeps the maps of source lines, so those of one process are bounded. */
enum { MOST_SOURCE_BYTES = 4 << 20 };

const struct kernel_list *roster_kernels(const struct load *load)
{
	return load && load->variant_count == 1 ? rewrite_kernels(load->variants[0].pooled->rewrite) : NULL;
}

bool roster_has_probes(const struct load *load)
{
	const struct kernel_list *list = roster_kernels(load);

	for (size_t i = 0; list && i < list->kernels.count; i++)
		if (list->kernels.items[i].traced)
			return true;
	return false;
}

static uint32_t number_of(const struct load *load, const struct kernel_description *description)
{
	uint32_t index = (uint32_t)(description - roster_kernels(load)->kernels.items);

	return (load->variants[0].binding.first_kernel + index) & TRACE_NUMBER_MASK;
}

struct kernel_facts roster_facts(const struct client *client, const struct load *load,
                                 const struct kernel_description *description)
{
	const struct variant *variant = &load->variants[0];

	return (struct kernel_facts){.symbol = description->symbol,
	                             .unidentified = "",
	                             .identity = description->identity,
	                             .image = variant->pooled->digest,
	                             .sm = variant->arch.sm,
	                             .module = launch_sites_module(&client->launch_sites, load->module),
	                             .from_ptx = variant->pooled->compiled.size != 0,
	                             .ptx = variant->pooled->source,
	                             .is_prebuilt = variant->is_prebuilt};
}

struct kernel_facts roster_launched_facts(const struct client *client, const struct launched *kernel)
{
	if (kernel->description)
		return roster_facts(client, kernel->load, kernel->description);
	return (struct kernel_facts){
		.symbol = kernel->symbol,
		.unidentified = kernel->reason[0] ? kernel->reason : "its image holds code for several SMs",
		.module =
			launch_sites_module(&client->launch_sites, kernel->load ? kernel->load->module : 0)};
}

/* Tells the verifier of a kernel. `description` is NULL for one with no identity. */
static void announce(const struct client *client, const struct load *load, struct kernel_event kernel,
                     const struct kernel_description *description)
{
	const struct agent_options *options = client->gpu->options;
	struct buffer checks = {0};

	if (description) {
		if (options->treatment.checks)
			rewrite_checks(load->variants[0].pooled->rewrite, description->function, &checks);
		kernel.checks = checks.failed ? (struct slice){0} : buffer_slice(&checks);
		if (!options->treatment.checks)
			kernel.checks = buffer_slice(&description->codes);
		kernel.traced = description->traced;
		kernel.places = description->places.items;
		kernel.place_count = description->traced ? description->places.count : 0;
		if (options->learns ||
		    !model_knows_kernel(options->model, &kernel.facts.identity, &kernel.facts.image))
			kernel.graph = buffer_slice(&description->graph);
	}
	recorder_note(client->gpu->recorder,
	              &(struct event){EVENT_KERNEL, client->process, .kernel = kernel});
	buffer_free(&checks);
}

static const struct coverage_function *summary_of(const struct load *load,
                                                  const struct kernel_description *description)
{
	return &rewrite_coverage(load->variants[0].pooled->rewrite)->functions[description->function];
}

/* A kernel that may run with no launch that we see is announced with its image. Any other is announced at its
 * first launch. */
static bool is_announced_at_load(const struct load *load, const struct kernel_description *description)
{
	return description->traced || (roster_kernels(load)->launches_children && load_has_stubs(load) &&
	                               summary_of(load, description)->outcome == OUTCOME_PROFILE_EXCLUDED);
}

/* A check that fails comes with its lines. What a replay will find, the prover cannot know. */
static void map_sources(struct client *client, const struct load *load, struct buffer *map)
{
	struct rewrite *rewrite = load->variants[0].pooled->rewrite;

	if (client->gpu->options->treatment.checks || !rewrite_lines(rewrite))
		return;
	source_map_write(rewrite_coverage(rewrite), rewrite_lines(rewrite),
	                 MOST_SOURCE_BYTES - client->source_bytes, map);
	if (map->failed)
		buffer_free(map);
	client->source_bytes += map->size;
}

void roster_add_load(struct client *client, const struct load *load)
{
	const struct kernel_list *list = client->gpu->recorder ? roster_kernels(load) : NULL;
	struct buffer sources = {0};

	if (list && roster_has_probes(load)) {
		recorder_expect_traces(client->gpu->recorder, client->process);
		map_sources(client, load, &sources);
	}
	for (size_t i = 0; list && i < list->kernels.count; i++) {
		const struct kernel_description *description = &list->kernels.items[i];
		const struct coverage_function *function = summary_of(load, description);
		struct kernel_event event = {number_of(load, description), .outcome = function->outcome,
		                             .reason = function->reason};

		if (!is_announced_at_load(load, description))
			continue;
		event.facts = roster_facts(client, load, description);
		if (list->launches_children && description->traced)
			event.outcome = load_judge_kernel(load, description->symbol, &event.reason);
		event.sources = buffer_slice(&sources);
		announce(client, load, event, description);
		sources.size = 0;
	}
	buffer_free(&sources);
}

static int compare_functions(const void *a, const void *b)
{
	return COMPARE(((const struct kernel_description *)a)->function,
	               ((const struct kernel_description *)b)->function);
}

static const struct kernel_description *describe(const struct launched *kernel)
{
	const struct kernel_list *list = roster_kernels(kernel->load);
	struct kernel_description key = {0};

	if (!list ||
	    !pooled_image_find_kernel(kernel->load->variants[0].pooled, kernel->symbol, &key.function))
		return NULL;
	return ARRAY_FIND(&list->kernels, &key, compare_functions);
}

/* A verifier knows a kernel by the number that its image was bound with. Loads use those up by the thousand,
 * and they wrap. The agent's rule table outlasts that, so it has numbers of its own. */
void roster_add_launched(struct client *client, struct launched *kernel)
{
	kernel->description = describe(kernel);
	kernel->rule = ++client->identified;
	if (!client->gpu->options->attests)
		return;
	kernel->number = kernel->description ? number_of(kernel->load, kernel->description)
	                                     : client->next_kernel++ & TRACE_NUMBER_MASK;
	if (!kernel->description || !is_announced_at_load(kernel->load, kernel->description))
		announce(client, kernel->load,
		         (struct kernel_event){kernel->number, roster_launched_facts(client, kernel),
		                               kernel->outcome, .reason = kernel->reason},
		         kernel->description);
}

static void remove_numbers(const struct client *client, uint32_t first, size_t count)
{
	recorder_note(client->gpu->recorder,
	              &(struct event){EVENT_UNLOAD, client->process, .unload = {first, (uint32_t)count}});
}

void roster_remove_load(const struct client *client, const struct load *load)
{
	const struct kernel_list *list = roster_kernels(load);

	if (!client->gpu->recorder)
		return;
	if (list && (load->kernels || load_has_stubs(load)))
		remove_numbers(client, load->variants[0].binding.first_kernel, list->kernels.count);
	for (const struct launched *kernel = load->kernels; kernel; kernel = kernel->next)
		if (!kernel->description)
			remove_numbers(client, kernel->number, 1);
}

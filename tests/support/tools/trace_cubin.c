/* Rewrites a cubin as `attest` would, with a fixed binding, and prints each kernel: its name, identity,
 * outcome and reason. Given the records of one ring, it prints instead what their replay finds, and
 * with --steps first each point that lanes took.
 * usage: trace_cubin check|function|block|empty RING_SIZE INPUT OUTPUT [RECORDS [--steps] | --exclude KERNEL]
 * `empty` is block level with probes that record nothing. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "binding.h"
#include "os/file.h"
#include "verify/gpu/replay.h"

enum { LEVEL = 1, RING_SIZE, INPUT, OUTPUT, RECORDS, EXCLUDED, MOST_KERNELS = 256 };

static struct knowledge knowledge;

static bool write_cubin(const struct rewrite *rewrite, struct slice original, const char *path)
{
	struct buffer bytes = {0};
	struct output output;
	struct error err;

	if (!rewrite_size(rewrite))
		buffer_append(&bytes, original.data, original.size);
	else if (buffer_extend(&bytes, rewrite_size(rewrite)))
		rewrite_bind(rewrite, &binding, bytes.data);
	bool done = !bytes.failed && output_open(&output, path, &err) &&
	            fwrite(bytes.data, bytes.size, 1, output.stream) == 1 && output_commit(&output, &err);
	buffer_free(&bytes);
	return done;
}

static void print_kernels(const struct rewrite *rewrite)
{
	const struct kernel_list *list = rewrite_kernels(rewrite);
	char identity[SHA256_HEX_SIZE];

	for (size_t i = 0; i < list->kernels.count; i++) {
		const struct kernel_description *kernel = &list->kernels.items[i];
		const struct coverage_function *function =
			&rewrite_coverage(rewrite)->functions[kernel->function];

		sha256_hex(&kernel->identity, identity);
		printf("%s\t#%s\t%s\t%s\n", kernel->symbol, identity, outcome_name(function->outcome),
		       function->reason);
	}
}

static uint32_t index_of(uint32_t kernel)
{
	return (kernel - binding.first_kernel) & TRACE_NUMBER_MASK;
}

static const struct replay_route *find_route(void *routes, uint32_t kernel)
{
	return index_of(kernel) < MOST_KERNELS ? ((struct replay_route **)routes)[index_of(kernel)] : NULL;
}

static void print_place(const struct named_place *place)
{
	if (place->function)
		printf("\t%s+%" PRIu32, place->function, place->offset);
	else
		printf("\t%s", place->text);
}

static void print_findings(const struct replay_findings *findings, const struct kernel_list *list)
{
	for (size_t i = 0; i < findings->grids.count; i++) {
		const struct grid_notice *grid = &findings->grids.items[i];

		printf("grid\t%s\t%" PRIu32 "\t%" PRIu32, list->kernels.items[index_of(grid->kernel)].symbol,
		       grid->grid, grid->hint);
		for (size_t d = 0; d < SHAPE_CLUSTER; d++)
			printf("\t%" PRIu32, grid->shape.of[d]);
		putchar('\n');
	}
	for (size_t i = 0; i < findings->tallies.count; i++) {
		const struct warp_tally *tally = &findings->tallies.items[i];

		printf("tally\t%s\t%" PRIu32 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu32 "\n",
		       list->kernels.items[index_of(tally->kernel)].symbol, tally->grid, tally->warps,
		       tally->threads, tally->number_sum);
	}
	for (size_t i = 0; i < findings->diversions.count; i++) {
		const struct diversion *diversion = &findings->diversions.items[i];

		printf("diversion\t%s\t%" PRIu32 "\t%s\t%" PRIu32, diversion->kind, diversion->lanes,
		       diversion->section ? diversion->section : "?", diversion->site_offset);
		print_place(&diversion->expected);
		print_place(&diversion->observed);
		putchar('\n');
	}
	if (findings->broken)
		printf("broken\t%s\n", findings->broken);
}

static void print_step(void *context, uint32_t place, uint32_t lanes)
{
	(void)context;
	printf("step\t%" PRIu32 "\t%" PRIu32 "\n", place, lanes);
}

static bool replay_file(const struct kernel_list *list, enum level level, const char *path, bool prints_steps,
                        struct error *err)
{
	static struct kernel_graph graphs[MOST_KERNELS];
	static struct replay_route *routes[MOST_KERNELS];
	struct replay *replay = replay_new((struct route_finder){find_route, routes}, 0);
	struct slice records = {NULL, 0};
	bool done = replay && list->kernels.count <= MOST_KERNELS && file_map(path, &records, err);

	for (size_t i = 0; done && i < list->kernels.count; i++) {
		const struct kernel_description *kernel = &list->kernels.items[i];

		if (kernel_graph_decode(&graphs[i], buffer_slice(&kernel->graph), err))
			routes[i] =
				route_new(&graphs[i], level, kernel->places.items, kernel->places.count, err);
		done = routes[i] && route_add_codes(routes[i], buffer_slice(&kernel->codes), err);
	}
	if (done && prints_steps)
		replay_watch(replay, (struct path_watcher){print_step, NULL});
	if (done) {
		replay_feed(replay, &knowledge, (const void *)records.data,
		            records.size / sizeof(struct trace_record));
		print_findings(replay_findings(replay), list);
		if (replay_open_warps(replay, NULL))
			puts("open");
	}
	replay_free(replay);
	for (size_t i = 0; i < MOST_KERNELS; i++) {
		route_free(routes[i]);
		kernel_graph_free(&graphs[i]);
	}
	file_unmap(&records);
	return done;
}

static struct treatment treatment_of(const char *level)
{
	if (strcmp(level, "check") == 0)
		return treatment_at(LEVEL_CHECK, MODE_DETECT);
	return TREATMENT_TRACED(strcmp(level, "function") == 0 ? LEVEL_FUNCTION : LEVEL_BLOCK);
}

int main(int argc, char **argv)
{
	struct error err = {.cause = "it failed"};
	struct slice file = {NULL, 0};

	if (argc <= OUTPUT)
		return 2;
	bool excludes = argc > EXCLUDED && strcmp(argv[RECORDS], "--exclude") == 0;
	const struct rewrite_options options = {.keeps_graphs = true,
	                                        .treatment = treatment_of(argv[LEVEL]),
	                                        .excludes_kernel = excludes ? is_named : NULL,
	                                        .context = argv[argc - 1],
	                                        .empty_probes = strcmp(argv[LEVEL], "empty") == 0,
	                                        .ring_size = (uint32_t)strtoul(argv[RING_SIZE], NULL, 0)};
	struct rewrite *rewrite =
		file_map(argv[INPUT], &file, &err) ? rewrite_new(file, &options, &err) : NULL;
	bool done = rewrite && write_cubin(rewrite, file, argv[OUTPUT]);

	if (done && argc > RECORDS && !excludes)
		done = replay_file(rewrite_kernels(rewrite), options.treatment.trace, argv[RECORDS],
		                   argc > EXCLUDED, &err);
	else if (done)
		print_kernels(rewrite);
	if (!done)
		(void)fprintf(stderr, "%s: %s\n", argv[INPUT], err.cause);
	rewrite_free(rewrite);
	file_unmap(&file);
	return done ? 0 : 1;
}

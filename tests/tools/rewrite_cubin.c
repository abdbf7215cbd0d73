/* Rewrites a cubin as `run` would, and prints each site's outcome.
 * usage: rewrite_cubin default|full enforce|detect INPUT OUTPUT */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "rewrite/rewrite.h"

static bool write_cubin(const struct rewrite *rewrite, struct slice original, const char *path)
{
	const struct binding binding = {0x7f1234560000, 7, {0x11111111, 0x22222222, 0x33333333, 0x44444444}};
	size_t size = rewrite_size(rewrite);
	uint8_t *bytes = malloc(size + 1);
	FILE *out = fopen(path, "wb");
	bool done = bytes && out;

	if (done) {
		rewrite_bind(rewrite, &binding, bytes);
		done = fwrite(size ? bytes : original.data, size ? size : original.size, 1, out) == 1;
	}
	free(bytes);
	return out && fclose(out) == 0 && done;
}

static void print_sites(const struct coverage *coverage)
{
	for (size_t i = 0; i < coverage->site_count; i++) {
		const struct coverage_site *site = &coverage->sites[i];
		const struct coverage_function *function = &coverage->functions[site->function];

		printf("%s\t%u\t%s\t%s\t%s\t%s\n", function->section, site->offset, function->name,
		       site_kind_name(site->kind), outcome_name(site->outcome), site->reason);
	}
}

int main(int argc, char **argv)
{
	struct slice file = {NULL, 0};
	struct error err;

	if (argc != 5)
		return 2;
	struct rewrite_options options = {
		.profile = strcmp(argv[1], "full") == 0 ? PROFILE_FULL : PROFILE_DEFAULT,
		.mode = strcmp(argv[2], "detect") == 0 ? MODE_DETECT : MODE_ENFORCE};
	struct rewrite *rewrite = file_map(argv[3], &file, &err) ? rewrite_new(file, &options, &err) : NULL;
	bool done = rewrite && write_cubin(rewrite, file, argv[4]);

	if (rewrite)
		print_sites(rewrite_coverage(rewrite));
	else
		(void)fprintf(stderr, "%s: %s\n", argv[3], err.cause);
	rewrite_free(rewrite);
	file_unmap(&file);
	return done ? 0 : 1;
}

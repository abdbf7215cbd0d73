/* A cubin, hardened or not, through all that reads one; or a saved rewrite, as the cache holds it. */
#include "evidence/source_map.h"
#include "gpu/rewrite/saved.h"
#include "rewriting.h"
#include "wire/code_map.h"

enum { MOST_EXPLAINED = 16, MOST_MAP_BYTES = 1 << 16 };

static void explain(const struct rewrite *rewrite, const struct binding *binding, uint32_t index)
{
	const struct coverage *coverage = rewrite_coverage(rewrite);
	uint32_t place = coverage->sites[coverage->site_count - 1 - index].offset + INSTRUCTION_SIZE;
	struct violation_record record = {.site = index + 1, .observed = place, .expected = place};
	struct violation_facts facts;

	touch_text(coverage->sites[index].reason);
	if (!rewrite_explain(rewrite, binding, &record, &facts))
		return;
	touch_text(facts.observed.known ? facts.observed.function : "");
	touch_text(facts.expected.known ? facts.expected.function : "");
	(void)rewrite_kernel_reaches(rewrite, 0, facts.site->function);
}

/* The runtime follows a map without a check. */
static void check_map(const struct rewrite *rewrite)
{
	struct buffer bytes = {0};
	struct error err = {0};

	if (rewrite_has_places(rewrite) && explained(rewrite_code_map(rewrite, &bytes, &err), &err)) {
		const struct code_map *map = (const void *)bytes.data;
		const struct code_piece *pieces = (const void *)(map + 1);
		const struct code_hole *holes = (const void *)(pieces + map->pieces);

		for (const struct code_piece *piece = pieces; piece < pieces + map->pieces; piece++) {
			REQUIRE(piece->size && (piece->size | piece->offset) % INSTRUCTION_SIZE == 0);
			REQUIRE(piece->at + piece->size <= rewrite_size(rewrite) &&
			        piece->place < map->places);
			for (size_t i = 0; i < piece->hole_count; i++)
				REQUIRE(holes[piece->first_hole + i].offset - piece->offset < piece->size);
		}
	}
	buffer_free(&bytes);
}

static void use(const struct rewrite *rewrite)
{
	static const struct binding binding = {0x7f1234560000, 7, .key = {1, 2, 3, 4}};
	const struct coverage *coverage = rewrite_coverage(rewrite);
	uint8_t *bound = array_new(rewrite_size(rewrite), 1);
	struct kernel_graph outline;

	REQUIRE(bound && rewrite_outline(rewrite, &outline));
	kernel_graph_free(&outline);
	rewrite_bind(rewrite, &binding, bound);
	free(bound);
	check_map(rewrite);
	for (size_t i = 0; i < coverage->function_count; i++) {
		touch_text(coverage->functions[i].name);
		touch_text(coverage->functions[i].section);
		touch_text(coverage->functions[i].reason);
	}
	for (uint32_t i = 0; i < coverage->site_count && i < MOST_EXPLAINED; i++)
		explain(rewrite, &binding, i);
}

/* What was saved always comes back, and is saved the same again. */
static void save_and_free(struct rewrite *rewrite)
{
	struct buffer saved = {0};
	struct buffer again = {0};
	struct error err;

	if (!rewrite)
		return;
	use(rewrite);
	rewrite_save(rewrite, &saved);
	rewrite_free(rewrite);
	rewrite = rewrite_restore(buffer_slice(&saved), &err);
	REQUIRE(rewrite);
	rewrite_save(rewrite, &again);
	REQUIRE(slice_equal(buffer_slice(&saved), buffer_slice(&again)));
	rewrite_free(rewrite);
	buffer_free(&saved);
	buffer_free(&again);
}

static void touch_place(struct source_place place)
{
	touch_text(place.at.file ? place.at.file : "");
	touch_text(place.inlined_at.file ? place.inlined_at.file : "");
}

static void read_lines(struct slice bytes, const struct coverage *coverage)
{
	struct line_table *table = line_table_new(bytes);
	struct buffer map = {0};

	if (table)
		source_map_write(coverage, table, MOST_MAP_BYTES, &map);
	for (size_t i = 0; i < coverage->site_count && i < MOST_EXPLAINED; i++) {
		const struct coverage_site *site = &coverage->sites[i];
		const struct coverage_function *function = &coverage->functions[site->function];
		uint32_t offset = site->offset - function->offset;

		touch_place(line_table_find(table, function->section_index, function->offset, site->offset));
		touch_place(source_map_find(buffer_slice(&map), function->section, function->name, offset));
	}
	buffer_free(&map);
	line_table_free(table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice bytes = {data, size};
	struct error err = {0};
	struct rewrite *rewrite = rewrite_restore(bytes, &err);
	struct coverage coverage;
	bool unknown_sm;

	if (explained(rewrite, &err)) {
		use(rewrite);
		rewrite_free(rewrite);
		return 0;
	}
	bool surveyed = explained(rewrite_survey(bytes, &coverage, &unknown_sm, &err), &err);

	touch_place(source_map_find(bytes, "", "", UINT32_MAX));
	if (surveyed)
		read_lines(bytes, &coverage);
	coverage_free(&coverage);
	if (!surveyed)
		return 0;
	/* The ELF header's padding picks the options. */
	uint8_t choice = slice_u8(bytes, EI_PAD);
	const struct rewrite_options options = {
		.profile = choice & 1 ? PROFILE_DEFAULT : PROFILE_FULL,
		.treatment = treatment_at(LEVEL_CHECK, choice & 2 ? MODE_DETECT : MODE_ENFORCE),
		.ring_size = TRACE_LEAST_SIZE};

	rewrite = rewrite_new(bytes, &options, &err);
	(void)explained(rewrite, &err);
	save_and_free(rewrite);
	save_and_free(require_sound_tracing(bytes, choice & 4 ? LEVEL_FUNCTION : LEVEL_BLOCK));
	(void)require_sound_hardening(bytes, options.profile);
	return 0;
}

#include "report/scan.h"

#include <inttypes.h>

#include "base/escape.h"

static const struct {
	const char *name;
	const char *reason;
} gaps[GAP_COUNT] = {
	[GAP_PTX] = {"ptx-only",
                     "PTX with no cubin to run in its place; it has no sites until it is compiled"},
	[GAP_LTO] = {"lto-only",
                     "LTO code with no cubin to run in its place; it has no sites until it is linked"},
	[GAP_UNKNOWN_KIND] = {"unknown-kind", "a fatbin entry of an unknown kind"},
	[GAP_UNKNOWN_SM] = {"unknown-sm", "a cubin for an SM that WarpGuard cannot decode"},
	[GAP_OLDER_CUBIN] = {"older-cubin",
                             "a cubin for an older SM that this GPU would run; add its SM to --arch"},
};

const char *gap_name(enum gap gap)
{
	return gaps[gap].name;
}

const char *gap_reason(enum gap gap)
{
	return gaps[gap].reason;
}

const char *scan_verdict_name(enum scan_verdict verdict)
{
	static const char *const names[] = {"pass", "incomplete", "fail", "error"};

	return names[verdict];
}

void scan_tally_image(struct scan_tally *tally, const struct coverage *coverage)
{
	tally->images++;
	tally->functions += coverage->function_count;
	for (size_t i = 0; i < coverage->site_count; i++)
		tally->sites[coverage->sites[i].outcome]++;
	for (size_t i = 0; i < coverage->function_count; i++) {
		const struct coverage_function *function = &coverage->functions[i];

		tally->no_surface += function->no_surface;
		if (function->is_kernel)
			tally->kernels[function->outcome]++;
	}
}

void scan_tally_add(struct scan_tally *total, const struct scan_tally *part)
{
	total->files += part->files;
	total->images += part->images;
	total->functions += part->functions;
	total->no_surface += part->no_surface;
	total->companions += part->companions;
	total->skipped += part->skipped;
	total->errors += part->errors;
	for (int i = 0; i < OUTCOME_COUNT; i++) {
		total->sites[i] += part->sites[i];
		total->kernels[i] += part->kernels[i];
	}
	for (int i = 0; i < GAP_COUNT; i++)
		total->gaps[i] += part->gaps[i];
}

uint64_t scan_tally_gaps(const struct scan_tally *tally)
{
	uint64_t count = 0;

	for (int i = 0; i < GAP_COUNT; i++)
		count += tally->gaps[i];
	return count;
}

uint64_t scan_tally_outcome(const struct scan_tally *tally, enum outcome outcome)
{
	if (outcome == OUTCOME_NO_SURFACE)
		return tally->no_surface;
	return !tally->sites[outcome] && outcome_is_uncovered(outcome) ? tally->kernels[outcome]
	                                                               : tally->sites[outcome];
}

enum scan_verdict scan_verdict(const struct scan_tally *total, unsigned fail_on)
{
	bool incomplete = total->images == 0 || scan_tally_gaps(total);

	if (total->errors)
		return SCAN_ERROR;
	for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
		if (!scan_tally_outcome(total, outcome))
			continue;
		if (fail_on >> outcome & 1)
			return SCAN_FAIL;
		incomplete |= outcome_is_uncovered(outcome);
	}
	return incomplete ? SCAN_INCOMPLETE : SCAN_PASS;
}

void scan_place_print(FILE *out, const struct scan_place *place, bool with_offset)
{
	escape_print(out, place->file);
	if (place->within[0]) {
		(void)fputs(" (", out);
		escape_print(out, place->within);
		(void)fputc(')', out);
	}
	if (with_offset)
		(void)fprintf(out, ", offset 0x%" PRIx64, place->offset);
}

/* The workload shares our stream, so each message is flushed whole. */
#include "report/run_text.h"

#include <inttypes.h>

#include "report/demangle.h"
#include "report/escape.h"

static void print_line(FILE *out, const char *label, const char *text)
{
	(void)fputs(label, out);
	escape_print(out, text);
	(void)fputc('\n', out);
}

void run_text_message(const struct run_report *report, const char *label, const char *message)
{
	(void)fputs("warpguard: ", report->text);
	print_line(report->text, label, message);
	(void)fflush(report->text);
}

static void print_explained(FILE *out, const struct run_violation *v)
{
	static const char *const kinds[SITE_KIND_COUNT] = {"return", "indirect call", "indirect jump",
	                                                   "call"};

	(void)fputs(kinds[v->kind], out);
	print_line(out, " diverted in ", v->kernel);
	(void)fputs("  at       ", out);
	escape_print(out, v->site);
	(void)fprintf(out, ", block (%u,%u,%u), warp %u, lanes 0x%08x\n", v->block[0], v->block[1],
	              v->block[2], v->warp, v->lanes);
	if (strcmp(v->function, v->kernel) != 0)
		print_line(out, "  function ", v->function);
	print_line(out, "  expected ", v->expected);
	print_line(out, "  observed ", v->observed);
}

void run_text_violation(const struct run_report *report, const struct run_violation *violation)
{
	FILE *out = report->text;

	(void)fputs("warpguard: violation (class B): ", out);
	if (!violation->explained) {
		(void)fprintf(
			out,
			"process %d left a record that cannot be read\n"
			"  A check failed as its kernel ended, or a stray write hit WarpGuard's memory. ",
			violation->pid);
	} else {
		print_explained(out, violation);
		(void)fputs(report->mode == MODE_ENFORCE ? "  The kernel was stopped before the transfer. "
		                                         : "  The kernel went on (--mode detect). ",
		            out);
	}
	(void)fputs("Find the write with compute-sanitizer.\n", out);
	(void)fflush(out);
}

void run_text_uncovered(const struct run_report *report, const struct run_kernel *kernel)
{
	FILE *out = report->text;

	(void)fprintf(out, "warpguard: not covered (%s): ", kernel_outcome_name(kernel->outcome));
	demangle_print(out, kernel->symbol);
	print_line(out, "\n  ", kernel->reason);
	(void)fflush(out);
}

static void print_count(FILE *out, uint64_t count, const char *one, const char *many)
{
	(void)fprintf(out, "%" PRIu64 " %s", count, count == 1 ? one : many);
}

static void print_kernel_counts(const struct run_report *report)
{
	const char *separator = " (";
	uint64_t total = 0;

	for (unsigned i = 0; i < KERNEL_OUTCOME_COUNT; i++)
		total += report->kernel_counts[i];
	print_count(report->text, total, "kernel", "kernels");
	for (unsigned i = 0; i < KERNEL_OUTCOME_COUNT; i++) {
		if (!report->kernel_counts[i])
			continue;
		(void)fprintf(report->text, "%s%" PRIu64 " %s", separator, report->kernel_counts[i],
		              kernel_outcome_name(i));
		separator = ", ";
	}
	if (total)
		(void)fputc(')', report->text);
}

void run_text_summary(const struct run_report *report)
{
	FILE *out = report->text;

	if (!report->processes && !report->gap_count)
		return;
	(void)fprintf(out, "warpguard: %s: ", run_report_verdict(report));
	if (report->violation_count) {
		print_count(out, report->violation_count, "violation", "violations");
		(void)fputs(" in ", out);
	}
	print_count(out, report->launches, "launch", "launches");
	(void)fputs(" of ", out);
	print_kernel_counts(report);
	if (report->profile == PROFILE_FULL) {
		(void)fputs(", ", out);
		print_count(out, report->checks, "check", "checks");
	}
	if (report->gap_count) {
		(void)fputs(", ", out);
		print_count(out, report->gap_count, "gap", "gaps");
	}
	(void)fputc('\n', out);
	(void)fflush(out);
}

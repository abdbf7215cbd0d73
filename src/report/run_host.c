/* What a report keeps of the host. */
#include <stdlib.h>

#include "report/run_report.h"

static bool is_repeat(const struct run_violation *a, const struct run_violation *b)
{
	return a->fault == b->fault && strcmp(a->site, b->site) == 0 &&
	       strcmp(a->expected, b->expected) == 0 && strcmp(a->observed, b->observed) == 0;
}

void run_report_host_violation(struct run_report *report, struct run_violation *violation)
{
	bool is_new = violation->site && violation->expected && violation->observed;

	report->violation_count++;
	for (size_t i = 0; is_new && i < report->violations.count; i++) {
		is_new = !is_repeat(violation, &report->violations.items[i]);
		report->violations.items[i].count += !is_new;
	}
	violation->count = 1;
	if (is_new)
		run_report_violation(report, violation);
	else
		run_violation_free(violation);
}

void run_report_host_module(struct run_report *report, const struct module_facts *module,
                            const struct sha256 *digest)
{
	struct run_module copy = {.digest = *digest};

	for (size_t i = 0; i < report->host_modules.count; i++) {
		const struct run_module *other = &report->host_modules.items[i];

		if (sha256_equal(&other->digest, digest) && strcmp(other->name, module->name) == 0)
			return;
	}
	if (report->host_modules.count == RUN_KEPT_MODULES)
		return;
	copy.name = strdup(module->name);
	copy.path = strdup(module->path);
	if (copy.name && copy.path && ARRAY_PUSH(&report->host_modules, copy))
		return;
	free(copy.name);
	free(copy.path);
}

void run_report_untraced(struct run_report *report, const char *name)
{
	struct run_program program = {.runs = 1};

	report->untraced_runs++;
	for (size_t i = 0; i < report->untraced.count; i++) {
		if (strcmp(report->untraced.items[i].name, name) == 0) {
			report->untraced.items[i].runs++;
			return;
		}
	}
	program.name = report->untraced.count < RUN_KEPT_MODULES ? strdup(name) : NULL;
	if (program.name && !ARRAY_PUSH(&report->untraced, program))
		free(program.name);
}

void run_report_free_host(struct run_report *report)
{
	for (size_t i = 0; i < report->host_modules.count; i++) {
		free(report->host_modules.items[i].name);
		free(report->host_modules.items[i].path);
	}
	for (size_t i = 0; i < report->untraced.count; i++)
		free(report->untraced.items[i].name);
	free(report->host_modules.items);
	free(report->untraced.items);
}

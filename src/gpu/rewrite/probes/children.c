/* The probe runs before the kernel's first instruction, when all registers are free, and keeps nothing. So it
 * is added to a finished plan, and the checks stay exactly those that `run` makes. */
#include "gpu/rewrite/probes/children.h"

#include "gpu/rewrite/probes/entry.h"
#include "gpu/rewrite/probes/tracing.h"

static const char *plan_probe(struct rewrite_plan *plan, const struct function *kernel)
{
	const struct program *program = plan->program;

	if (!program->cubin->symbols[kernel->symbol].registers.at)
		return "no register can be had to record a launch from the device";
	if (!entry_can_move(program, kernel))
		return ENTRY_CANNOT_MOVE;
	demand_registers(&plan->demands[kernel->group], ENTRY_REGISTERS);
	return NULL;
}

bool children_select(struct rewrite_plan *plan, const struct rewrite_options *options)
{
	const struct program *program = plan->program;

	plan->tracings = array_new(program->functions.count, sizeof(*plan->tracings));
	plan->traced = array_new(program->functions.count, sizeof(*plan->traced));
	if (!plan->tracings || !plan->traced)
		return false;
	for (uint32_t i = 0; i < plan->kernels->kernels.count; i++) {
		struct kernel_description *kernel = &plan->kernels->kernels.items[i];
		struct tracing *tracing = &plan->tracings[kernel->function];

		tracing->ordinal = i;
		if (kernel_is_excluded(options, kernel))
			continue;
		tracing->failure = plan_probe(plan, &program->functions.items[kernel->function]);
		kernel->traced = plan->traced[kernel->function] = !tracing->failure;
		kernel->hint = (struct hint_layout){0}; /* no launch is bound to these grids */
		plan->changes_code |= kernel->traced;
	}
	return true;
}

void children_report(const struct rewrite_plan *plan, struct coverage *coverage)
{
	for (size_t i = 0; i < plan->kernels->kernels.count; i++) {
		const struct kernel_description *kernel = &plan->kernels->kernels.items[i];
		struct coverage_function *summary = &coverage->functions[kernel->function];
		const char *failure = plan->tracings[kernel->function].failure;

		if (kernel->traced)
			continue;
		summary->outcome = failure ? OUTCOME_FALLBACK : OUTCOME_PROFILE_EXCLUDED;
		summary->reason = failure ? failure : EXCLUDED_BY_NAME;
	}
}

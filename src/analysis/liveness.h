/* Which registers a check may use: what is live at each site, across calls, and what each function touches.
 */
#ifndef WARPGUARD_ANALYSIS_LIVENESS_H
#define WARPGUARD_ANALYSIS_LIVENESS_H

#include "analysis/program.h"

struct function_use {
	struct registers at_entry;  /* live */
	struct registers at_return; /* live, for any of its callers */
	struct registers touched;   /* read or written by its own instructions */
	/* An instruction in its section may still be using these at a site, with no barrier to wait for:
	 * the compiler leaves one out when it never overwrites the register itself. */
	struct registers in_flight;
	bool resizes_registers;
};

struct liveness {
	struct registers *before_site;
	struct function_use *functions;
};

/* Looks only at the `wanted` functions. Its answers hold for those whose callers and callees are all wanted.
 */
bool liveness_analyse(struct liveness *liveness, const struct program *program, const bool *wanted);
void liveness_free(struct liveness *liveness);

#endif

/* How an indirect call looks up its target. */
#ifndef WARPGUARD_GPU_ANALYSIS_NARROWING_LOOKUPS_H
#define WARPGUARD_GPU_ANALYSIS_NARROWING_LOOKUPS_H

#include "gpu/analysis/narrowing/values.h"
#include "gpu/analysis/narrowing/vtables.h"

enum { MOST_LOOKUPS = 32 };

/* Several paths may lead to one call, each with a lookup of its own. */
struct lookups {
	uint32_t slots[MOST_LOOKUPS]; /* in the virtual table of the object that the call passes */
	unsigned slot_count;
	struct data_object tables[MOST_LOOKUPS]; /* variables, at any index */
	unsigned table_count;
	uint32_t entries; /* in a whole program, where constant bank 2 turns a pointer into an entry */
};

/* Returns false unless the target comes from a slot or a table on every path. */
bool lookups_find(struct lookups *lookups, const struct evaluator *evaluator, const struct vtables *vtables,
                  const struct site *call);

#endif

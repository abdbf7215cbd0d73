/* Puts a violation record in words. It needs the program's tables, but not its cubin. */
#ifndef WARPGUARD_REWRITE_EXPLAIN_H
#define WARPGUARD_REWRITE_EXPLAIN_H

#include "rewrite/plan.h"

bool explain_violation(const struct plan *plan, const struct coverage *coverage,
                       const struct binding *binding, const struct violation_record *record,
                       struct violation_facts *facts);

#endif

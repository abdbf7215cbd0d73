/* Facts that outlive their event. Each copy is one block with its strings, to free; NULL if memory ran out.
 */
#ifndef WARPGUARD_EVIDENCE_COPY_H
#define WARPGUARD_EVIDENCE_COPY_H

#include "model/facts.h"

struct site_facts *site_facts_copy(const struct site_facts *site);
struct kernel_facts *kernel_facts_copy(const struct kernel_facts *kernel);

#endif

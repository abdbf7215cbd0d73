/* Gives an attested image its table of places (wire/code_map.h). */
#ifndef WARPGUARD_GPU_REWRITE_PLACES_TABLE_H
#define WARPGUARD_GPU_REWRITE_PLACES_TABLE_H

#include "gpu/rewrite/patcher.h"

/* Whether the kernels that have no stub get entries too. */
bool places_cover_all(const struct rewrite_plan *plan);

/* Whether the image needs the table even if it gets no stub. */
bool places_are_wanted(const struct rewrite_plan *plan);

/* Gives the section at hand an entry, if it can have one. It comes after the section's stubs, and `index`
 * is that of the section's first function. */
void places_add(struct patcher *patcher, uint32_t index, bool covers_all);

/* Adds the table, if it has an entry. It comes after all the sections. */
void places_finish(struct patcher *patcher);

#endif

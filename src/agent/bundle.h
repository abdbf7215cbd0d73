/* Writes a fatbin of the cubins that were picked: one for each of several SMs, or one that stays packed. */
#ifndef WARPGUARD_AGENT_BUNDLE_H
#define WARPGUARD_AGENT_BUNDLE_H

#include "image/code.h"

/* The caller then appends the cubin's `size` bytes. */
void bundle_begin_cubin(struct buffer *fatbin, struct arch arch, size_t size);
/* Another fatbin's entry, with its own header. */
void bundle_copy_entry(struct buffer *fatbin, const struct code *entry);
void bundle_end(struct buffer *fatbin);

#endif

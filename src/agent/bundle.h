/* Writes a fatbin of plain cubins, for a library that GPUs of several SMs share. */
#ifndef WARPGUARD_AGENT_BUNDLE_H
#define WARPGUARD_AGENT_BUNDLE_H

#include "image/code.h"

/* The caller then appends the cubin's `size` bytes. */
void bundle_begin_cubin(struct buffer *fatbin, struct arch arch, size_t size);
void bundle_end(struct buffer *fatbin);

#endif

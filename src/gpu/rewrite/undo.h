/* The section of a hardened cubin that says how to get the original back. Nothing in it is trusted. */
#ifndef WARPGUARD_GPU_REWRITE_UNDO_H
#define WARPGUARD_GPU_REWRITE_UNDO_H

#include "formats/elf.h"
#include "gpu/rewrite/rewrite.h"

/* What went into hardening a cubin, besides the cubin. */
struct harden_recipe {
	uint32_t version; /* of this section, and of the checks */
	uint32_t profile;
	uint32_t key[4];
};

enum { RECIPE_VERSION = 3 };

/* Returns the cubin's undo section, or NULL if it has none. */
const struct elf_section *undo_find(const struct elf *elf);
/* Fills an empty buffer. False if the section is damaged, or of an unknown version. */
bool undo_apply(const struct elf *elf, struct harden_recipe *recipe, struct buffer *original);

/* These write `patched`, with the section added, into an empty buffer. undo_add_new() also makes the
 * section's contents. */
bool undo_add_new(struct slice patched, const struct harden_recipe *recipe, struct slice original,
                  struct buffer *out, struct error *err);
bool undo_add(struct slice patched, struct slice contents, struct buffer *out, struct error *err);

#endif

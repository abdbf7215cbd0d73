/* The state that the parts of patch_cubin() share, and the edits that both kinds of stub need. */
#ifndef WARPGUARD_GPU_REWRITE_PATCHER_H
#define WARPGUARD_GPU_REWRITE_PATCHER_H

#include "gpu/rewrite/checks/stubs.h"
#include "gpu/rewrite/metadata.h"
#include "gpu/rewrite/patch.h"
#include "gpu/rewrite/probes/routines.h"

struct patcher {
	const struct rewrite_plan *plan;
	struct cubin_editor editor;
	struct patched_cubin *patched;
	/* The rest is for the section that is being patched. */
	uint32_t section;
	struct assembler as;
	ARRAY_OF(struct move) moves;
	ARRAY_OF(struct check) checks;
	struct probe_tails tails;
};

/* Reads an instruction of the section, with the edits made to it so far. */
struct instruction patcher_word(const struct patcher *patcher, uint32_t index);
void patcher_replace(struct patcher *patcher, uint32_t index, struct instruction word);
/* Puts a branch to the stub in the instruction's place. A transfer's condition carries over. */
void patcher_divert(struct patcher *patcher, uint32_t index, bool is_transfer, uint32_t stub);
void patcher_note_move(struct patcher *patcher, uint32_t from, uint32_t to);
/* Starts a stub at the end of the section, and returns the index of its first instruction. */
uint32_t patcher_open_stub(struct patcher *patcher);

/* These append the checks, or the probes, of one function. */
void patch_checks(struct patcher *patcher, uint32_t function);
void patch_probes(struct patcher *patcher, uint32_t function);
/* The part of patch_probes() that follows the entry. */
void patch_points(struct patcher *patcher, uint32_t function);
/* Appends the probe with which a checked kernel records its launches from the device. */
void patch_child_probe(struct patcher *patcher, uint32_t kernel);

#endif

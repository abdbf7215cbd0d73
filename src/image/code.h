/* One piece of GPU code as it is stored: a fatbin's entry, a bare cubin or PTX text. */
#ifndef WARPGUARD_IMAGE_CODE_H
#define WARPGUARD_IMAGE_CODE_H

#include "base/buffer.h"
#include "base/error.h"
#include "image/elf.h"

#define CODE_SIZE_LIMIT (UINT64_C(2) << 30)

enum code_kind { CODE_NONE, CODE_CUBIN, CODE_PTX, CODE_LTO, CODE_UNKNOWN };
enum packing { PACKING_NONE, PACKING_LZ4, PACKING_ZSTD, PACKING_UNKNOWN };

/* What code was compiled for. */
struct arch {
	unsigned sm; /* 90 for sm_90 */
	char suffix; /* 'a': that SM alone; 'f': its family; or 0 */
};

enum { ARCH_NAME_SIZE = 16 };

struct code {
	enum code_kind kind;
	struct arch arch;
	enum packing packing;
	struct slice header; /* of a fatbin's entry */
	struct slice stored;
	uint64_t size;   /* unpacked, as claimed */
	uint64_t offset; /* of `stored`, in what holds it */
};

/* "sm_90a". */
void arch_name(struct arch arch, char name[ARCH_NAME_SIZE]);
/* Reads such a name, or "compute_90a", at the start of `text`, and gives its length or 0. */
size_t arch_parse(struct slice text, struct arch *arch);

/* Looks at the first 20 bytes only. */
bool code_is_cubin(struct slice bytes);
struct arch code_cubin_arch(const struct elf *elf);
/* Whether the bytes are PTX text: comments, then .version, then .target. */
bool code_is_ptx(struct slice bytes, struct arch *arch);

/* `*bytes` is the stored slice itself, or lies in `storage`, which must be empty and is the caller's to
 * free. The claimed size is checked before anything is allocated. Errors carry code->offset. */
bool code_unpack(const struct code *code, struct buffer *storage, struct slice *bytes, struct error *err);

#endif

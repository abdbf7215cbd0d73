/* A module's build id, which must read the same from its file and from a process's memory. */
#ifndef WARPGUARD_BASE_BUILD_ID_H
#define WARPGUARD_BASE_BUILD_ID_H

#include <elf.h>

#include "base/slice.h"

enum { BUILD_ID_LIMIT = 64, BUILD_ID_HEX_SIZE = 2 * BUILD_ID_LIMIT + 1 };

/* `bytes` are the segment's. False, with `hex` as it was, unless it is a segment of notes that holds the id.
 */
bool build_id_read(const Elf64_Phdr *segment, struct slice bytes, char hex[BUILD_ID_HEX_SIZE]);

/* Whether it is empty, or as build_id_read() spells it. */
static inline bool build_id_is_plain(const char *hex)
{
	return !hex[strspn(hex, "0123456789abcdef")];
}

#endif

/* Where an ELF file's sections lie. Both functions reorder `elf->sections`, so indices lose their meaning. */
#ifndef WARPGUARD_IMAGE_LAYOUT_H
#define WARPGUARD_IMAGE_LAYOUT_H

#include "image/elf.h"

void layout_sort(struct elf *elf);

/* A cubin's code is aligned, and shares its bytes with no other section. Where that fails, a header is
 * damaged and the bytes are not the code, however well they decode. */
bool layout_check_code(struct elf *elf, struct error *err);

#endif

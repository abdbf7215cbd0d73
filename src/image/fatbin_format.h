/* The header is u32 magic, u16 version, u16 header size, u64 size of the entries. Entries follow back
 * to back, each a header of 64 bytes or more and then a padded payload. */
#ifndef WARPGUARD_IMAGE_FATBIN_FORMAT_H
#define WARPGUARD_IMAGE_FATBIN_FORMAT_H

enum { HEADER_VERSION = 4, HEADER_LENGTH = 6, HEADER_BODY_SIZE = 8, VERSION = 1 };

enum {
	ENTRY_KIND = 0,
	ENTRY_VERSION = 2,
	ENTRY_HEADER_SIZE = 4,
	ENTRY_PADDED_SIZE = 8,
	ENTRY_PACKED_SIZE = 16,
	ENTRY_OPTIONS = 20, /* where in the header {u32 offset, u32 length} of the text lies, or 0 */
	ENTRY_FORMAT = 24,
	ENTRY_SM = 28,
	ENTRY_FLAGS = 40,
	ENTRY_UNPACKED_SIZE = 56,
	ENTRY_MIN_HEADER = 64,
};

enum { KIND_PTX = 1, KIND_CUBIN = 2, KIND_LTO = 8, USUAL_ENTRY_VERSION = 0x101 };
enum { FLAG_LZ4 = 0x2000, FLAG_ZSTD = 0x8000, FLAG_ARCH_SPECIFIC = 0x100000, FLAG_FAMILY = 0x200000 };

#endif

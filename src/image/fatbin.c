#include "image/fatbin.h"

#include <inttypes.h>

#include "image/fatbin_format.h"

bool fatbin_has_magic(struct slice bytes)
{
	return slice_u32(bytes, 0) == FATBIN_MAGIC;
}

static enum code_kind kind_of(uint16_t stored)
{
	switch (stored) {
	case KIND_PTX:
		return CODE_PTX;
	case KIND_CUBIN:
		return CODE_CUBIN;
	case KIND_LTO:
		return CODE_LTO;
	default:
		return CODE_UNKNOWN;
	}
}

static bool entry_is_likely(struct slice bytes, uint64_t at)
{
	uint32_t header_size = slice_u32(bytes, at + ENTRY_HEADER_SIZE);

	return kind_of(slice_u16(bytes, at + ENTRY_KIND)) != CODE_UNKNOWN &&
	       slice_u16(bytes, at + ENTRY_VERSION) == USUAL_ENTRY_VERSION &&
	       header_size >= ENTRY_MIN_HEADER && header_size <= UINT16_MAX && header_size % 8 == 0;
}

bool fatbin_is_likely(struct slice bytes)
{
	int fields = fatbin_has_magic(bytes) + (slice_u16(bytes, HEADER_VERSION) == VERSION) +
	             (slice_u16(bytes, HEADER_LENGTH) == FATBIN_HEADER_SIZE);

	if (entry_is_likely(bytes, FATBIN_HEADER_SIZE))
		return fields >= 2;
	/* A program that writes or checks fatbins holds the first eight bytes as a constant. */
	return fields == 3 && (slice_u16(bytes, FATBIN_HEADER_SIZE + ENTRY_VERSION) == USUAL_ENTRY_VERSION ||
	                       (kind_of(slice_u16(bytes, FATBIN_HEADER_SIZE + ENTRY_KIND)) != CODE_UNKNOWN &&
	                        slice_holds(bytes, FATBIN_HEADER_SIZE, slice_u64(bytes, HEADER_BODY_SIZE))));
}

bool fatbin_entry_is_likely(struct slice bytes)
{
	return entry_is_likely(bytes, 0);
}

static enum packing packing_of(uint64_t flags, uint32_t packed_size)
{
	switch (flags & (FLAG_LZ4 | FLAG_ZSTD)) {
	case FLAG_LZ4:
		return PACKING_LZ4;
	case FLAG_ZSTD:
		return PACKING_ZSTD;
	case 0:
		return packed_size ? PACKING_UNKNOWN : PACKING_NONE;
	default:
		return PACKING_UNKNOWN;
	}
}

static char suffix_of(uint64_t flags)
{
	if (flags & FLAG_ARCH_SPECIFIC)
		return 'a';
	return flags & FLAG_FAMILY ? 'f' : '\0';
}

static bool read_entry(struct fatbin *fatbin, struct code *entry, struct error *err)
{
	struct slice bytes = fatbin->bytes;
	uint64_t at = fatbin->next;
	uint32_t header_size = slice_u32(bytes, at + ENTRY_HEADER_SIZE);
	uint64_t padded_size = slice_u64(bytes, at + ENTRY_PADDED_SIZE);
	uint32_t packed_size = slice_u32(bytes, at + ENTRY_PACKED_SIZE);
	uint64_t flags = slice_u64(bytes, at + ENTRY_FLAGS);

	*entry = (struct code){.kind = kind_of(slice_u16(bytes, at + ENTRY_KIND)),
	                       .arch = {slice_u32(bytes, at + ENTRY_SM), suffix_of(flags)},
	                       .packing = packing_of(flags, packed_size),
	                       .size = padded_size,
	                       .offset = at + header_size};
	if (header_size < ENTRY_MIN_HEADER || !slice_part(bytes, at, header_size, &entry->header))
		return FAIL_AT(err, at, "the header of a fatbin entry is cut short or damaged");
	if (!slice_part(bytes, entry->offset, padded_size, &entry->stored))
		return FAIL_AT(err, at, "an entry of %" PRIu64 " bytes runs past the end of its fatbin",
		               padded_size);
	if (entry->packing != PACKING_NONE) {
		if (!slice_part(entry->stored, 0, packed_size, &entry->stored))
			return FAIL_AT(err, at, "a fatbin entry's compressed data is larger than the entry");
		entry->size = slice_u64(bytes, at + ENTRY_UNPACKED_SIZE);
	}
	fatbin->next = entry->offset + padded_size;
	return true;
}

bool fatbin_open(struct fatbin *fatbin, struct slice bytes, struct error *err)
{
	uint64_t size = slice_u64(bytes, HEADER_BODY_SIZE);
	struct code entry;

	*fatbin = (struct fatbin){.next = FATBIN_HEADER_SIZE};
	if (!fatbin_has_magic(bytes))
		return FAIL_AT(err, 0, "a fatbin's magic number is missing or damaged");
	if (bytes.size < FATBIN_HEADER_SIZE)
		return FAIL_AT(err, bytes.size, "the fatbin's header is cut short");
	if (slice_u16(bytes, HEADER_VERSION) != VERSION ||
	    slice_u16(bytes, HEADER_LENGTH) != FATBIN_HEADER_SIZE)
		return FAIL_AT(err, HEADER_VERSION,
		               "the fatbin's header is damaged, or of an unknown version");
	if (!slice_holds(bytes, FATBIN_HEADER_SIZE, size))
		return FAIL_AT(err, HEADER_BODY_SIZE,
		               "a fatbin of %" PRIu64 " bytes runs past the end (cut short or damaged)",
		               size);
	(void)slice_part(bytes, 0, FATBIN_HEADER_SIZE + size, &fatbin->bytes);
	for (struct fatbin check = *fatbin; check.next < check.bytes.size;)
		if (!read_entry(&check, &entry, err))
			return false;
	return true;
}

bool fatbin_next(struct fatbin *fatbin, struct code *entry)
{
	struct error checked_on_opening;

	return fatbin->next < fatbin->bytes.size && read_entry(fatbin, entry, &checked_on_opening);
}

bool fatbin_ptxas_options(const struct code *entry, struct slice *options, struct error *err)
{
	struct slice header = entry->header;
	uint64_t at = slice_u32(header, ENTRY_OPTIONS);

	*options = (struct slice){0};
	if (at && (!slice_holds(header, at, 2 * sizeof(uint32_t)) ||
	           !slice_part(header, slice_u32(header, at), slice_u32(header, at + 4), options)))
		return FAIL_AT(err, entry->offset - header.size,
		               "the options of a PTX entry lie outside its header");
	if (options->size)
		options->size = strnlen((const char *)options->data, options->size);
	return true;
}

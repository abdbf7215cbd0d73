#include "agent/bundle.h"

#include "image/fatbin.h"

enum { ALIGNMENT = 8, KIND_CUBIN = 2, ENTRY_VERSION = 0x101, CUBIN_FORMAT = 0x10008 };
enum { FLAGS_64_BIT_LINUX = 0x11, FLAG_ARCH_SPECIFIC = 0x100000, FLAG_FAMILY = 0x200000 };

struct entry_header {
	uint16_t kind;
	uint16_t version;
	uint32_t header_size;
	uint64_t padded_size;
	uint64_t packing;
	uint32_t format;
	uint32_t sm;
	uint64_t name;
	uint64_t flags;
	uint64_t unused[2];
};

static void begin_entry(struct buffer *fatbin, const void *header, size_t size)
{
	const uint32_t start[FATBIN_HEADER_SIZE / 4] = {FATBIN_MAGIC, 1 | FATBIN_HEADER_SIZE << 16};

	if (!fatbin->size)
		buffer_append(fatbin, start, sizeof(start));
	buffer_align(fatbin, ALIGNMENT);
	buffer_append(fatbin, header, size);
}

void bundle_begin_cubin(struct buffer *fatbin, struct arch arch, size_t size)
{
	const struct entry_header entry = {
		.kind = KIND_CUBIN,
		.version = ENTRY_VERSION,
		.header_size = sizeof(entry),
		.padded_size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT,
		.format = CUBIN_FORMAT,
		.sm = arch.sm,
		.flags = FLAGS_64_BIT_LINUX | (arch.suffix == 'a' ? FLAG_ARCH_SPECIFIC : 0) |
	                 (arch.suffix == 'f' ? FLAG_FAMILY : 0),
	};

	begin_entry(fatbin, &entry, sizeof(entry));
}

void bundle_copy_entry(struct buffer *fatbin, const struct code *entry)
{
	begin_entry(fatbin, entry->header.data, entry->header.size);
	size_t start = fatbin->size;

	buffer_append(fatbin, entry->stored.data, entry->stored.size);
	buffer_align(fatbin, ALIGNMENT);
	uint64_t padded_size = fatbin->size - start;

	buffer_patch(fatbin, start - entry->header.size + offsetof(struct entry_header, padded_size),
	             &padded_size, sizeof(padded_size));
}

void bundle_end(struct buffer *fatbin)
{
	uint64_t size;

	buffer_align(fatbin, ALIGNMENT);
	size = fatbin->size - FATBIN_HEADER_SIZE;
	buffer_patch(fatbin, FATBIN_HEADER_SIZE - sizeof(size), &size, sizeof(size));
}

/* minizip reads the format. It takes the directory's count of members on trust, and installers do not, so we
 * also look for members that it would pass over. */
#include "image/zip_file.h"

#include <inttypes.h>
#include <limits.h>
#include <minizip/unzip.h>
#include <stdlib.h>

#include "image/code.h"

#define DIRECTORY_MAGIC UINT32_C(0x02014b50)
#define END_MAGIC UINT32_C(0x06054b50)

enum { LOCAL_HEADER_SIZE = 30, LOCAL_NAME_LENGTH = 26, LOCAL_EXTRA_LENGTH = 28 };
enum { DIRECTORY_ENTRY_SIZE = 46, END_SIZE = 22 };
enum { METHOD_STORED = 0, FLAG_ENCRYPTED = 1, NAME_SIZE = 1024 };

struct reader {
	struct slice bytes;
	uint64_t at;
	unzFile file;
	uint64_t *budget;
	const struct zip_visitor *visitor;
	bool accounts_for_start; /* a member lies there, or one that we could not open may */
};

static void *open_bytes(void *context, const void *name, int mode)
{
	(void)name;
	(void)mode;
	return context;
}

static uLong read_bytes(void *context, void *stream, void *out, uLong size)
{
	struct reader *reader = context;
	uint64_t left = reader->bytes.size - reader->at;

	(void)stream;
	size = size < left ? size : left;
	(void)slice_read(reader->bytes, reader->at, out, size);
	reader->at += size;
	return size;
}

static ZPOS64_T tell_bytes(void *context, void *stream)
{
	(void)stream;
	return ((struct reader *)context)->at;
}

static long seek_bytes(void *context, void *stream, ZPOS64_T offset, int origin)
{
	struct reader *reader = context;

	(void)stream;
	if (origin != ZLIB_FILEFUNC_SEEK_SET)
		offset += origin == ZLIB_FILEFUNC_SEEK_END ? reader->bytes.size : reader->at;
	if (offset > reader->bytes.size)
		return -1;
	reader->at = offset;
	return 0;
}

static int do_nothing(void *context, void *stream)
{
	(void)context;
	(void)stream;
	return 0;
}

static bool check_entry(const struct reader *reader, const unz_file_info64 *entry, struct error *err)
{
	uint64_t size = entry->uncompressed_size;

	if (entry->flag & FLAG_ENCRYPTED)
		return FAIL(err, "the member is encrypted; unpack it and scan the folder");
	if (entry->compression_method != METHOD_STORED && entry->compression_method != Z_DEFLATED)
		return FAIL(
			err,
			"the member is compressed by method %lu, not deflate; unpack it and scan the folder",
			entry->compression_method);
	if (entry->compression_method == Z_DEFLATED && size > CODE_SIZE_LIMIT)
		return FAIL(err, "a member of %" PRIu64 " bytes is over the limit of 2 GiB", size);
	if (entry->compressed_size > reader->bytes.size ||
	    (entry->compression_method == METHOD_STORED ? size != entry->compressed_size
	                                                : size > entry->compressed_size * DEFLATE_MAX_RATIO))
		return FAIL(err, "the member's sizes are damaged");
	if (size > *reader->budget)
		return FAIL(err, "the members overlap or nest, and unpack to over %d times the file's size",
		            DEFLATE_MAX_RATIO);
	return true;
}

static bool inflate_member(const struct reader *reader, uint8_t *out, uint64_t size)
{
	for (uint64_t done = 0; done < size;) {
		int got = unzReadCurrentFile(reader->file, out + done,
		                             (unsigned)(size - done < INT_MAX ? size - done : INT_MAX));

		if (got <= 0)
			return false;
		done += (unsigned)got;
	}
	return true;
}

/* `*storage` is the caller's to free. A stored member is read where it lies. */
static bool read_member(struct reader *reader, const unz_file_info64 *entry, uint8_t **storage,
                        struct slice *bytes, struct error *err)
{
	uint64_t first = LOCAL_HEADER_SIZE + (uint64_t)slice_u16(reader->bytes, LOCAL_NAME_LENGTH) +
	                 slice_u16(reader->bytes, LOCAL_EXTRA_LENGTH);

	if (unzOpenCurrentFile(reader->file) != UNZ_OK)
		return FAIL(err, "the member's header is damaged");
	uint64_t start = unzGetCurrentFileZStreamPos64(reader->file);
	reader->accounts_for_start |= start == first;
	*reader->budget -= entry->uncompressed_size;
	if (!slice_part(reader->bytes, start, entry->compressed_size, bytes))
		return FAIL(err, "the member runs past the end of the zip file");
	if (entry->compression_method == METHOD_STORED)
		return crc32_z(0, bytes->data, bytes->size) == entry->crc ||
		       FAIL(err, "the member is damaged: its checksum is wrong");
	*storage = malloc(entry->uncompressed_size + 1);
	if (!*storage)
		return FAIL(err, "out of memory for a member of %" PRIu64 " bytes",
		            (uint64_t)entry->uncompressed_size);
	*bytes = (struct slice){*storage, entry->uncompressed_size};
	if (!inflate_member(reader, *storage, bytes->size))
		return FAIL(err, "the member's deflated data is damaged");
	return unzCloseCurrentFile(reader->file) == UNZ_OK ||
	       FAIL(err, "the member is damaged: its checksum is wrong");
}

static void visit_member(struct reader *reader, const unz_file_info64 *entry, const char *name)
{
	const struct zip_visitor *visitor = reader->visitor;
	uint8_t *storage = NULL;
	struct slice bytes;
	struct error fault;

	if (check_entry(reader, entry, &fault) && read_member(reader, entry, &storage, &bytes, &fault)) {
		visitor->on_member(visitor->context, name, bytes);
	} else {
		reader->accounts_for_start = true;
		visitor->on_fault(visitor->context, name, &fault);
	}
	(void)unzCloseCurrentFile(reader->file);
	free(storage);
}

static bool visit_members(struct reader *reader, struct error *err)
{
	unz_global_info64 whole = {0};
	uint64_t next = unzGetOffset64(reader->file);

	(void)unzGetGlobalInfo64(reader->file, &whole);
	for (uint64_t i = 0; i < whole.number_entry; i++) {
		char name[NAME_SIZE] = "";
		unz_file_info64 entry;

		if (reader->visitor->has_enough(reader->visitor->context))
			return true;
		if ((i && unzGoToNextFile(reader->file) != UNZ_OK) ||
		    unzGetCurrentFileInfo64(reader->file, &entry, name, NAME_SIZE - 1, NULL, 0, NULL, 0) !=
		            UNZ_OK)
			return FAIL_AT(err, next, "the zip file's directory is damaged");
		next += DIRECTORY_ENTRY_SIZE + entry.size_filename + entry.size_file_extra +
		        entry.size_file_comment;
		visit_member(reader, &entry, name);
	}
	if (slice_u32(reader->bytes, next) == DIRECTORY_MAGIC)
		return FAIL_AT(err, next, "the zip file's directory holds more members than it counts");
	return reader->accounts_for_start ||
	       FAIL_AT(err, 0, "the zip file starts with a member that its directory does not list");
}

void zip_file_visit(struct slice bytes, uint64_t *budget, const struct zip_visitor *visitor)
{
	struct reader reader = {.bytes = bytes, .visitor = visitor};
	zlib_filefunc64_def functions = {.zopen64_file = open_bytes,
	                                 .zread_file = read_bytes,
	                                 .ztell64_file = tell_bytes,
	                                 .zseek64_file = seek_bytes,
	                                 .zclose_file = do_nothing,
	                                 .zerror_file = do_nothing,
	                                 .opaque = &reader};
	struct error fault;

	if (bytes.size == END_SIZE && slice_u32(bytes, 0) == END_MAGIC)
		return;
	reader.budget = budget;
	reader.file = unzOpen2_64("", &functions);
	if (!reader.file)
		error_set_at(&fault, 0, "the zip file has no directory at its end (cut short or damaged)");
	if (!reader.file || !visit_members(&reader, &fault))
		visitor->on_fault(visitor->context, NULL, &fault);
	(void)unzClose(reader.file);
}

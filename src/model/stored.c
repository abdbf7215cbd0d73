/* Each file is a header and its compressed contents. The header repeats what the file's name and the policy
 * say, so a file that was swapped, cut or changed is refused with the reason. */
#include "model/stored.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/cursor.h"
#include "os/file.h"

#define CONTENTS_LIMIT (UINT64_C(1) << 30)

enum { STORED_VERSION = 1, MAGIC_SIZE = 8, PACKING_LEVEL = 6 };

/* One zstd frame follows. */
struct header {
	char magic[MAGIC_SIZE];
	uint32_t version;
	uint32_t size; /* these two are of the contents, once unpacked */
	struct sha256 digest;
	struct sha256 subject;
};

static const struct {
	const char *folder;
	const char *ending;
	char magic[MAGIC_SIZE];
} kinds[] = {
	[STORED_GRAPH] = {"graphs", "graph", "WGGRAPH"},
	[STORED_PACK] = {"images", "pack", "WGPACK"},
	[STORED_HOST] = {"host", "graph", "WGHOST"},
	[STORED_PINS] = {"libraries", "list", "WGPINS"},
};

static bool path_of(const struct stored_name *name, char path[PATH_MAX], struct error *err)
{
	char hex[SHA256_HEX_SIZE];

	sha256_hex(&name->subject, hex);
	return snprintf(path, PATH_MAX, "%s/%s/%s.%s", name->folder, kinds[name->kind].folder, hex,
	                kinds[name->kind].ending) < PATH_MAX ||
	       FAIL(err, "the path is too long");
}

bool stored_blame(const struct stored_name *name, struct error *err)
{
	char path[PATH_MAX];

	(void)path_of(name, path, err);
	return FAIL_WITHIN(err, "%s", path);
}

static bool encode(const struct stored_name *name, struct slice contents, struct buffer *file,
                   struct error *err)
{
	struct header header = {"", STORED_VERSION, (uint32_t)contents.size, sha256_of(contents),
	                        name->subject};
	size_t bound = ZSTD_compressBound(contents.size);

	if (contents.size > CONTENTS_LIMIT)
		return FAIL(err, "it would hold more than 1 GiB");
	memcpy(header.magic, kinds[name->kind].magic, MAGIC_SIZE);
	buffer_append(file, &header, sizeof(header));
	uint8_t *room = buffer_extend(file, bound);
	if (!room)
		return FAIL_NO_MEMORY(err);
	size_t size = ZSTD_compress(room, bound, contents.data, contents.size, PACKING_LEVEL);
	if (ZSTD_isError(size))
		return FAIL(err, "cannot compress: %s", ZSTD_getErrorName(size));
	file->size = sizeof(header) + size;
	return true;
}

static bool make_parent(char *path, struct error *err)
{
	char *slash = strrchr(path, '/');

	*slash = '\0';
	bool made = mkdir(path, 0777) == 0 || errno == EEXIST;
	*slash = '/';
	return made || FAIL(err, "cannot make its folder: %s", strerror(errno));
}

bool stored_write(const struct stored_name *name, struct slice contents, struct error *err)
{
	struct buffer file = {0};
	char path[PATH_MAX];
	bool written = path_of(name, path, err) && encode(name, contents, &file, err) &&
	               make_parent(path, err) && file_replace(path, buffer_slice(&file), err);

	buffer_free(&file);
	return written || stored_blame(name, err);
}

static bool decode(const struct stored_name *name, struct slice file, const struct sha256 *digest,
                   struct buffer *contents, struct error *err)
{
	struct header header;

	if (!slice_read(file, 0, &header, sizeof(header)) ||
	    memcmp(header.magic, kinds[name->kind].magic, MAGIC_SIZE) != 0)
		return FAIL(err, "damaged: it does not begin as a %s does", kinds[name->kind].ending);
	if (header.version != STORED_VERSION)
		return FAIL(err, "it is of version %u, and this WarpGuard reads version %d", header.version,
		            STORED_VERSION);
	if (!sha256_equal(&header.subject, &name->subject))
		return FAIL(err, "it is for other code than its name says");
	if (!sha256_equal(&header.digest, digest))
		return FAIL(err, "its digest is not the one that the policy lists");
	struct slice compressed = slice_from(file, sizeof(header));
	if (header.size > CONTENTS_LIMIT ||
	    ZSTD_getFrameContentSize(compressed.data, compressed.size) != header.size)
		return FAIL(err, "damaged: its size is wrong");
	uint8_t *room = buffer_extend(contents, header.size);
	if (!room)
		return FAIL_NO_MEMORY(err);
	if (ZSTD_decompress(room, header.size, compressed.data, compressed.size) != header.size)
		return FAIL(err, "damaged: it cannot be unpacked");
	struct sha256 found = sha256_of((struct slice){room, header.size});
	return sha256_equal(&found, digest) || FAIL(err, "damaged: its checksum is wrong");
}

bool stored_read(const struct stored_name *name, const struct sha256 *digest, struct buffer *contents,
                 struct error *err)
{
	size_t before = contents->size;
	struct slice file = {0};
	char path[PATH_MAX];
	bool read = path_of(name, path, err) && file_map(path, &file, err) &&
	            decode(name, file, digest, contents, err);

	file_unmap(&file);
	if (!read)
		contents->size = before;
	return read || stored_blame(name, err);
}

bool stored_is_sound(const struct stored_name *name, const struct sha256 *digest)
{
	struct buffer contents = {0};
	struct error ignored;
	bool sound = stored_read(name, digest, &contents, &ignored);

	buffer_free(&contents);
	return sound;
}

/* The identity, the symbol with its NUL, the graph's size in 64 bits, and the graph. */
void pack_append(struct buffer *pack, const struct packed_kernel *kernel)
{
	uint64_t size = kernel->graph.size;

	buffer_append(pack, &kernel->identity, sizeof(kernel->identity));
	buffer_append_string(pack, kernel->symbol);
	buffer_append(pack, &size, sizeof(size));
	buffer_append(pack, kernel->graph.data, kernel->graph.size);
}

bool pack_next(struct slice *rest, struct packed_kernel *kernel)
{
	struct cursor in = {.bytes = *rest};

	cursor_read(&in, &kernel->identity, sizeof(kernel->identity));
	kernel->symbol = cursor_string(&in);
	kernel->graph = cursor_take(&in, cursor_fixed(&in, sizeof(uint64_t)));
	*rest = in.failed ? *rest : in.bytes;
	return !in.failed;
}

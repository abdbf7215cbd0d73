/* It relies on the writer to give the header, and each signature's frame, in a write of its own. */
#include "evidence/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "evidence/format.h"

struct evidence_file {
	char *path;
	uint64_t limit;
	struct sha256 run;
	bool replaces; /* a regular file, and not a pipe or a device */

	uint64_t part;
	char *part_path; /* NULL for the first */
	struct output output;
	uint64_t size;
	bool is_full;
};

enum occupant { OCCUPANT_NONE, OCCUPANT_PART, OCCUPANT_OTHER };

static enum occupant occupant_of(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	char magic[MAGIC_SIZE];
	bool is_part;

	if (fd < 0)
		return errno == ENOENT ? OCCUPANT_NONE : OCCUPANT_OTHER;
	is_part = pread(fd, magic, MAGIC_SIZE, 0) == MAGIC_SIZE && memcmp(magic, PART_MAGIC, MAGIC_SIZE) == 0;
	(void)close(fd);
	return is_part ? OCCUPANT_PART : OCCUPANT_OTHER;
}

static bool is_in_the_way(const char *path, struct error *err)
{
	return FAIL(err, "%s is in the way of the evidence's parts; move it, or save under another name",
	            path);
}

/* Goes through the parts of an earlier run. False if a file of another kind follows them. */
static bool visit_stale_parts(const struct evidence_file *file, bool removes, struct error *err)
{
	enum occupant occupant = OCCUPANT_PART;

	for (uint64_t number = 1; occupant == OCCUPANT_PART; number++) {
		char *path = part_path(file->path, number);

		occupant = path ? occupant_of(path) : OCCUPANT_NONE;
		if (occupant == OCCUPANT_PART && removes)
			(void)unlink(path);
		if (occupant == OCCUPANT_OTHER)
			(void)is_in_the_way(path, err);
		free(path);
	}
	return occupant == OCCUPANT_NONE;
}

static bool name_file(const struct evidence_file *file, struct error *err)
{
	error_add_context(err, "%s", file->part_path ? file->part_path : file->path);
	return false;
}

static bool open_first(struct evidence_file *file, struct error *err)
{
	if (!output_open(&file->output, file->path, err))
		return name_file(file, err);
	file->replaces = file->output.target != NULL;
	if (file->limit && !file->replaces)
		return FAIL(err, "%s: only a regular file can be split into parts", file->path);
	return !file->limit || visit_stale_parts(file, false, err);
}

struct evidence_file *evidence_file_open(const char *path, uint64_t limit, struct error *err)
{
	struct evidence_file *file = calloc(1, sizeof(*file));

	if (file) {
		file->path = strdup(path);
		file->limit = limit;
	}
	if (((file && file->path) || FAIL_NO_MEMORY(err)) && open_first(file, err))
		return file;
	evidence_file_free(file);
	return NULL;
}

static bool put(struct evidence_file *file, const void *data, size_t size, struct error *err)
{
	file->size += size;
	if (fwrite(data, 1, size, file->output.stream) == size)
		return true;
	error_set(err, "cannot write: %s", strerror(errno));
	return name_file(file, err);
}

static bool publish(struct evidence_file *file, struct error *err)
{
	bool replaces_run = file->output.target && !file->part;
	struct error ignored;

	if (!output_publish(&file->output, err))
		return name_file(file, err);
	if (replaces_run)
		(void)visit_stale_parts(file, true, &ignored);
	return true;
}

bool evidence_file_commit(struct evidence_file *file, struct error *err)
{
	if (!file->output.stream)
		return FAIL(err, "%s: not all of the evidence could be written", file->path);
	if (!publish(file, err))
		return false;
	if (file->replaces && fsync(fileno(file->output.stream)) != 0 && errno != EINVAL) {
		error_set(err, "cannot write: %s", strerror(errno));
		return name_file(file, err);
	}
	return output_commit(&file->output, err) || name_file(file, err);
}

static bool rotate(struct evidence_file *file, struct error *err)
{
	struct part_header header = part_header_of(&file->run, file->part + 1);

	if (!evidence_file_commit(file, err))
		return false;
	free(file->part_path);
	file->part_path = part_path(file->path, ++file->part);
	file->size = 0;
	file->is_full = false;
	if (!file->part_path)
		return FAIL_NO_MEMORY(err);
	if (occupant_of(file->part_path) == OCCUPANT_OTHER)
		return is_in_the_way(file->part_path, err);
	if (!output_open(&file->output, file->part_path, err))
		return name_file(file, err);
	return put(file, &header, sizeof(header), err);
}

static bool take(void *context, struct slice bytes, bool boundary, struct error *err)
{
	struct evidence_file *file = context;

	if (!file->size)
		(void)slice_read(bytes, offsetof(struct evidence_header, digest), &file->run,
		                 sizeof(file->run));
	if ((file->is_full && !rotate(file, err)) || !put(file, bytes.data, bytes.size, err))
		return false;
	if (!boundary || slice_u16(bytes, offsetof(struct frame_head, kind)) == FRAME_CLOSE)
		return true;
	file->is_full = file->limit && file->size >= file->limit;
	return publish(file, err);
}

struct evidence_sink evidence_file_sink(struct evidence_file *file)
{
	return (struct evidence_sink){take, file};
}

void evidence_file_free(struct evidence_file *file)
{
	if (!file)
		return;
	output_discard(&file->output);
	free(file->part_path);
	free(file->path);
	free(file);
}

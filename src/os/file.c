/* An output starts as a nameless file beside its target, so that a kill leaves nothing behind. It gets a
 * temporary name just before the rename; on a file system with no O_TMPFILE it has one from the start. */
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.h"

enum { MAX_LINKS = 40, FD_PATH_SIZE = 32 };

bool file_map_fd(int fd, struct slice *bytes, struct error *err)
{
	struct stat status;

	*bytes = (struct slice){0};
	if (fstat(fd, &status) != 0)
		return FAIL(err, "cannot read: %s", strerror(errno));
	if (!S_ISREG(status.st_mode))
		return FAIL(err, "cannot read: not a regular file");
	if (status.st_size == 0)
		return true;
	void *memory = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (memory == MAP_FAILED)
		return FAIL(err, "cannot map: %s", strerror(errno));
	*bytes = (struct slice){memory, (size_t)status.st_size};
	return true;
}

bool file_map(const char *path, struct slice *bytes, struct error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	*bytes = (struct slice){0};
	if (fd < 0)
		return FAIL(err, "cannot open: %s", strerror(errno));
	bool mapped = file_map_fd(fd, bytes, err);
	(void)close(fd);
	return mapped;
}

void file_unmap(struct slice *bytes)
{
	if (bytes->data)
		(void)munmap((void *)bytes->data, bytes->size);
	*bytes = (struct slice){0};
}

bool file_write_all(int fd, struct slice bytes)
{
	for (size_t done = 0; done < bytes.size;) {
		ssize_t written = write(fd, bytes.data + done, bytes.size - done);

		if (written <= 0)
			return false;
		done += (size_t)written;
	}
	return true;
}

bool file_is_at(const struct stat *file, const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

/* `name` in the folder that holds `path`. */
static char *sibling(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');
	int length = slash && name[0] != '/' ? (int)(slash - path) + 1 : 0;

	return string_format("%.*s%s", length, path, name);
}

static bool lies_in_proc(const char *path)
{
	char *folder = sibling(path, ".");
	struct statfs system;
	bool found = folder && statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;

	free(folder);
	return found;
}

char *file_follow_links(const char *path)
{
	char *current = strdup(path);
	char link[PATH_MAX];

	for (int i = 0; current && i < MAX_LINKS && !lies_in_proc(current); i++) {
		ssize_t length = readlink(current, link, sizeof(link) - 1);

		if (length < 0)
			break;
		link[length] = '\0';
		char *next = sibling(current, link);
		free(current);
		current = next;
	}
	return current;
}

static char *temporary_name(const char *target)
{
	uint64_t random = (uint64_t)getpid();
	char name[48];

	if (getrandom(&random, sizeof(random), 0) < 0)
		random ^= (uintptr_t)target;
	(void)snprintf(name, sizeof(name), ".warpguard-%016" PRIx64, random);
	return sibling(target, name);
}

static int open_replacement(struct output *output, mode_t mode)
{
	char *folder = sibling(output->target, ".");
	int fd = -1;

	if (folder && access("/proc/self/fd", X_OK) == 0)
		fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	free(folder);
	if (fd >= 0)
		return fd;
	char *name = temporary_name(output->target);
	fd = name ? open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode) : -1;
	if (fd >= 0)
		output->temporary = name;
	else
		free(name);
	return fd;
}

/* Our own stdout or stderr is shared, position and all: it may be a socket, or a log that others write. */
static int standard_stream(const char *path)
{
	struct stat status;

	if (strcmp(path, "-") == 0)
		return STDOUT_FILENO;
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (fstat(fd, &status) == 0 && file_is_at(&status, path))
			return fd;
	return -1;
}

bool file_is_own_stream(const char *path)
{
	return standard_stream(path) >= 0;
}

int file_open_in_place(const char *path, char **target)
{
	int stream = standard_stream(path);
	struct stat status;

	*target = NULL;
	if (stream >= 0)
		return fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	bool exists = stat(path, &status) == 0;
	if (!exists && (errno != ENOENT || !path[0]))
		return -1;
	*target = file_follow_links(path);
	if (!*target || !exists || (S_ISREG(status.st_mode) && !lies_in_proc(*target)))
		return -1;
	free(*target);
	*target = NULL;
	return open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
}

/* What the old file allowed its group must not go to another group. */
static void inherit_access(int fd, const struct stat *old)
{
	bool keeps_group = fchown(fd, (uid_t)-1, old->st_gid) == 0;
	mode_t as_others = (old->st_mode & S_IRWXO) << 3;

	(void)fchmod(fd, old->st_mode & (S_IRWXU | (keeps_group ? S_IRWXG : as_others) | S_IRWXO));
}

static int open_path(struct output *output, const char *path, bool is_private)
{
	int fd = file_open_in_place(path, &output->target);
	struct stat old;

	if (!output->target || (access(output->target, W_OK) != 0 && errno != ENOENT))
		return fd;
	bool inherits = !is_private && stat(output->target, &old) == 0;
	fd = open_replacement(output, is_private || inherits ? FILE_PRIVATE : DEFFILEMODE);
	if (fd >= 0 && inherits)
		inherit_access(fd, &old);
	return fd;
}

static bool open_stream(struct output *output, int fd, bool is_private, struct error *err)
{
	if (fd >= 0)
		output->stream = fdopen(fd, "w");
	if (output->stream && is_private)
		output_make_private(output); /* the umask may have taken the owner's own rights */
	if (output->stream)
		return true;
	error_set(err, "cannot write: %s", strerror(errno));
	if (fd >= 0)
		(void)close(fd);
	output_discard(output);
	return false;
}

bool output_open(struct output *output, const char *path, struct error *err)
{
	*output = (struct output){0};
	return open_stream(output, open_path(output, path, false), false, err);
}

bool output_open_private(struct output *output, const char *path, struct error *err)
{
	*output = (struct output){0};
	return open_stream(output, open_path(output, path, true), true, err);
}

bool output_open_over(struct output *output, const char *target, struct error *err)
{
	*output = (struct output){.target = strdup(target)};
	return open_stream(output, output->target ? open_replacement(output, FILE_PRIVATE) : -1, true, err);
}

void output_make_private(struct output *output)
{
	if (output->target)
		(void)fchmod(fileno(output->stream), FILE_PRIVATE);
}

static bool give_name(struct output *output)
{
	char *name = temporary_name(output->target);
	char self[FD_PATH_SIZE];

	(void)snprintf(self, sizeof(self), "/proc/self/fd/%d", fileno(output->stream));
	if (!name || linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW) != 0) {
		free(name);
		return false;
	}
	output->temporary = name;
	return true;
}

static bool replace_target(struct output *output)
{
	if ((!output->temporary && !give_name(output)) || rename(output->temporary, output->target) != 0)
		return false;
	free(output->temporary);
	output->temporary = NULL;
	return true;
}

static bool fail_to_write(struct error *err)
{
	return FAIL(err, "cannot write: %s", errno ? strerror(errno) : "a write failed (is the disk full?)");
}

static bool flush(struct output *output, struct error *err)
{
	errno = 0;
	return (fflush(output->stream) == 0 && !ferror(output->stream)) || fail_to_write(err);
}

bool output_sync(struct output *output, struct error *err)
{
	return flush(output, err) &&
	       (fsync(fileno(output->stream)) == 0 || errno == EINVAL || fail_to_write(err));
}

bool output_publish(struct output *output, struct error *err)
{
	if (!output->target)
		return flush(output, err);
	if (!output_sync(output, err) || !(replace_target(output) || fail_to_write(err)))
		return false;
	free(output->target);
	output->target = NULL;
	return true;
}

bool output_commit(struct output *output, struct error *err)
{
	bool written = !output->stream || output_publish(output, err);

	output_discard(output);
	return written;
}

void output_discard(struct output *output)
{
	if (output->stream)
		(void)fclose(output->stream);
	if (output->temporary)
		(void)unlink(output->temporary);
	free(output->temporary);
	free(output->target);
	*output = (struct output){0};
}

bool file_replace(const char *path, struct slice bytes, struct error *err)
{
	struct output output;

	if (!output_open(&output, path, err))
		return false;
	if (fwrite(bytes.data, 1, bytes.size, output.stream) == bytes.size)
		return output_commit(&output, err);
	error_set(err, "cannot write: %s", strerror(errno));
	output_discard(&output);
	return false;
}

/* An entry is a header, the code and the compiler's log, if any. Keys and addresses never come here: they
 * are put in afterwards. When the folder outgrows its bound, the entries written longest ago go. */
#include "agent/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "base/folder.h"

#define MAGIC "wgptx/1"
#define FOLDER_LIMIT (INT64_C(4) << 30)

static const char suffixes[CACHE_KIND_COUNT][sizeof(".wgptx")] = {".wgptx", ".wgtwn"};

enum { NAME_SIZE = SHA256_HEX_SIZE + sizeof(*suffixes) - 1, WRITES_BETWEEN_TRIMS = 256 };

struct header {
	char magic[sizeof(MAGIC)];
	struct sha256 key;
	struct sha256 code;
	struct sha256 log;
	uint64_t code_size;
};

char *cache_default_folder(void)
{
	return folder_of_user("XDG_CACHE_HOME", ".cache");
}

bool cache_prepare(const char *folder, struct error *err)
{
	if (!folder)
		return FAIL(err, "neither HOME nor XDG_CACHE_HOME is set; name a folder with --cache-dir");
	if (strlen(folder) + 1 >= PATH_MAX - NAME_SIZE)
		return FAIL(err, "the folder's name is too long");
	return folder_make(folder, err) &&
	       (access(folder, W_OK | X_OK) == 0 || FAIL(err, "%s: %s", folder, strerror(errno)));
}

static bool entry_path(const char *folder, const struct cache_key *key, char path[PATH_MAX])
{
	char hex[SHA256_HEX_SIZE];

	sha256_hex(&key->digest, hex);
	return folder && snprintf(path, PATH_MAX, "%s/%s%s", folder, hex, suffixes[key->kind]) < PATH_MAX;
}

static struct header header_of(const struct cache_key *key, struct slice code, struct slice log)
{
	return (struct header){MAGIC, key->digest, sha256_of(code), sha256_of(log), code.size};
}

static bool parse(struct cache_entry *entry, const struct cache_key *key)
{
	struct slice file = entry->file;
	struct header stored;
	struct header expected;

	if (!slice_read(file, 0, &stored, sizeof(stored)) ||
	    !slice_part(file, sizeof(stored), stored.code_size, &entry->code) ||
	    !slice_part(file, sizeof(stored) + entry->code.size,
	                file.size - sizeof(stored) - entry->code.size, &entry->log))
		return false;
	expected = header_of(key, entry->code, entry->log);
	return memcmp(&stored, &expected, sizeof(stored)) == 0;
}

bool cache_map(const char *folder, const struct cache_key *key, struct cache_entry *entry)
{
	char path[PATH_MAX];
	struct stat status;
	struct error ignored;
	int fd = entry_path(folder, key, path) ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
	                                       : -1;
	bool valid;

	*entry = (struct cache_entry){.file = {0}};
	if (fd < 0)
		return false;
	/* What is read here will run, so no one else may have written it. */
	valid = fstat(fd, &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
	        !(status.st_mode & (S_IWGRP | S_IWOTH)) && file_map_fd(fd, &entry->file, &ignored) &&
	        parse(entry, key);
	if (!valid)
		file_unmap(&entry->file);
	(void)close(fd);
	return valid;
}

bool cache_read(const char *folder, const struct cache_key *key, struct buffer *code, struct buffer *log)
{
	struct cache_entry entry;

	if (!cache_map(folder, key, &entry))
		return false;
	buffer_append(code, entry.code.data, entry.code.size);
	buffer_append(log, entry.log.data, entry.log.size);
	file_unmap(&entry.file);
	return !code->failed && !log->failed;
}

struct listed {
	char name[NAME_SIZE];
	time_t written;
	off_t size;
};

static int newest_first(const void *a, const void *b)
{
	return COMPARE(((const struct listed *)b)->written, ((const struct listed *)a)->written);
}

static bool is_entry(const char *name)
{
	for (size_t i = 0; strlen(name) == NAME_SIZE - 1 && i < CACHE_KIND_COUNT; i++)
		if (strcmp(name + SHA256_HEX_SIZE - 1, suffixes[i]) == 0)
			return true;
	return false;
}

static void trim(const char *folder)
{
	ARRAY_OF(struct listed) entries = {0};
	DIR *listing = opendir(folder);
	int64_t total = 0;

	if (!listing)
		return;
	for (const struct dirent *file = readdir(listing); file; file = readdir(listing)) {
		struct listed entry;
		struct stat status;

		if (!is_entry(file->d_name) ||
		    fstatat(dirfd(listing), file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
			continue;
		entry = (struct listed){.written = status.st_mtime, .size = status.st_size};
		memcpy(entry.name, file->d_name, NAME_SIZE);
		if (!ARRAY_PUSH(&entries, entry))
			break;
	}
	array_sort(entries.items, entries.count, sizeof(struct listed), newest_first);
	for (size_t i = 0; i < entries.count; i++) {
		total += entries.items[i].size;
		if (total > FOLDER_LIMIT)
			(void)unlinkat(dirfd(listing), entries.items[i].name, 0);
	}
	free(entries.items);
	(void)closedir(listing);
}

bool cache_write(const char *folder, const struct cache_key *key, struct slice code, struct slice log,
                 struct error *err)
{
	static _Atomic unsigned writes;
	struct header header = header_of(key, code, log);
	struct output output;
	char path[PATH_MAX];

	if (!cache_prepare(folder, err) || !entry_path(folder, key, path))
		return false;
	(void)unlink(path); /* an output would follow a link, or wait at a pipe */
	if (output_open(&output, path, err)) {
		(void)fchmod(fileno(output.stream), 0600);
		(void)fwrite(&header, sizeof(header), 1, output.stream);
		(void)fwrite(code.data, 1, code.size, output.stream);
		if (log.size)
			(void)fwrite(log.data, 1, log.size, output.stream);
		if (output_commit(&output, err)) {
			if (writes++ % WRITES_BETWEEN_TRIMS == 0)
				trim(folder);
			return true;
		}
	}
	error_add_context(err, "%s", folder);
	return false;
}

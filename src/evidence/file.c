/* The file syncs at signatures, so it relies on the writer to give the header, and each
 * signature's frame, in a write of its own. */
#include "evidence/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "evidence/earlier.h"
#include "evidence/format.h"
#include "evidence/keep.h"
#include "os/file.h"

enum { DEFAULT_KEEP = 1 << 30, PARTS_IN_BOUND = 16, LEAST_PARTS = 4 };

#define LOSS "the evidence has been removed or cut short, "

struct evidence_file {
	char *path;
	uint64_t limit;
	struct sha256 run;
	char *target;   /* where the path's links lead; NULL for a pipe or a device */
	int held;       /* the first file, whose lock shows that the run goes on; or -1 */
	uint64_t bound; /* or 0 */
	struct shelf shelf;
	bool is_crowded; /* earlier runs with violations take most of the bound */
	bool told_of_crowd;
	bool told_of_flood;

	uint64_t part;
	char *part_path; /* NULL for the first */
	struct output output;
	uint64_t size;
	uint64_t epoch_start;
	uint64_t published; /* bytes of it that readers have been given */
	bool is_full;
	bool is_lost;       /* someone has removed it or cut it short */
	bool tells_of_loss; /* once it is known where the evidence goes on */
	struct error notice;
	bool rotates; /* the next byte begins a part */
};

static bool name_file(const struct evidence_file *file, struct error *err)
{
	return FAIL_WITHIN(err, "%s", file->part_path ? file->part_path : file->path);
}

/* Where a folder allows no lock, a file that grows looks cut off. */
static void lock(int fd)
{
	(void)fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET});
}

/* The file is opened anew, since a process that was forked meanwhile would keep a lock on the old opening. */
static void hold_first(struct evidence_file *file)
{
	char path[sizeof("/proc/self/fd/-2147483648")];

	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file->output.stream));
	file->held = open(path, O_WRONLY | O_CLOEXEC);
	if (file->held >= 0)
		lock(file->held);
}

static bool open_first(struct evidence_file *file, struct error *err)
{
	if (!output_open_private(&file->output, file->path, err))
		return name_file(file, err);
	if (file->output.target && !(file->target = strdup(file->output.target)))
		return FAIL_NO_MEMORY(err);
	if (file->limit && !file->target)
		return FAIL(err, "%s: only a regular file can be split into parts", file->path);
	return !file->limit || keep_check_parts(file->path, err);
}

struct evidence_file *evidence_file_open(const char *path, uint64_t limit, struct error *err)
{
	struct evidence_file *file = calloc(1, sizeof(*file));

	if (file) {
		file->path = strdup(path);
		file->limit = limit;
		file->held = -1;
	}
	if (((file && file->path) || FAIL_NO_MEMORY(err)) && open_first(file, err))
		return file;
	evidence_file_free(file);
	return NULL;
}

void evidence_file_bound(struct evidence_file *file, uint64_t keep, bool prunes_parts)
{
	if (!file->target)
		return;
	file->bound =
		keep ? keep : MAX(DEFAULT_KEEP, LEAST_PARTS * MIN(file->limit, UINT64_MAX / LEAST_PARTS));
	if (!prunes_parts)
		return;
	file->shelf.bound = file->bound;
	file->limit = MAX(1, file->limit ? MIN(file->limit, file->bound / LEAST_PARTS)
	                                 : file->bound / PARTS_IN_BOUND);
}

const char *evidence_file_notice(struct evidence_file *file)
{
	if (file->tells_of_loss && !(file->is_lost && file->shelf.bound && file->output.stream)) {
		file->tells_of_loss = false;
		if (file->is_lost || !file->part_path)
			return LOSS "so this run cannot be verified from it";
		error_set(&file->notice, LOSS "and goes on in %s, which 'verify --alone' can judge",
		          file->part_path);
		return file->notice.cause;
	}
	if (file->is_crowded && !file->told_of_crowd) {
		file->told_of_crowd = true;
		return "earlier runs with violations take most of --save-keep, and are never pruned; move "
		       "them elsewhere";
	}
	if (file->shelf.is_flooded && !file->told_of_flood) {
		file->told_of_flood = true;
		return "violations have filled their share of --save-keep: those so far stay, and later ones "
		       "may be pruned to their counts";
	}
	return NULL;
}

/* The newest earlier run may explain a restart, so it stays until this run has filled a part. The caller
 * holds a turn. */
static void prune_earlier_runs(struct evidence_file *file)
{
	uint64_t own = file->shelf.bound ? file->shelf.size + file->size + file->limit : 0;
	struct earlier_runs left;

	if (!file->bound)
		return;
	left = earlier_prune(file->path, file->bound - MIN(own, file->bound), !file->rotates);
	file->shelf.others_size = left.size;
	file->is_crowded = left.violated_size > file->bound / 2;
}

static bool put(struct evidence_file *file, const void *data, size_t size, struct error *err)
{
	file->size += size;
	if (fwrite(data, 1, size, file->output.stream) == size)
		return true;
	error_set(err, "cannot write: %s", strerror(errno));
	return name_file(file, err);
}

static bool flush(struct evidence_file *file, struct error *err)
{
	file->published = file->size;
	return output_publish(&file->output, err) || name_file(file, err);
}

/* The new bytes are on the disk before the earlier run moves, so a full disk leaves it where it is. */
static bool publish(struct evidence_file *file, struct error *err)
{
	struct keep_turn turn;
	bool published;

	if (!file->output.target)
		return flush(file, err);
	if (!output_sync(&file->output, err))
		return name_file(file, err);
	hold_first(file);
	turn = keep_turn_begin(file->target);
	published = keep_earlier_run(file->path, file->target, err) && flush(file, err);
	if (published)
		prune_earlier_runs(file);
	keep_turn_end(&turn);
	return published;
}

bool evidence_file_commit(struct evidence_file *file, struct error *err)
{
	if (!file->output.stream)
		return FAIL(err, "%s: not all of the evidence could be written", file->path);
	if (!publish(file, err))
		return false;
	if (file->target && !output_sync(&file->output, err))
		return name_file(file, err);
	return output_commit(&file->output, err) || name_file(file, err);
}

/* A part gets its name at once, so that a later run which takes the path moves it with the others. */
static bool open_part(struct evidence_file *file, struct error *err)
{
	struct part_header header;

	do
		header = part_header_of(&file->run, ++file->part);
	while (keep_is_in_the_way(file->path, file->part));
	free(file->part_path);
	file->part_path = keep_room_for_part(file->path, &file->run, file->part, err);
	file->size = file->published = 0;
	file->epoch_start = sizeof(header);
	file->is_full = file->is_lost = file->rotates = false;
	if (!file->part_path)
		return false;
	if (!output_open_over(&file->output, file->part_path, err))
		return name_file(file, err);
	lock(fileno(file->output.stream));
	return put(file, &header, sizeof(header), err) && flush(file, err);
}

static bool rotate(struct evidence_file *file, struct error *err)
{
	struct keep_turn turn;
	bool opened;

	if (!evidence_file_commit(file, err))
		return false;
	turn = keep_turn_begin(file->target);
	opened = open_part(file, err);
	keep_turn_end(&turn);
	if (!opened)
		output_discard(&file->output);
	return opened;
}

/* What says that the parts are pruned is on the disk before they go. */
static bool prune(struct evidence_file *file, struct error *err)
{
	struct keep_turn turn;
	bool pruned;

	if (!file->shelf.doomed)
		return true;
	if (!output_sync(&file->output, err))
		return name_file(file, err);
	turn = keep_turn_begin(file->target);
	pruned = shelf_prune(&file->shelf, file->path, &file->run, err);
	keep_turn_end(&turn);
	return pruned;
}

/* A file that was renamed is not lost. */
static void look_for_loss(struct evidence_file *file)
{
	struct stat status;

	if (!file->is_lost && file->target && file->published && file->output.stream &&
	    fstat(fileno(file->output.stream), &status) == 0 &&
	    ((uint64_t)status.st_size < file->published ||
	     (!status.st_nlink && !file_is_at(&status, file->part_path ? file->part_path : file->path))))
		file->is_lost = file->tells_of_loss = true;
	file->is_full |= file->is_lost && file->shelf.bound;
}

static bool take(void *context, struct slice bytes, bool boundary, struct error *err)
{
	struct evidence_file *file = context;

	look_for_loss(file);
	if (!file->size)
		(void)slice_read(bytes, offsetof(struct evidence_header, digest), &file->run,
		                 sizeof(file->run));
	if ((file->rotates && !rotate(file, err)) || !put(file, bytes.data, bytes.size, err))
		return false;
	if (!boundary)
		return true;
	if (slice_u16(bytes, offsetof(struct frame_head, kind)) == FRAME_CLOSE)
		return prune(file, err);
	file->is_full |= file->limit && file->size >= file->limit;
	return publish(file, err) && prune(file, err);
}

/* The writer may hold the next epoch's bytes back, and the full part stays open until they come. */
bool evidence_file_is_full(struct evidence_file *file)
{
	look_for_loss(file);
	return file->is_full && !file->rotates;
}

bool evidence_file_end_epoch(struct evidence_file *file, enum epoch_worth worth, struct pruning *pruning)
{
	shelf_add_epoch(&file->shelf, file->part, file->epoch_start, file->size - file->epoch_start, worth);
	file->epoch_start = file->size;
	file->rotates = file->is_full;
	if (!file->rotates)
		return false;
	if (file->shelf.bound) {
		struct keep_turn turn = keep_turn_begin(file->target);

		prune_earlier_runs(file);
		keep_turn_end(&turn);
	}
	*pruning = shelf_end_part(&file->shelf, file->part, file->size, file->limit);
	return true;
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
	if (file->held >= 0)
		(void)close(file->held);
	shelf_free(&file->shelf);
	free(file->part_path);
	free(file->target);
	free(file->path);
	free(file);
}

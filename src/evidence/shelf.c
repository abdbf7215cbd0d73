#include "evidence/shelf.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "evidence/format.h"
#include "evidence/keep.h"
#include "os/file.h"

static bool is_worth_keeping(const struct shelf *shelf, uint64_t size, enum epoch_worth worth)
{
	return worth == EPOCH_NEW_CLASS || (shelf->pinned_size + size <= shelf->bound / 4 * worth &&
	                                    shelf->kept.count < (size_t)MOST_KEPT_RANGES / 4 * worth);
}

static void keep_epoch(struct shelf *shelf, uint64_t epoch)
{
	if (shelf->kept.count && shelf->kept.items[shelf->kept.count - 1].end == epoch)
		shelf->kept.items[shelf->kept.count - 1].end++;
	else
		shelf->has_failed |= !ARRAY_PUSH(&shelf->kept, (struct epoch_range){epoch, epoch + 1});
}

void shelf_add_epoch(struct shelf *shelf, uint64_t part, uint64_t offset, uint64_t size,
                     enum epoch_worth worth)
{
	uint64_t epoch = shelf->epochs++;

	if (!shelf->bound)
		return;
	if (part && !is_worth_keeping(shelf, size, worth)) {
		shelf->is_flooded |= worth >= EPOCH_VIOLATED;
		return;
	}
	keep_epoch(shelf, epoch);
	if (!part)
		return;
	shelf->pinned_size += size;
	shelf->pinned_in_part += size;
	shelf->has_failed |= !ARRAY_PUSH(&shelf->pinned, (struct pinned_bytes){part, offset, size});
}

/* The part that has just ended is never doomed, so the latest evidence is always there. */
struct pruning shelf_end_part(struct shelf *shelf, uint64_t part, uint64_t size, uint64_t room)
{
	const struct shelved_part ended = {part, size - shelf->pinned_in_part, shelf->epochs};

	shelf->size += size;
	shelf->pinned_in_part = 0;
	if (part && shelf->bound)
		shelf->has_failed |= !ARRAY_PUSH(&shelf->parts, ended);
	while (!shelf->has_failed && shelf->doomed + 1 < shelf->parts.count &&
	       shelf->others_size + shelf->size + room > shelf->bound) {
		shelf->size -= shelf->parts.items[shelf->doomed].size;
		shelf->pruned_below = shelf->parts.items[shelf->doomed++].end;
	}
	return (struct pruning){shelf->pruned_below, shelf->kept.count, shelf->kept.items};
}

/* Replaces the part with its header and these bytes. */
static bool cut_down(const char *name, const struct pinned_bytes *pinned, size_t count, struct error *err)
{
	struct output output = {0};
	struct slice whole = {0};
	struct slice bytes;
	bool cut = file_map(name, &whole, err) && output_open_over(&output, name, err);

	if (cut && slice_part(whole, 0, sizeof(struct part_header), &bytes))
		(void)fwrite(bytes.data, 1, bytes.size, output.stream);
	for (size_t i = 0; cut && i < count; i++)
		if (slice_part(whole, pinned[i].offset, pinned[i].size, &bytes))
			(void)fwrite(bytes.data, 1, bytes.size, output.stream);
	cut = cut && output_commit(&output, err);
	output_discard(&output);
	file_unmap(&whole);
	return cut;
}

/* A part that is gone was shipped elsewhere by its user. */
static bool prune_part(const char *name, const struct pinned_bytes *pinned, size_t count, struct error *err)
{
	if (!name || (count ? cut_down(name, pinned, count, err)
	                    : unlink(name) == 0 || FAIL(err, "%s", strerror(errno))))
		return true;
	return FAIL_WITHIN(err, "%s cannot be pruned", name);
}

bool shelf_prune(struct shelf *shelf, const char *path, const struct sha256 *run, struct error *err)
{
	bool pruned = true;

	for (; pruned && shelf->doomed; shelf->doomed--) {
		uint64_t number = shelf->parts.items[0].number;
		char *name = keep_find_part(path, run, number);
		size_t count = 0;

		while (count < shelf->pinned.count && shelf->pinned.items[count].part == number)
			count++;
		pruned = prune_part(name, shelf->pinned.items, count, err);
		free(name);
		shelf->pinned.count -= count;
		if (count)
			memmove(shelf->pinned.items, shelf->pinned.items + count,
			        shelf->pinned.count * sizeof(*shelf->pinned.items));
		memmove(shelf->parts.items, shelf->parts.items + 1,
		        --shelf->parts.count * sizeof(*shelf->parts.items));
	}
	return pruned;
}

void shelf_free(struct shelf *shelf)
{
	free(shelf->parts.items);
	free(shelf->pinned.items);
	free(shelf->kept.items);
}

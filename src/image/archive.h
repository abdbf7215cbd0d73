/* The members of a static library, in the GNU or the BSD form. It borrows the bytes. */
#ifndef WARPGUARD_IMAGE_ARCHIVE_H
#define WARPGUARD_IMAGE_ARCHIVE_H

#include "base/error.h"
#include "base/slice.h"

enum { ARCHIVE_NAME_SIZE = 256 };

struct archive {
	struct slice bytes;
	struct slice long_names;
	uint64_t next;
};

struct archive_member {
	char name[ARCHIVE_NAME_SIZE]; /* cut to fit */
	struct slice bytes;           /* empty for the archive's own tables */
	uint64_t offset;
};

/* `bytes` starts with the archive's magic. */
struct archive archive_open(struct slice bytes);
bool archive_at_end(const struct archive *archive);
bool archive_next(struct archive *archive, struct archive_member *member, struct error *err);

#endif

/* Compressed data that describes itself: zstd and LZ4 frames, as files or inside host code. */
#ifndef WARPGUARD_IMAGE_FRAME_H
#define WARPGUARD_IMAGE_FRAME_H

#include "image/code.h"

enum frame_state {
	FRAME_CHANCE,   /* no frame at all */
	FRAME_READABLE, /* its first block unpacks */
	FRAME_BROKEN,   /* too well formed for chance, yet its first block does not unpack */
};

struct frame_probe;

/* Room to look into one zstd frame after another. NULL when memory ran out. */
struct frame_probe *frame_probe_new(void);
void frame_probe_free(struct frame_probe *probe);

/* Unpacks the first block alone, whatever the magic number reads. `*head` lasts until the next call. */
enum frame_state frame_probe(struct frame_probe *probe, struct slice bytes, struct slice *head);

/* Finds the end of the zstd frame that `bytes` starts with. `*claimed` is 0 if it states no unpacked size. */
bool frame_measure(struct slice bytes, struct slice *frame, uint64_t *claimed, struct error *err);

/* Unpacks all the zstd or LZ4 frames that make up `bytes` into an empty buffer. They are measured first,
 * so data over CODE_SIZE_LIMIT is refused with nothing allocated for it. */
bool frame_unpack(struct slice bytes, struct buffer *unpacked, struct error *err);

#endif

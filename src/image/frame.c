/* A probe uses zstd's block-by-block interface: the streaming one would first allocate the window that the
 * header asks for, which for bytes that only resemble a frame can be gigabytes. */
#define ZSTD_STATIC_LINKING_ONLY

#include "image/frame.h"

#include <inttypes.h>
#include <lz4frame.h>
#include <stdlib.h>
#include <zstd.h>

enum { MAGIC_SIZE = 4, BLOCK_COMPRESSED = 2, UNUSED_DESCRIPTOR_BIT = 0x10 };
enum { MAX_EMPTY_STEPS = 16, SCRATCH_SIZE = 1 << 16 };

struct frame_probe {
	ZSTD_DCtx *context;
	uint8_t block[ZSTD_BLOCKSIZE_MAX];
};

struct frame_probe *frame_probe_new(void)
{
	struct frame_probe *probe = malloc(sizeof(*probe));

	if (probe && !(probe->context = ZSTD_createDCtx())) {
		free(probe);
		return NULL;
	}
	return probe;
}

void frame_probe_free(struct frame_probe *probe)
{
	if (probe)
		(void)ZSTD_freeDCtx(probe->context);
	free(probe);
}

static bool unpack_first_block(struct frame_probe *probe, struct slice bytes, struct slice *head)
{
	uint8_t start[ZSTD_FRAMEHEADERSIZE_MAX] = {0x28, 0xb5, 0x2f, 0xfd, slice_u8(bytes, MAGIC_SIZE)};
	struct slice input;
	size_t at = 0;

	(void)ZSTD_decompressBegin(probe->context);
	for (int step = 0; step < MAX_EMPTY_STEPS; step++) {
		size_t wanted = ZSTD_nextSrcSizeToDecompress(probe->context);

		if (wanted == 0 || !slice_part(bytes, at, wanted, &input))
			return false;
		size_t size = ZSTD_decompressContinue(probe->context, probe->block, sizeof(probe->block),
		                                      at ? input.data : start, wanted);
		if (ZSTD_isError(size))
			return false;
		*head = (struct slice){probe->block, size};
		if (size)
			return true;
		at += wanted;
	}
	return false;
}

/* Random bytes after the magic number pass this only rarely; a unit test holds it to that. */
static bool is_well_formed(struct slice bytes)
{
	ZSTD_frameHeader header;

	if (slice_u32(bytes, 0) != ZSTD_MAGICNUMBER || slice_u8(bytes, MAGIC_SIZE) & UNUSED_DESCRIPTOR_BIT ||
	    ZSTD_getFrameHeader(&header, bytes.data, bytes.size) != 0 || header.dictID ||
	    header.frameContentSize > CODE_SIZE_LIMIT || header.windowSize > CODE_SIZE_LIMIT)
		return false;
	uint32_t block = slice_u32(bytes, header.headerSize) & 0xffffff;
	uint32_t size = block >> 3;
	bool is_last = block & 1;

	return (block >> 1 & 3) == BLOCK_COMPRESSED && size >= sizeof(Elf64_Ehdr) &&
	       size < header.frameContentSize && size <= header.blockSizeMax &&
	       is_last == (header.frameContentSize <= header.blockSizeMax) &&
	       !ZSTD_isError(ZSTD_findFrameCompressedSize(bytes.data, bytes.size));
}

enum frame_state frame_probe(struct frame_probe *probe, struct slice bytes, struct slice *head)
{
	if (unpack_first_block(probe, bytes, head))
		return FRAME_READABLE;
	return is_well_formed(bytes) ? FRAME_BROKEN : FRAME_CHANCE;
}

static uint64_t claimed_size(struct slice bytes)
{
	unsigned long long size = ZSTD_getFrameContentSize(bytes.data, bytes.size);

	return size == ZSTD_CONTENTSIZE_UNKNOWN || size == ZSTD_CONTENTSIZE_ERROR ? 0 : size;
}

bool frame_measure(struct slice bytes, struct slice *frame, uint64_t *claimed, struct error *err)
{
	size_t size = ZSTD_findFrameCompressedSize(bytes.data, bytes.size);

	if (ZSTD_isError(size) || !slice_part(bytes, 0, size, frame))
		return FAIL_AT(err, 0, "the zstd data is cut short or damaged: %s", ZSTD_getErrorName(size));
	*claimed = claimed_size(bytes);
	return true;
}

struct stream {
	ZSTD_DCtx *zstd; /* one of the two is set */
	LZ4F_dctx *lz4;
	ZSTD_inBuffer in;
	bool inside_frame;
};

static bool step_zstd(struct stream *stream, ZSTD_outBuffer *out, struct error *err)
{
	size_t left = ZSTD_decompressStream(stream->zstd, out, &stream->in);

	if (ZSTD_isError(left))
		return FAIL_AT(err, stream->in.pos, "the zstd data is damaged: %s", ZSTD_getErrorName(left));
	stream->inside_frame = left != 0;
	return true;
}

static bool step_lz4(struct stream *stream, ZSTD_outBuffer *out, struct error *err)
{
	size_t taken = stream->in.size - stream->in.pos;
	size_t given = out->size;
	size_t left = LZ4F_decompress(stream->lz4, out->dst, &given,
	                              (const uint8_t *)stream->in.src + stream->in.pos, &taken, NULL);

	if (LZ4F_isError(left))
		return FAIL_AT(err, stream->in.pos, "the LZ4 data is damaged: %s", LZ4F_getErrorName(left));
	stream->in.pos += taken;
	out->pos = given;
	stream->inside_frame = left != 0;
	return true;
}

/* With no `unpacked`, it only counts. */
static bool run_stream(struct stream *stream, struct buffer *unpacked, uint64_t *size, struct error *err)
{
	uint8_t scratch[SCRATCH_SIZE];

	stream->in.pos = 0;
	for (*size = 0; stream->in.pos < stream->in.size || stream->inside_frame;) {
		ZSTD_outBuffer out = {scratch, sizeof(scratch), 0};
		size_t before = stream->in.pos;

		if (!(stream->zstd ? step_zstd(stream, &out, err) : step_lz4(stream, &out, err)))
			return false;
		if (out.pos == 0 && stream->in.pos == before)
			return FAIL_AT(err, before, "the compressed data is cut short");
		*size += out.pos;
		if (*size > CODE_SIZE_LIMIT)
			return FAIL_AT(err, 0, "unpacked, the data is over the limit of 2 GiB");
		if (unpacked)
			buffer_append(unpacked, scratch, out.pos);
	}
	return true;
}

static bool measure_and_unpack(struct stream *stream, struct buffer *unpacked, struct error *err)
{
	uint64_t size;

	if (!run_stream(stream, NULL, &size, err))
		return false;
	if (!buffer_extend(unpacked, size))
		return FAIL_AT(err, 0, "out of memory for %" PRIu64 " unpacked bytes", size);
	unpacked->size = 0;
	return run_stream(stream, unpacked, &size, err) && (!unpacked->failed || FAIL_NO_MEMORY(err));
}

bool frame_unpack(struct slice bytes, struct buffer *unpacked, struct error *err)
{
	struct stream stream = {.in = {bytes.data, bytes.size, 0}};

	if (claimed_size(bytes) > CODE_SIZE_LIMIT)
		return FAIL_AT(err, 0, "an image of %" PRIu64 " bytes is over the limit of 2 GiB",
		               claimed_size(bytes));
	if (slice_u32(bytes, 0) == ZSTD_MAGICNUMBER)
		stream.zstd = ZSTD_createDCtx();
	else
		(void)LZ4F_createDecompressionContext(&stream.lz4, LZ4F_VERSION);
	bool done =
		stream.zstd || stream.lz4 ? measure_and_unpack(&stream, unpacked, err) : FAIL_NO_MEMORY(err);
	(void)ZSTD_freeDCtx(stream.zstd);
	(void)LZ4F_freeDecompressionContext(stream.lz4);
	return done;
}

/* What the fuzz targets share. Each fuzz_*.c is one program, driven by libFuzzer or by replay.c. */
#ifndef WARPGUARD_TESTS_FUZZ_H
#define WARPGUARD_TESTS_FUZZ_H

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/mix.h"
#include "base/slice.h"

#define RECORDINGS TESTS_FOLDER "/data/recordings"
#define HARDENED TESTS_FOLDER "/data/hardened/recipe-3-"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))

static inline _Noreturn void fuzz_fail(const char *condition, const char *file, int line)
{
	(void)fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
	abort();
}

/* Passes a result on. A failure must have named its cause, which is then cleared for the next call. */
static inline bool explained(bool done, struct error *err)
{
	REQUIRE(done || err->cause[0]);
	*err = (struct error){0};
	return done;
}

/* Shows both ends of a parser's result to the sanitizer. */
static inline void touch(struct slice bytes)
{
	volatile uint8_t seen = slice_u8(bytes, 0) ^ slice_u8(bytes, bytes.size - 1);

	(void)seen;
}

static inline void touch_text(const char *text)
{
	touch((struct slice){(const uint8_t *)text, strlen(text)});
}

/* The next number of a seeded sequence. */
static inline uint32_t below(uint64_t *seed, uint64_t limit)
{
	*seed = mix(*seed, 1);
	return (uint32_t)((*seed >> 16) % limit);
}

/* Removes up to `size` bytes from the front of the input. */
static inline struct slice take(struct slice *input, size_t size)
{
	struct slice part = {input->data, size < input->size ? size : input->size};

	if (part.size)
		*input = (struct slice){input->data + part.size, input->size - part.size};
	return part;
}

#endif

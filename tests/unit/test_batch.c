/* A batch whose chains pass from thread to thread. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/crew.h"
#include "verify/batch.h"

enum { THREADS = 7, SOURCES = 16, FRAMES = 48, STRIDE = 64, LONGEST = 1000, ROUNDS = 2000 };

struct source {
	struct frame_chain chain;
	size_t given;
	size_t fed;
	atomic_bool is_taken;
};

static const uint8_t bytes[FRAMES * LONGEST];
static atomic_bool members_taken[THREADS];
static atomic_uint mistakes;

/* Each source's frames lie side by side in `bytes`. */
static void feed(void *crew, void *fed, struct slice piece)
{
	struct source *source = fed;
	unsigned member = crew_member(crew);

	mistakes += atomic_exchange(&source->is_taken, true) + atomic_exchange(&members_taken[member], true);
	mistakes += piece.data != bytes + source->fed || piece.size > STRIDE;
	source->fed += piece.size;
	members_taken[member] = source->is_taken = false;
}

static void each_source_gets_its_bytes_in_order_from_one_thread_at_a_time(void **state
                                                                          __attribute__((unused)))
{
	struct crew *crew = crew_new(THREADS);
	unsigned seed = 1;

	assert_non_null(crew);
	for (unsigned round = 0; round < ROUNDS; round++) {
		struct evidence_frame frames[FRAMES] = {0};
		struct frame_batch batch = {frames, .feed = feed, .context = crew, .stride = STRIDE};
		struct source sources[SOURCES] = {0};

		for (size_t i = 0; i < FRAMES; i++) {
			struct source *source = &sources[(unsigned)rand_r(&seed) % (1 + round % SOURCES)];
			size_t size = i % 8 ? (size_t)rand_r(&seed) % LONGEST : 0;

			frames[i].body = (struct slice){bytes + source->given, size};
			source->given += size;
			assert_true(batch_add(&batch, &source->chain, source));
		}
		batch_feed(&batch, crew, round % 3 ? 0 : UINT64_MAX);
		for (size_t i = 0; i < SOURCES; i++)
			assert_int_equal(sources[i].fed, sources[i].given);
		batch_free(&batch);
	}
	assert_int_equal(mistakes, 0);
	crew_free(crew);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_source_gets_its_bytes_in_order_from_one_thread_at_a_time)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

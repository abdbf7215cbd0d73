#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "rewrite/token.h"

enum { TRIALS = 2000 };

static uint32_t draw(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)(*seed >> 32);
}

static struct binding draw_binding(uint64_t *seed)
{
	struct binding binding = {0};

	for (unsigned i = 0; i < 4; i++)
		binding.key[i] = draw(seed);
	return binding;
}

static int compare_tokens(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* A forger who knows one token gains if, under many keys, one change of input makes one change of token. */
static void expect_no_common_difference(uint32_t context_change, uint64_t address_change)
{
	static uint32_t differences[TRIALS];
	const uint64_t address = 0x7f1234567890;
	uint64_t seed = 1;

	for (unsigned i = 0; i < TRIALS; i++) {
		struct binding binding = draw_binding(&seed);

		differences[i] = token_of(&binding, 0xfffc40, address) ^
		                 token_of(&binding, 0xfffc40 ^ context_change, address ^ address_change);
	}
	qsort(differences, TRIALS, sizeof(*differences), compare_tokens);
	assert_int_not_equal(differences[0], 0);
	for (unsigned i = 3; i < TRIALS; i++)
		assert_int_not_equal(differences[i], differences[i - 3]);
}

static void every_bit_of_address_and_context_counts(void **state)
{
	(void)state;
	for (unsigned bit = 0; bit < 64; bit++)
		expect_no_common_difference(0, (uint64_t)1 << bit);
	for (unsigned bit = 0; bit < 32; bit++) {
		expect_no_common_difference(1U << bit, 0);
		expect_no_common_difference(1U << bit, (uint64_t)1 << bit);
	}
}

static void every_word_of_the_key_counts_and_nothing_else(void **state)
{
	uint64_t seed = 2;
	struct binding binding = draw_binding(&seed);
	uint32_t token = token_of(&binding, 5, 0x7f1234567890);

	(void)state;
	for (unsigned i = 0; i < 4; i++) {
		struct binding other = binding;

		other.key[i] ^= 0x100;
		assert_int_not_equal(token_of(&other, 5, 0x7f1234567890), token);
	}
	binding.ring = 0x7f0000000000;
	binding.image = 9;
	assert_int_equal(token_of(&binding, 5, 0x7f1234567890), token);
}

static void a_key_of_zeros_still_tells_addresses_apart(void **state)
{
	const struct binding binding = {0};

	(void)state;
	for (uint64_t address = 0x20; address < 0x10000; address += 0x10)
		assert_int_not_equal(token_of(&binding, 5, address), token_of(&binding, 5, 0x10));
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(every_bit_of_address_and_context_counts),
	                                   cmocka_unit_test(every_word_of_the_key_counts_and_nothing_else),
	                                   cmocka_unit_test(a_key_of_zeros_still_tells_addresses_apart)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

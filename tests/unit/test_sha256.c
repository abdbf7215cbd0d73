#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/sha256.h"

static void expect(struct slice bytes, const char *expected)
{
	struct sha256 digest = sha256_of(bytes);
	char hex[SHA256_HEX_SIZE];

	sha256_hex(&digest, hex);
	assert_string_equal(hex, expected);
}

static void matches_the_standard(void **state)
{
	(void)state;
	expect((struct slice){0}, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
	expect((struct slice){(const uint8_t *)"abc", 3},
	       "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(matches_the_standard)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

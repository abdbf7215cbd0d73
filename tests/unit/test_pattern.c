#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/array.h"
#include "base/buffer.h"
#include "base/pattern.h"

static void expect_match(const char *pattern, const char *text)
{
	struct error err;
	regex_t regex;

	if (!pattern_compile(&regex, pattern, &err))
		fail_msg("%.80s: %s", pattern, err.cause);
	assert_int_equal(regexec(&regex, text, 0, NULL, 0), 0);
	regfree(&regex);
}

static void expect_refusal(const char *pattern, const char *cause)
{
	struct error err;
	regex_t regex;

	assert_false(pattern_compile(&regex, pattern, &err));
	if (!strstr(err.cause, cause))
		fail_msg("%.80s: %s", pattern, err.cause);
}

static struct buffer repeated(const char *part, size_t count)
{
	struct buffer text = {0};

	while (count--)
		buffer_append(&text, part, strlen(part));
	buffer_append(&text, "z", 2);
	return text;
}

static void ordinary_patterns_compile(void **state)
{
	struct buffer names = repeated("^_Z15through_pointerPii$|", 1000);

	(void)state;
	expect_match("^triton_(poi|red)_[0-9a-f]{1,64}(_[0-9]+){2,}$", "triton_red_3f_1_22");
	expect_match("[[:alpha:]\\1{]{2}[]{(]{200,}|x", "x");
	expect_match("a\\{99999\\}\\\\1", "a{99999}\\1");
	expect_match((const char *)names.data, "z");
	buffer_free(&names);
}

static void what_would_exhaust_the_c_library_is_refused(void **state)
{
	static const char *const large[] = {"(((a{100}){100}){100}){100}", "a++++++++++++++++++++++++++++",
	                                    "(a?){,32767}", "a{1000,}{1000,}", "[]](a{99}){99}{99}"};
	struct buffer deep = repeated("(", 50000);
	struct buffer optional = repeated("a?", 50000);

	(void)state;
	for (size_t i = 0; i < COUNT_OF(large); i++)
		expect_refusal(large[i], "too large");
	expect_refusal((const char *)optional.data, "too large");
	expect_refusal((const char *)deep.data, "nest more than 32");
	expect_refusal("(|)(\\1\\1)*", "back-references");
	buffer_free(&deep);
	buffer_free(&optional);
}

static void a_cut_pattern_is_refused_with_a_cause(void **state)
{
	static const char *const cut[] = {"(",   "[",          "[^", "[]",   "[[",
	                                  "[[:", "[[:alpha:]", "a{", "a{1,", "a\\"};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cut); i++)
		expect_refusal(cut[i], " ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(ordinary_patterns_compile),
	                                   cmocka_unit_test(what_would_exhaust_the_c_library_is_refused),
	                                   cmocka_unit_test(a_cut_pattern_is_refused_with_a_cause)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

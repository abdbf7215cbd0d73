#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/array.h"
#include "base/escape.h"
#include "report/json_write.h"

static const struct {
	const char *text;
	const char *terminal;
	const char *utf8;
} cases[] = {
	{"", "", ""},
	{"k<int>(float*) %s", "k<int>(float*) %s", "k<int>(float*) %s"},
	{"\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80", "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80",
         "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80"},
	{"\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f", "\x1b[2J\n\x7f"},
	{"\xc2\x9b", "\\xc2\\x9b", "\xc2\x9b"},                               /* the one-character CSI */
	{"\xe2\x80\x8f", "\\xe2\\x80\\x8f", "\xe2\x80\x8f"},                  /* right-to-left mark */
	{"\xc0\xaf", "\\xc0\\xaf", "\\xc0\\xaf"},                             /* overlong */
	{"\xed\xa0\x80", "\\xed\\xa0\\x80", "\\xed\\xa0\\x80"},               /* a surrogate */
	{"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80", "\\xf4\\x90\\x80\\x80"}, /* past the last character */
	{"x\xe2\x82", "x\\xe2\\x82", "x\\xe2\\x82"},                          /* cut short */
};

static void escapes_each_kind_of_text(void **state)
{
	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		char *terminal = escape_terminal(cases[i].text);
		char *utf8 = escape_utf8(cases[i].text);

		assert_string_equal(terminal, cases[i].terminal);
		assert_string_equal(utf8, cases[i].utf8);
		free(terminal);
		free(utf8);
	}
}

static void jansson_takes_any_bytes(void **state)
{
	(void)state;
	for (unsigned pair = 0x8000; pair <= 0xffff; pair++) {
		json_t *string =
			json_write_text((char[]){(char)(pair >> 8), (char)pair, '\x80', '\x80', '\0'});

		assert_non_null(string);
		json_decref(string);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(escapes_each_kind_of_text),
	                                   cmocka_unit_test(jansson_takes_any_bytes)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

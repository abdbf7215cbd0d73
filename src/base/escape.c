#include "base/escape.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* The length of the well-formed character at `text`, or 0. */
static size_t decode(const unsigned char *text, uint32_t *code)
{
	static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};

	*code = text[0];
	if (text[0] < 0x80)
		return 1;
	if (text[0] < 0xc0 || text[0] >= 0xf8)
		return 0;
	size_t length = 2 + (size_t)(text[0] >= 0xe0) + (size_t)(text[0] >= 0xf0);
	*code &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3fU);
	}
	bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
	return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool steers_terminal(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

static void write_escaped(FILE *out, const char *text, bool for_terminal)
{
	const unsigned char *plain = (const unsigned char *)text;
	const unsigned char *at = plain;

	while (*at) {
		uint32_t code;
		size_t length = decode(at, &code);

		if (length && !(for_terminal && steers_terminal(code))) {
			at += length;
			continue;
		}
		(void)fwrite(plain, 1, (size_t)(at - plain), out);
		(void)fprintf(out, "\\x%02x", *at);
		plain = ++at;
	}
	(void)fwrite(plain, 1, (size_t)(at - plain), out);
}

static char *escaped_copy(const char *text, bool for_terminal)
{
	char *copy = NULL;
	size_t size;
	FILE *out = open_memstream(&copy, &size);

	if (!out)
		return NULL;
	write_escaped(out, text, for_terminal);
	bool failed = ferror(out);
	if (fclose(out) != 0 || failed) {
		free(copy);
		return NULL;
	}
	return copy;
}

void escape_print(FILE *out, const char *text)
{
	write_escaped(out, text, true);
}

char *escape_terminal(const char *text)
{
	return escaped_copy(text, true);
}

char *escape_utf8(const char *text)
{
	return escaped_copy(text, false);
}

#include "report/json_write.h"

#include <stdlib.h>

#include "base/escape.h"

json_t *json_write_text(const char *text)
{
	json_t *string = json_string(text);

	if (string)
		return string;
	char *valid = escape_utf8(text);
	string = json_string(valid);
	free(valid);
	return string;
}

json_t *json_write_digest(const struct sha256 *digest)
{
	char hex[SHA256_HEX_SIZE];

	sha256_hex(digest, hex);
	return json_string(hex);
}

json_t *json_append(json_t *array, json_t *element)
{
	if (json_array_append_new(array, element) == 0)
		return array;
	json_decref(array);
	return NULL;
}

json_t *json_merge(json_t *object, json_t *more)
{
	bool merged = json_object_update(object, more) == 0;

	json_decref(more);
	if (merged)
		return object;
	json_decref(object);
	return NULL;
}

/* ASCII only, so that a name cannot steer the terminal that shows the JSON. */
static bool dump(FILE *out, json_t *value, size_t flags)
{
	char *text = value ? json_dumps(value, flags | JSON_ENSURE_ASCII | JSON_ENCODE_ANY) : NULL;
	bool encoded = text != NULL;

	if (encoded)
		(void)fputs(text, out);
	free(text);
	json_decref(value);
	return encoded;
}

bool json_write_value(FILE *out, json_t *value)
{
	return dump(out, value, 0);
}

bool json_write_members(FILE *out, json_t *object)
{
	return dump(out, object, JSON_EMBED);
}

void json_write_next(FILE *out, size_t index, int indent)
{
	(void)fprintf(out, "%s\n%*s", index ? "," : "", indent, "");
}

/* JSON too large to hold as one tree. Jansson encodes each element, and these join them, one to a line. */
#ifndef WARPGUARD_REPORT_JSON_WRITE_H
#define WARPGUARD_REPORT_JSON_WRITE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/sha256.h"

/* A string from any bytes: those that are not UTF-8 become \xNN. NULL when memory ran out. */
json_t *json_write_text(const char *text);
json_t *json_write_digest(const struct sha256 *digest);

/* Both take over their arguments, and give the first; or NULL if either is NULL, or memory ran out. */
json_t *json_append(json_t *array, json_t *element);
json_t *json_merge(json_t *object, json_t *more);

/* Both take over the value, and are false if it is NULL or memory ran out. A failed write shows in ferror().
 */
bool json_write_value(FILE *out, json_t *value);
/* An object's members without the braces, so that more can follow. */
bool json_write_members(FILE *out, json_t *object);

/* Starts element number `index` of an array. */
void json_write_next(FILE *out, size_t index, int indent);

#endif

#include "evidence/columns.h"

#include "wire/trace.h"

enum { MOST_PATTERNS = UINT16_MAX, LEAST_INDEX_BITS = 10, RECORD = sizeof(struct trace_record) };

static struct trace_record pattern_at(const uint8_t *patterns, size_t number)
{
	struct trace_record pattern;

	memcpy(&pattern, patterns + sizeof(uint32_t) + number * RECORD, RECORD);
	return pattern;
}

/* The index is a hash table of patterns' numbers plus one, at most half full. */
static uint16_t *find_slot(const struct columns *columns, unsigned bits, struct trace_record pattern)
{
	uint16_t *slots = (uint16_t *)columns->index.data;
	uint64_t hash = (((uint64_t)pattern.tag << 32 | pattern.lanes) * UINT64_C(0x9e3779b97f4a7c15) +
	                 ((uint64_t)pattern.value << 32 | pattern.ticket)) *
	                UINT64_C(0xd6e8feb86659fd93);
	size_t slot = hash >> (64 - bits);

	for (; slots[slot]; slot = (slot + 1) & (((size_t)1 << bits) - 1)) {
		struct trace_record other = pattern_at(columns->patterns.data, slots[slot] - 1U);

		if (memcmp(&other, &pattern, RECORD) == 0)
			break;
	}
	return &slots[slot];
}

static bool make_index(struct columns *columns, unsigned bits, uint32_t pattern_count)
{
	columns->index.size = 0;
	if (!buffer_extend(&columns->index, sizeof(uint16_t) << bits))
		return false;
	memset(columns->index.data, 0, columns->index.size);
	for (uint32_t i = 0; i < pattern_count; i++)
		*find_slot(columns, bits, pattern_at(columns->patterns.data, i)) = (uint16_t)(i + 1);
	return true;
}

bool columns_split(struct columns *columns, struct slice records)
{
	size_t count = records.size / RECORD;
	unsigned bits = LEAST_INDEX_BITS;
	uint32_t pattern_count = 0;

	columns->patterns.size = columns->bytes.size = 0;
	uint8_t *out = buffer_extend(&columns->bytes, COLUMN_COUNT * count);
	if (records.size % RECORD || !out || !buffer_extend(&columns->patterns, sizeof(pattern_count)) ||
	    !make_index(columns, bits, 0))
		return false;
	for (size_t i = 0; i < count; i++) {
		struct trace_record pattern;

		memcpy(&pattern, records.data + i * RECORD, RECORD);
		out[2 * count + i] = (uint8_t)pattern.ticket;
		out[3 * count + i] = (uint8_t)(pattern.ticket >> 8);
		pattern.ticket &= ~(uint32_t)UINT16_MAX;
		uint16_t *slot = find_slot(columns, bits, pattern);
		uint32_t number = *slot ? *slot - 1U : pattern_count;
		out[i] = (uint8_t)number;
		out[count + i] = (uint8_t)(number >> 8);
		if (*slot)
			continue;
		buffer_append(&columns->patterns, &pattern, RECORD);
		if (pattern_count == MOST_PATTERNS || columns->patterns.failed)
			return false;
		*slot = (uint16_t)++pattern_count;
		if (pattern_count >> (bits - 2) && !make_index(columns, ++bits, pattern_count))
			return false;
	}
	memcpy(columns->patterns.data, &pattern_count, sizeof(pattern_count));
	return true;
}

void columns_free(struct columns *columns)
{
	buffer_free(&columns->patterns);
	buffer_free(&columns->bytes);
	buffer_free(&columns->index);
}

size_t columns_bound(size_t size)
{
	return sizeof(uint32_t) + size + size / RECORD * COLUMN_COUNT;
}

bool columns_join(struct slice patterns_and_columns, uint8_t *records, size_t size)
{
	size_t count = size / RECORD;
	uint64_t pattern_count = slice_u32(patterns_and_columns, 0);
	uint64_t patterns_size = sizeof(uint32_t) + pattern_count * RECORD;

	if (size % RECORD || patterns_and_columns.size != patterns_size + COLUMN_COUNT * count)
		return false;
	const uint8_t *in = patterns_and_columns.data + patterns_size;
	for (size_t i = 0; i < count; i++) {
		size_t number = in[i] | (size_t)in[count + i] << 8;

		if (number >= pattern_count)
			return false;
		uint16_t low = (uint16_t)(in[2 * count + i] | in[3 * count + i] << 8);
		memcpy(records + i * RECORD, patterns_and_columns.data + sizeof(uint32_t) + number * RECORD,
		       RECORD);
		memcpy(records + i * RECORD + offsetof(struct trace_record, ticket), &low, sizeof(low));
	}
	return true;
}

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "evidence/columns.h"
#include "wire/trace.h"

enum { COUNT = 70000 };

static struct trace_record records[COUNT];
static struct trace_record joined[COUNT];
static struct columns columns;

static struct slice with_patterns(size_t count, uint32_t patterns)
{
	for (uint32_t i = 0; i < count; i++)
		records[i] = (struct trace_record){i % patterns * 3, 0x7fff0000 | (i * 40503 & UINT16_MAX),
		                                   ~(i % patterns), i % patterns % 7};
	return (struct slice){(const uint8_t *)records, count * sizeof(*records)};
}

static struct slice split(struct slice bytes)
{
	assert_true(columns_split(&columns, bytes));
	buffer_append(&columns.patterns, columns.bytes.data, columns.bytes.size);
	assert_true(columns.patterns.size <= columns_bound(bytes.size));
	return buffer_slice(&columns.patterns);
}

static void records_come_back_as_they_were(void **state __attribute__((unused)))
{
	static const uint32_t patterns[] = {1, 255, 256, 257, 5000, UINT16_MAX};

	for (size_t i = 0; i < sizeof(patterns) / sizeof(*patterns); i++) {
		struct slice bytes = with_patterns(COUNT, patterns[i]);
		struct slice parts = split(bytes);

		assert_int_equal(slice_u32(parts, 0), patterns[i]);
		assert_true(columns_join(parts, (uint8_t *)joined, bytes.size));
		assert_memory_equal(joined, records, bytes.size);
	}
}

static void what_has_no_columns_is_refused(void **state __attribute__((unused)))
{
	assert_false(columns_split(&columns, with_patterns(COUNT, UINT16_MAX + 1)));
	assert_false(columns_split(&columns, (struct slice){(const uint8_t *)records, sizeof(*records) + 1}));
}

static void damaged_columns_are_refused(void **state __attribute__((unused)))
{
	struct slice bytes = with_patterns(10, 3);
	struct slice parts = split(bytes);

	for (size_t size = 0; size < parts.size; size++)
		assert_false(columns_join((struct slice){parts.data, size}, (uint8_t *)joined, bytes.size));
	assert_false(columns_join(parts, (uint8_t *)joined, bytes.size - sizeof(*records)));
	columns.patterns.data[sizeof(uint32_t) + 3 * sizeof(*records)] = 3;
	assert_false(columns_join(parts, (uint8_t *)joined, bytes.size));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_come_back_as_they_were),
		cmocka_unit_test(what_has_no_columns_is_refused),
		cmocka_unit_test(damaged_columns_are_refused),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	columns_free(&columns);
	return failed;
}

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "wire/rules.h"

static struct shape shape_of(uint32_t blocks)
{
	return (struct shape){{blocks, 1, 1, 32, 1, 1, 1, 1, 1, 0}};
}

static void add(struct rule_table *table, uint32_t site, uint32_t kernel, uint32_t least, uint32_t most)
{
	struct shape_box box = {shape_of(least), shape_of(most)};

	rule_table_add(table, site, kernel, &box.least, &box);
}

static bool allows(const struct rule_table *table, uint32_t site, uint32_t kernel, uint32_t blocks)
{
	struct shape shape = shape_of(blocks);

	return rule_table_allows(table, site, kernel, &shape);
}

static void allows_a_box_for_its_site_and_kernel_alone(void **state)
{
	struct rule_table *table = calloc(1, sizeof(*table));

	(void)state;
	assert_false(rule_table_allows(table, 0, 0, &(struct shape){{0}}));
	add(table, 1, 2, 10, 20);
	assert_true(allows(table, 1, 2, 10) && allows(table, 1, 2, 15) && allows(table, 1, 2, 20));
	assert_false(allows(table, 1, 2, 9) || allows(table, 1, 2, 21));
	for (uint32_t other = 3; other < 4 * RULE_TABLE_SIZE; other++)
		assert_false(allows(table, other, 2, 15) || allows(table, 1, other, 15));
	free(table);
}

static void keeps_thousands_of_shapes_of_one_site(void **state)
{
	struct rule_table *table = calloc(1, sizeof(*table));

	(void)state;
	for (uint32_t blocks = 0; blocks < 4000; blocks += 2)
		add(table, 1, 2, blocks, blocks);
	for (uint32_t blocks = 0; blocks < 4000; blocks++)
		assert_int_equal(allows(table, 1, 2, blocks), blocks % 2 == 0);
	free(table);
}

static void a_full_table_takes_the_newest_and_allows_nothing_else(void **state)
{
	struct rule_table *table = calloc(1, sizeof(*table));

	(void)state;
	for (uint32_t i = 0; i < 4 * RULE_TABLE_SIZE; i++) {
		add(table, i % 100, i, i, i);
		assert_true(allows(table, i % 100, i, i));
		assert_false(allows(table, i % 100, i, i + 1));
	}
	free(table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(allows_a_box_for_its_site_and_kernel_alone),
		cmocka_unit_test(keeps_thousands_of_shapes_of_one_site),
		cmocka_unit_test(a_full_table_takes_the_newest_and_allows_nothing_else),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

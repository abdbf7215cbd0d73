#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "scan/pool.h"

enum { ITEMS = 3000, BUDGET = 10 };

struct item {
	uint64_t cost;
	uint64_t cost_beside; /* of the others being worked on when it began */
	bool worked;
};

static struct item items[ITEMS];
static atomic_uint_fast64_t in_work;

static void work(void *pointer)
{
	struct item *item = pointer;

	item->cost_beside = atomic_fetch_add(&in_work, item->cost);
	if ((item - items) % 16 == 0)
		(void)sched_yield();
	item->worked = true;
	atomic_fetch_sub(&in_work, item->cost);
}

static void finish(void *pointer, void *context)
{
	const struct item *item = pointer;
	size_t *finished = context;

	assert_ptr_equal(item, &items[(*finished)++]);
	assert_true(item->worked);
	assert_true(item->cost_beside == 0 || item->cost == 0 || item->cost_beside + item->cost <= BUDGET);
}

static void keeps_the_order_and_the_budget(void **state)
{
	(void)state;
	for (unsigned threads = 1; threads <= 16; threads *= 4) {
		size_t finished = 0;
		struct pool *pool =
			pool_new(&(struct pool_options){threads, BUDGET, work, finish, &finished});

		assert_non_null(pool);
		for (size_t i = 0; i < ITEMS; i++) {
			items[i] = (struct item){.cost = i * 7 % (BUDGET + 3)};
			pool_add(pool, &items[i], items[i].cost);
			if (i == ITEMS / 2) {
				pool_drain(pool);
				assert_int_equal(finished, i + 1);
			}
		}
		pool_free(pool);
		assert_int_equal(finished, ITEMS);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(keeps_the_order_and_the_budget)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

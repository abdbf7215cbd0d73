/* An outbox, as the server's log has it, with a reader that comes late. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "serve/log.h"

enum { LINES = 3000, LINE_LENGTH = 1000 };

static void every_line_is_written_in_order_or_counted_as_lost(void **state)
{
	static const char notice[] = "warpguard: the log was not read, and ";
	char line[2 * LINE_LENGTH];
	struct outbox *log;
	long lost = 0;
	int ends[2];
	FILE *in;

	(void)state;
	assert_int_equal(pipe(ends), 0);
	in = fdopen(ends[0], "r");
	log = server_log_open(ends[1]);
	assert_true(in && log);
	for (int i = 0; i < LINES; i++)
		server_log(log, "%0*d", LINE_LENGTH, i);
	for (long next = 0; next < LINES;) {
		assert_non_null(fgets(line, sizeof(line), in));
		if (strncmp(line, notice, strlen(notice)) == 0) {
			long count = strtol(line + strlen(notice), NULL, 10);

			lost += count;
			next += count;
		} else {
			assert_int_equal(strtol(line + strlen("warpguard: "), NULL, 10), next++);
		}
	}
	assert_in_range(lost, 1, LINES - 1000);
	assert_false(outbox_close(log));
	assert_int_equal(close(ends[1]), 0);
	assert_null(fgets(line, sizeof(line), in));
	assert_int_equal(fclose(in), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_line_is_written_in_order_or_counted_as_lost)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

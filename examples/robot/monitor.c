/* Holds the robot's sensor and actuator. Usage: monitor SOCKET SENSOR STEPS DEADLINE_MS
 *
 * At each step it writes a reading to the file SENSOR, reads the robot's action from its input, and asks
 * WarpGuard. To actuate is to print. It exits with 0 if every step was approved, and with 1 if not. */
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <warpguard/warpguard.h>

#include "robot.h"

enum { CONNECT_US = 60 * 1000 * 1000 };

static bool read_action(struct action *action)
{
	for (int i = 0; i < JOINTS; i++) {
		char word[11], *end;

		if (scanf("%10s", word) != 1)
			return false;
		action->joints[i] = (uint32_t)strtoul(word, &end, 10);
		if (*end != '\0')
			return false;
	}
	return true;
}

static void actuate(uint64_t step, const struct action *action)
{
	printf("step %" PRIu64 ": actuate", step);
	for (int i = 0; i < JOINTS; i++)
		printf(" %" PRIu32, action->joints[i]);
	printf("\n");
}

static bool withhold(uint64_t step, const char *why)
{
	printf("step %" PRIu64 ": withhold: %s\n", step, why);
	return false;
}

/* The monitor counts the steps itself, so the robot cannot offer it an old allow. */
static bool run_step(struct warpguard_monitor *monitor, FILE *sensor, uint64_t step, uint64_t deadline_us)
{
	struct action action;
	WARPGUARD_DECLARE(warpguard_verdict, verdict);

	if (fprintf(sensor, "%" PRIu64 "\n", step) < 0 || fflush(sensor) != 0 || !read_action(&action))
		return withhold(step, "the robot gave no action");
	if (warpguard_monitor_wait(monitor, WARPGUARD_MARKED, step, deadline_us, &verdict) != 0)
		return withhold(step, warpguard_last_error());
	if (verdict.decision != WARPGUARD_ALLOW)
		return withhold(step, verdict.detail);
	if (!verdict.has_digest || memcmp(verdict.digest, &action, sizeof(verdict.digest)) != 0)
		return withhold(step, "the action is not the one that was attested");
	actuate(step, &action);
	return true;
}

static int run(const char *socket, FILE *sensor, uint64_t steps, uint64_t deadline_us)
{
	struct warpguard_monitor *monitor = warpguard_monitor_open(socket, CONNECT_US);
	int status = 0;

	if (!monitor) {
		(void)fprintf(stderr, "monitor: %s\n", warpguard_last_error());
		return 2;
	}
	for (uint64_t step = 1; step <= steps; step++) {
		if (!run_step(monitor, sensor, step, deadline_us))
			status = 1;
		(void)fflush(stdout);
	}
	warpguard_monitor_close(monitor);
	return status;
}

int main(int argc, char **argv)
{
	if (argc != 5) {
		(void)fputs("usage: monitor SOCKET SENSOR STEPS DEADLINE_MS\n", stderr);
		return 2;
	}
	(void)signal(SIGPIPE, SIG_IGN);

	FILE *sensor = fopen(argv[2], "w");
	if (!sensor) {
		perror(argv[2]);
		return 2;
	}
	int status = run(argv[1], sensor, strtoull(argv[3], NULL, 10), 1000 * strtoull(argv[4], NULL, 10));
	(void)fclose(sensor);
	return status;
}

/* The monitor of checkpoints.py. Usage: checkpoints_monitor SOCKET mark|synchronize SECONDS OUTPUT
 *
 * Its output starts each step of the workload, and its input gives the time at which that ended on the GPU.
 * It writes to OUTPUT how many nanoseconds later it had each allow. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <warpguard/warpguard.h>

enum { PATIENCE_US = 10 * 1000 * 1000, WARM_UP_STEPS = 50 };

static int64_t nanoseconds(void)
{
	struct timespec now;

	(void)clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static _Noreturn void fail(uint64_t step, const char *why)
{
	(void)fprintf(stderr, "checkpoints_monitor: step %" PRIu64 ": %s\n", step, why);
	exit(1);
}

static int64_t time_step(struct warpguard_monitor *monitor, enum warpguard_checkpoint kind, uint64_t step)
{
	WARPGUARD_DECLARE(warpguard_verdict, verdict);
	char ended[32];
	int64_t allowed;

	if (putchar('\n') == EOF || fflush(stdout) != 0)
		fail(step, "the workload is gone");
	if (warpguard_monitor_wait(monitor, kind, step, PATIENCE_US, &verdict) != 0)
		fail(step, warpguard_last_error());
	allowed = nanoseconds();
	if (verdict.decision != WARPGUARD_ALLOW)
		fail(step, verdict.detail);
	if (!fgets(ended, sizeof(ended), stdin))
		fail(step, "the workload gave no time");
	return allowed - strtoll(ended, NULL, 10);
}

int main(int argc, char **argv)
{
	FILE *output = argc == 5 ? fopen(argv[4], "w") : NULL;
	uint64_t step = 1;

	if (!output)
		fail(0, "usage: checkpoints_monitor SOCKET mark|synchronize SECONDS OUTPUT");

	struct warpguard_monitor *monitor = warpguard_monitor_open(argv[1], PATIENCE_US);
	enum warpguard_checkpoint kind =
		strcmp(argv[2], "mark") == 0 ? WARPGUARD_MARKED : WARPGUARD_SYNCHRONIZATION;

	if (!monitor)
		fail(0, warpguard_last_error());
	while (step <= WARM_UP_STEPS)
		(void)time_step(monitor, kind, step++);
	for (int64_t end = nanoseconds() + (int64_t)(strtod(argv[3], NULL) * 1e9); nanoseconds() < end;)
		(void)fprintf(output, "%" PRId64 "\n", time_step(monitor, kind, step++));
	warpguard_monitor_close(monitor);
	return fclose(output) != 0;
}

#include "wire/doorbell.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void doorbell_ring(struct doorbell *bell)
{
	bell->rung++;
	if (bell->sleepers)
		(void)syscall(SYS_futex, &bell->rung, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void doorbell_wait(struct doorbell *bell, uint32_t rung, int64_t microseconds)
{
	struct timespec patience = {microseconds / 1000000, microseconds % 1000000 * 1000};

	bell->sleepers++;
	(void)syscall(SYS_futex, &bell->rung, FUTEX_WAIT, rung, &patience, NULL, 0);
	bell->sleepers--;
}

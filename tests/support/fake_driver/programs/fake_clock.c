/* Preloaded into `warpguard`, it gives the test control of the clock of every deadline: see fake_clock.py.
 * The workload does not inherit it. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "wire/driver_api.h"

enum { NANOSECONDS = 1000 * 1000 * 1000 };

/* Twice the nanoseconds by which the clock is ahead; or, if it is odd, twice the time at which it stands. */
static const _Atomic int64_t *setting;

__attribute__((constructor)) static void map_setting(void)
{
	const char *path = getenv("FAKE_CLOCK");
	int fd = path ? open(path, O_RDONLY) : -1;

	setting = mmap(NULL, sizeof(*setting), PROT_READ, MAP_SHARED, fd, 0);
	if (setting == MAP_FAILED || close(fd) != 0 || unsetenv("LD_PRELOAD") != 0)
		abort();
}

static int64_t from_timespec(const struct timespec *time)
{
	return (int64_t)time->tv_sec * NANOSECONDS + time->tv_nsec;
}

static struct timespec to_timespec(int64_t time)
{
	return (struct timespec){time / NANOSECONDS, time % NANOSECONDS};
}

static int64_t real_now(void)
{
	struct timespec now = {0};

	(void)syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return from_timespec(&now);
}

/* A sanitizer reads the clock before any constructor has run. */
static int64_t fake_now(void)
{
	int64_t word = setting ? *setting : 0;

	return word / 2 + (word % 2 ? 0 : real_now());
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
EXPORTED int clock_gettime(clockid_t clock, struct timespec *now)
{
	if (clock != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock, now);
	*now = to_timespec(fake_now());
	return 0;
}

/* The wait takes as long as the clock would need if it ran on from here. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *lock,
                                    const struct timespec *end)
{
	int64_t left = from_timespec(end) - fake_now();
	struct timespec real_end = to_timespec(real_now() + (left > 0 ? left : 0));

	return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &real_end);
}

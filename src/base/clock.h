/* The time. */
#ifndef WARPGUARD_BASE_CLOCK_H
#define WARPGUARD_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t milliseconds_on(clockid_t clock)
{
	struct timespec now;

	(void)clock_gettime(clock, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* This clock never goes back, and is for deadlines. */
static inline int64_t milliseconds_now(void)
{
	return milliseconds_on(CLOCK_MONOTONIC);
}

static inline int64_t milliseconds_since_1970(void)
{
	return milliseconds_on(CLOCK_REALTIME);
}

static inline int64_t microseconds_now(void)
{
	struct timespec now;

	(void)clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#endif

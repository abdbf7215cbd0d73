/* For a program that the agent finds only by looking through /proc. */
#ifndef WARPGUARD_TESTS_SWEEPS_H
#define WARPGUARD_TESTS_SWEEPS_H

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

/* Each of the agent's sweeps ends with a look at the command line of each process, so a whole sweep lies
 * between two looks. The file stays open here, or /proc might give the agent another inode for it. */
static inline void await_sweep(void)
{
	enum { PATIENCE_MS = 30000 };
	static const char path[] = "/proc/self/cmdline";
	int file = open(path, O_RDONLY);
	int watch = inotify_init();

	if (file < 0 || inotify_add_watch(watch, path, IN_OPEN) < 0)
		abort();
	for (int i = 0; i < 2 && poll(&(struct pollfd){watch, POLLIN, 0}, 1, PATIENCE_MS) > 0; i++)
		(void)!read(watch, &(struct inotify_event){0}, sizeof(struct inotify_event));
	(void)close(watch);
	(void)close(file);
}

#endif

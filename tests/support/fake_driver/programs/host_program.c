/* host_program STEP...: does on the host what each step names, and prints what came of it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "sweeps.h"

#ifndef GREETING
#define GREETING "hello"
#endif

enum { PATH_SIZE = 64, MOST_BYTES = 1 << 24 };

static long add_one(long value)
{
	return value + 1;
}

static long (*volatile step_up)(long) = add_one;

static void *count_to(void *limit)
{
	long count = 0;

	while (count < (long)limit)
		count = step_up(count);
	return (void *)count;
}

static void call_library(void *library)
{
	long (*answer)(long) = library ? (long (*)(long))(size_t)dlsym(library, "host_answer") : NULL;

	if (!answer)
		abort();
	(void)printf("%ld\n", answer(20));
	(void)dlclose(library);
}

static void load(char *path)
{
	call_library(dlopen(path, RTLD_NOW));
}

/* Only its constructors run. */
static void load_briefly(char *path)
{
	(void)dlclose(dlopen(path, RTLD_NOW));
}

static void load_and_exit(char *path)
{
	exit(dlopen(path, RTLD_NOW) == NULL);
}

static void load_and_vanish(char *path)
{
	_exit(dlopen(path, RTLD_NOW) == NULL);
}

static void load_apart(char *path)
{
	call_library(dlmopen(LM_ID_NEWLM, path, RTLD_NOW));
}

static void load_deleted(char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	(void)unlink(path);
	call_library(library);
}

static void load_from_memory(char *path)
{
	int fd = memfd_create("library", 0);
	char name[PATH_SIZE];
	void *library;

	(void)sendfile(fd, open(path, O_RDONLY), NULL, MOST_BYTES);
	(void)snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	library = dlopen(name, RTLD_NOW);
	(void)close(fd);
	call_library(library);
}

static void work(char *count)
{
	(void)printf("%ld\n", (long)count_to((void *)strtol(count, NULL, 10)));
}

static void threads(char *count)
{
	for (long i = strtol(count, NULL, 10); i > 0; i--) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, count_to, (void *)1000) || pthread_join(thread, NULL))
			abort();
	}
}

static void forks(char *count)
{
	for (long i = strtol(count, NULL, 10); i > 0; i--) {
		if (fork() == 0)
			_exit(count_to((void *)1000) == NULL);
		(void)wait(NULL);
	}
}

static void start(char *program)
{
	if (fork() == 0)
		_exit(execlp(program, program, "greet", NULL));
	(void)wait(NULL);
}

/* With no environment, and behind the runtime's back: dlsym() gives the C library's own syscall(). */
static void start_bare(char *program)
{
	long (*call)(long, ...) = (long (*)(long, ...))(size_t)dlsym(RTLD_DEFAULT, "syscall");

	if (fork() == 0)
		_exit((int)call(SYS_execve, program, (char *[]){program, "be_seen", NULL}, NULL));
	(void)wait(NULL);
}

static void become(char *program)
{
	(void)execl(program, program, "greet", NULL);
}

static void linger(char *milliseconds)
{
	(void)usleep((unsigned)strtoul(milliseconds, NULL, 10) * 1000);
}

static void be_seen(__attribute__((unused)) char *none)
{
	await_sweep();
}

/* The child stays until that descriptor is at its end. */
static void leave_behind(char *descriptor)
{
	if (fork() != 0)
		return;
	(void)close(STDOUT_FILENO);
	(void)close(STDERR_FILENO);
	(void)!read((int)strtol(descriptor, NULL, 10), &(char){0}, 1);
	_exit(0);
}

static void greet(__attribute__((unused)) char *none)
{
	(void)puts(GREETING);
}

static void read_clock(__attribute__((unused)) char *none)
{
	struct timeval now;

	(void)printf("%d\n", gettimeofday(&now, NULL) == 0 && time(NULL) > 0);
}

static void hide(__attribute__((unused)) char *none)
{
	(void)prctl(PR_SET_DUMPABLE, 0);
}

static void die(__attribute__((unused)) char *none)
{
	(void)raise(SIGKILL);
}

#define STEP(name) {#name, name},

static const struct {
	const char *name;
	void (*take)(char *argument);
} steps[] = {
	/* clang-format off */
	STEP(load) STEP(load_deleted) STEP(load_from_memory) STEP(work) STEP(threads) STEP(forks) STEP(start)
	STEP(start_bare) STEP(become) STEP(linger) STEP(leave_behind) STEP(greet) STEP(read_clock) STEP(hide) STEP(die)
	STEP(load_briefly) STEP(load_and_exit) STEP(load_and_vanish) STEP(load_apart) STEP(be_seen)
	/* clang-format on */
};

/* A step is NAME or NAME=ARGUMENT. */
int main(int argc, char **argv)
{
	(void)setvbuf(stdout, NULL, _IONBF, 0);
	for (int i = 1; i < argc; i++) {
		const char *name = strsep(&argv[i], "=");

		for (size_t j = 0; j < sizeof(steps) / sizeof(*steps); j++)
			if (strcmp(name, steps[j].name) == 0)
				steps[j].take(argv[i]);
	}
	return 0;
}

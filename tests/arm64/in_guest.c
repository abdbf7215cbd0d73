/* The C library's own callers of execve(), such as system(), go past any interposer. So we write a jump over
 * the function itself. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "emulation.h"

struct jump {
	uint32_t load_x16;
	uint32_t branch_to_x16;
	uintptr_t target;
};

/* qemu makes a fork of every vfork, so memory that we map here is not lost to a parent. */
static int execute(const char *file, char *const *argv, char *const *envp)
{
	union file_start start;
	char path[PATH_MAX];
	const char **words;
	size_t count = 0;

	find_file(file, path, &start);
	if (access(path, X_OK) != 0 || !argv[0] || !(is_for_aarch64(&start) || is_script(&start)))
		return (int)syscall(SYS_execve, file, argv, envp);
	while (argv[count])
		count++;
	words = mmap(NULL, (count + 4) * sizeof(*words), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
	             -1, 0);
	if (words == MAP_FAILED)
		return -1;
	memcpy(words, (const char *[]){EMULATE, "-0", argv[0], file}, 4 * sizeof(*words));
	memcpy(words + 4, argv + 1, count * sizeof(*words));
	return (int)syscall(SYS_execve, EMULATE, words, envp);
}

__attribute__((visibility("default"))) int prctl(int option, ...)
{
	unsigned long values[4];
	va_list arguments;

	va_start(arguments, option);
	for (int i = 0; i < 4; i++)
		values[i] = va_arg(arguments, unsigned long);
	va_end(arguments);
	if (option == PR_SET_CHILD_SUBREAPER && values[0])
		return (int)syscall(SYS_prctl, PR_SET_TIMERSLACK, (unsigned long)SLACK_OF_A_SUBREAPER);
	return (int)syscall(SYS_prctl, option, values[0], values[1], values[2], values[3]);
}

/* `emulate` has put us last. */
static void leave_environment(void)
{
	char *list = getenv("LD_PRELOAD");
	char *last = list ? strrchr(list, ':') : NULL;

	if (last)
		*last = '\0';
	else
		(void)unsetenv("LD_PRELOAD");
}

static void divert_execve(void)
{
	const struct jump jump = {0x58000050, 0xd61f0200, (uintptr_t)execute};
	char *function = dlsym(RTLD_NEXT, "execve");
	size_t lead = (uintptr_t)function % getauxval(AT_PAGESZ);

	if (mprotect(function - lead, lead + sizeof(jump), PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
		abort();
	memcpy(function, &jump, sizeof(jump));
	__builtin___clear_cache(function, function + sizeof(jump));
	(void)mprotect(function - lead, lead + sizeof(jump), PROT_READ | PROT_EXEC);
}

__attribute__((constructor)) static void start(void)
{
	leave_environment();
	divert_execve();
	(void)prctl(PR_SET_NAME, basename((const char *)getauxval(AT_EXECFN)));
}

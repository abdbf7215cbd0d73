/* qemu-user emulates one program, and leaves exec to the kernel, which cannot run an AArch64 file. So:
 *   emulate          is native, and starts a file under qemu with the two libraries below;
 *   libin_guest.so   is in every emulated program, and puts `emulate` in front of what it executes;
 *   libin_qemu.so    is in qemu, and makes the one system call that we need and qemu 7 refuses. */
#ifndef WARPGUARD_TESTS_EMULATION_H
#define WARPGUARD_TESTS_EMULATION_H

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EMULATE EMULATION_FOLDER "/emulate"
#define IN_GUEST EMULATION_FOLDER "/libin_guest.so"
#define GUEST_ROOT EMULATION_FOLDER "/root"

/* qemu passes PR_SET_TIMERSLACK on, and this much of it stands for PR_SET_CHILD_SUBREAPER. */
enum { SLACK_OF_A_SUBREAPER = 0x5ab4ea9e };

union file_start {
	Elf64_Ehdr elf;
	char text[256];
};

/* Finds a file as qemu would open it, and reads its start. */
static inline void find_file(const char *name, char path[PATH_MAX], union file_start *start)
{
	int fd;

	(void)snprintf(path, PATH_MAX, GUEST_ROOT "%s", name);
	if (name[0] != '/' || access(path, F_OK) != 0)
		(void)snprintf(path, PATH_MAX, "%s", name);
	memset(start, 0, sizeof(*start));
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return;
	if (pread(fd, start, sizeof(*start) - 1, 0) < 0)
		start->text[0] = '\0';
	(void)close(fd);
}

static inline bool is_for_aarch64(const union file_start *start)
{
	return memcmp(start->elf.e_ident, ELFMAG, SELFMAG) == 0 && start->elf.e_machine == EM_AARCH64;
}

static inline bool is_script(const union file_start *start)
{
	return start->text[0] == '#' && start->text[1] == '!';
}

#endif

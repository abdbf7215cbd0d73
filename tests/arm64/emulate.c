/* usage: emulate [-0 ARGV0] FILE [ARGUMENT...]
 * Executes a file as an AArch64 machine would. It is linked statically, for LD_PRELOAD is the guest's. */
#include <stdlib.h>

#include "emulation.h"

enum { MOST_ADDED = 16, CANNOT_EXECUTE = 126 };

struct command {
	char **words;
	size_t count;
};

static void add(struct command *command, char *word)
{
	if (word)
		command->words[command->count++] = word;
}

static void add_qemu(struct command *command, char *name, char *path)
{
	const char *preload = getenv("LD_PRELOAD");
	char *variable;

	if (asprintf(&variable, "LD_PRELOAD=%s%s" IN_GUEST, preload ? preload : "", preload ? ":" : "") < 0 ||
	    setenv("LD_PRELOAD", EMULATION_FOLDER "/libin_qemu.so", 1) != 0)
		exit(CANNOT_EXECUTE);
	/* The default processor signs pointers with a cipher that is slow to emulate. */
	char *words[] = {QEMU, "-cpu", "max,pauth-impdef=on", "-L", GUEST_ROOT, "-E", variable, "-0",
	                 name, path};

	for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++)
		add(command, words[i]);
}

int main(int argc, char **argv)
{
	static char *words[1 << 16];
	static char path[PATH_MAX];
	static union file_start script;
	struct command command = {words, 0};
	union file_start start;
	bool is_named = argc > 3 && strcmp(argv[1], "-0") == 0;
	char **rest = argv + (is_named ? 3 : 1);
	char *name = is_named ? argv[2] : argv[1];
	char *option = NULL;

	if (argc < 2 || (size_t)argc + MOST_ADDED > sizeof(words) / sizeof(words[0]))
		return CANNOT_EXECUTE;
	find_file(*rest, path, &start);
	if (is_script(&start)) {
		script = start;
		script.text[strcspn(script.text, "\n")] = '\0';
		name = strtok(script.text + 2, " \t");
		option = strtok(NULL, "");
		find_file(name ? name : "", path, &start);
	} else {
		rest++;
	}
	if (is_for_aarch64(&start))
		add_qemu(&command, name, path);
	else
		add(&command, name);
	add(&command, option);
	while (*rest)
		add(&command, *rest++);
	(void)execv(is_for_aarch64(&start) ? QEMU : path, words);
	perror(path);
	return CANNOT_EXECUTE;
}

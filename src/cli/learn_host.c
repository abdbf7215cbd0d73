#include "cli/learn_host.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/program.h"
#include "cli/options.h"

static bool is_host_module(int fd)
{
	Elf64_Ehdr header;

	return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
	       memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine != EM_CUDA &&
	       (header.e_type == ET_EXEC || header.e_type == ET_DYN);
}

/* A library goes by the name that it is loaded under, and a program by its file's. */
bool learn_host_file(struct sightings *sightings, const char *path, bool must_be_module, struct error *err)
{
	char real[PATH_MAX];
	int fd = realpath(path, real) ? open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	struct error ignored;
	bool is_program;
	bool added;

	if (fd < 0)
		return FAIL(err, "%.300s: %s", path, strerror(errno));
	is_program = !strstr(basename(real), ".so") && program_takes_runtime(real, &ignored);
	if (!is_host_module(fd) || host_name_is_reserved(real))
		added = !must_be_module ||
		        FAIL(err, "%.300s: it is no program or library that can be traced", path);
	else
		added = sightings_add(sightings,
		                      &(struct module_facts){basename(is_program ? real : path), real, ""},
		                      fd, is_program ? INTEREST_PROGRAM : INTEREST_LIBRARY, err);
	(void)close(fd);
	return added;
}

void learn_host_warn(const struct sightings *sightings, void (*warn)(const char *text, void *context),
                     void *context)
{
	for (size_t i = 0; i < sightings->list.count; i++) {
		const struct sighting *sighting = &sightings->list.items[i];
		struct error reason = sighting->cause;

		if (sighting->addition == ADDITION_MADE || sighting->interest < INTEREST_LIBRARY)
			continue;
		(void)program_refuse(sighting->path, &reason);
		warn(reason.cause, context);
	}
}

static bool is_traced_program(const struct sightings *sightings, const char *name)
{
	for (size_t i = 0; i < sightings->list.count; i++) {
		const struct sighting *other = &sightings->list.items[i];

		if (other->interest == INTEREST_PROGRAM && strcmp(other->name, name) == 0)
			return true;
	}
	return false;
}

void learn_host_tell(const struct sightings *sightings, const char *model_path)
{
	char listed[sizeof(", and listed 18446744073709551615 untraced programs")] = "";
	size_t programs = 0;
	size_t libraries = 0;
	size_t untraced = 0;
	struct error line;

	for (size_t i = 0; i < sightings->list.count; i++) {
		const struct sighting *sighting = &sightings->list.items[i];

		if (sighting->interest == INTEREST_NAME)
			untraced += !is_traced_program(sightings, sighting->name);
		else if (sighting->interest == INTEREST_PROGRAM)
			*(sighting->addition == ADDITION_MADE ? &programs : &untraced) += 1;
		else
			libraries += sighting->addition == ADDITION_MADE;
	}
	if (untraced)
		(void)snprintf(listed, sizeof(listed), ", and listed %zu untraced program%s", untraced,
		               untraced == 1 ? "" : "s");
	error_set(&line, "learned the host code of %zu program%s and %zu librar%s%s", programs,
	          programs == 1 ? "" : "s", libraries, libraries == 1 ? "y" : "ies", listed);
	if (programs || libraries || untraced)
		complain(model_path, line.cause);
}

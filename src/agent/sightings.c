#include "agent/sightings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/crew.h"
#include "base/file.h"

enum { MOST_SMALL_MODULES = 2048 };

/* Not the change time: that moves when the file is deleted. */
static bool has_same_contents(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static struct sighting *find(const struct sightings *sightings, const char *name, const struct sighting *like)
{
	for (size_t i = 0; i < sightings->list.count; i++) {
		struct sighting *other = &sightings->list.items[i];

		if (strcmp(other->name, name) == 0 && has_same_contents(&other->identity, &like->identity))
			return other;
	}
	return NULL;
}

static void sighting_free(const struct sighting *sighting)
{
	if (sighting->fd >= 0)
		(void)close(sighting->fd);
	free(sighting->name);
	free(sighting->path);
}

bool sightings_add(struct sightings *sightings, const struct module_facts *module, int fd,
                   enum interest interest, struct error *err)
{
	struct sighting sighting = {.fd = -1, .interest = interest};
	bool wants_file = interest != INTEREST_NAME && fd >= 0 && fstat(fd, &sighting.identity) == 0;
	struct sighting *known = find(sightings, module->name, &sighting);

	if (known) {
		known->interest = known->interest > interest ? known->interest : interest;
		return true;
	}
	if (interest == INTEREST_IF_SMALL && sightings->list.count >= MOST_SMALL_MODULES)
		return true;
	if (wants_file && (sighting.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return interest == INTEREST_IF_SMALL || FAIL(err, "%s: %s", module->path, strerror(errno));
	sighting.name = strdup(module->name);
	sighting.path = strdup(module->path);
	if (sighting.name && sighting.path && ARRAY_PUSH(&sightings->list, sighting))
		return true;
	sighting_free(&sighting);
	return FAIL_NO_MEMORY(err);
}

struct teaching {
	struct sightings *sightings;
	struct model *model;
};

static bool map_unchanged(struct sighting *sighting, struct slice *file)
{
	struct stat now;

	if (sighting->fd < 0)
		return FAIL(&sighting->cause, "its file cannot be read");
	if (fstat(sighting->fd, &now) != 0 || !has_same_contents(&now, &sighting->identity))
		return FAIL(&sighting->cause, "its file was overwritten while the command ran");
	return file_map_fd(sighting->fd, file, &sighting->cause);
}

static void teach(void *context, size_t turn)
{
	static const enum host_use uses[] = {[INTEREST_IF_SMALL] = USE_IF_SMALL,
	                                     [INTEREST_LIBRARY] = USE_AS_LIBRARY,
	                                     [INTEREST_PROGRAM] = USE_AS_PROGRAM};
	const struct teaching *teaching = context;
	struct sighting *sighting = &teaching->sightings->list.items[turn];
	struct slice file;

	sighting->addition = ADDITION_LEFT_OUT;
	if (sighting->interest == INTEREST_NAME || !map_unchanged(sighting, &file))
		return;
	sighting->addition = model_add_host(teaching->model, sighting->name, sighting->path, file,
	                                    uses[sighting->interest], &sighting->cause);
	file_unmap(&file);
}

static int largest_first(const void *a, const void *b)
{
	return COMPARE(((const struct sighting *)b)->identity.st_size,
	               ((const struct sighting *)a)->identity.st_size);
}

bool sightings_teach(struct sightings *sightings, struct model *model, struct error *err)
{
	struct crew *crew = crew_new(0);

	array_sort(sightings->list.items, sightings->list.count, sizeof(struct sighting), largest_first);
	crew_run(crew, sightings->list.count, teach, &(struct teaching){sightings, model});
	crew_free(crew);
	for (size_t i = 0; i < sightings->list.count; i++) {
		const struct sighting *sighting = &sightings->list.items[i];
		bool is_program =
			sighting->interest == INTEREST_NAME || sighting->interest == INTEREST_PROGRAM;

		if (sighting->addition == ADDITION_FAILED) {
			*err = sighting->cause;
			return false;
		}
		if (is_program && sighting->addition != ADDITION_MADE &&
		    !model_list_untraced(model, sighting->name, err))
			return false;
	}
	return true;
}

void sightings_free(struct sightings *sightings)
{
	for (size_t i = 0; i < sightings->list.count; i++)
		sighting_free(&sightings->list.items[i]);
	free(sightings->list.items);
	*sightings = (struct sightings){0};
}

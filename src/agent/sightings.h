/* The host modules that a run under `learn` has loaded, kept open until they are added to the model. */
#ifndef WARPGUARD_AGENT_SIGHTINGS_H
#define WARPGUARD_AGENT_SIGHTINGS_H

#include <sys/stat.h>

#include "base/array.h"
#include "model/host.h"

/* In rising order: a module keeps the highest that it has had. */
enum interest { INTEREST_NAME, INTEREST_IF_SMALL, INTEREST_LIBRARY, INTEREST_PROGRAM };

struct sighting {
	char *name;
	char *path;
	int fd; /* -1 if only its name is wanted, or it could not be opened */
	struct stat identity;
	enum interest interest;

	enum host_addition addition; /* these two once it has been taught */
	struct error cause;
};

/* Zeroed, it is empty. */
struct sightings {
	ARRAY_OF(struct sighting) list;
};

/* The descriptor, which may be -1, stays the caller's. */
bool sightings_add(struct sightings *sightings, const struct module_facts *module, int fd,
                   enum interest interest, struct error *err);
/* Adds them to the model, on all cores. A program that is left out is listed by name. */
bool sightings_teach(struct sightings *sightings, struct model *model, struct error *err);
void sightings_free(struct sightings *sightings);

#endif

/* The members of a wheel or a zip file, in the order of its directory. It borrows the bytes. */
#ifndef WARPGUARD_IMAGE_ZIP_FILE_H
#define WARPGUARD_IMAGE_ZIP_FILE_H

#include "base/error.h"
#include "base/slice.h"

/* The most that one deflated byte can stand for. */
enum { DEFLATE_MAX_RATIO = 1032 };

struct zip_visitor {
	/* The bytes last for the call, and have passed their checksum. */
	void (*on_member)(void *context, const char *name, struct slice bytes);
	/* `name` is NULL where the fault is not one member's. */
	void (*on_fault)(void *context, const char *name, struct error *fault);
	bool (*has_enough)(void *context);
	void *context;
};

/* Members are unpacked one at a time, and their sizes taken from `*budget`: they may overlap, or nest. */
void zip_file_visit(struct slice bytes, uint64_t *budget, const struct zip_visitor *visitor);

#endif

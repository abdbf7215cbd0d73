/* The images that the driver holds, each under its module's or its library's handle. */
#ifndef WARPGUARD_RUNTIME_IMAGE_H
#define WARPGUARD_RUNTIME_IMAGE_H

#include <stdbool.h>

#include "runtime/driver_api.h"

struct image {
	void *handle;
	bool is_library;
	CUcontext context; /* that it ends with, if any */
	bool is_shared;    /* other contexts may use it */
	uint32_t load;     /* the agent's name for it */
	void *bytes;       /* what the driver got from us, and may read until the unload; or NULL */
	size_t size;
	uint32_t stack_fixed;
	uint32_t stack_per_256;
};

/* Tells the agent that the load is over. */
void image_free(struct image *image);

/* The rest need runtime_lock(). */
void image_add(struct image *image);
/* Forgets the image and its kernels, and hands it back; NULL if there is none. */
struct image *image_take(const void *handle);
void image_free_modules_of(CUcontext context);
/* From now on they are shared, and end with `heir`, which may be NULL. */
void image_hand_over_modules(CUcontext context, CUcontext heir);

/* Whether what was passed for a CUfunction is a CUkernel. */
bool image_is_kernel(CUfunction function);
/* The load that a CUfunction or a CUkernel came from, or 0. Its context must be current. */
uint32_t image_of_kernel(CUfunction function, const char **name);

/* The stack limit that the context's images need where the program asked for `limit`. */
size_t image_stack_limit(CUcontext context, size_t limit);

#endif

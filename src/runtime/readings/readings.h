/* In an attested run, reads loaded code back: soon after it first runs, every second, at each epoch, and
 * before its image, its context or the process ends. Only an image with a table of places is read. */
#ifndef WARPGUARD_RUNTIME_READINGS_READINGS_H
#define WARPGUARD_RUNTIME_READINGS_READINGS_H

#include "runtime/cuda/image.h"

/* Gives the context its reader, if an image needs one and that delays no kernel. `has_waited` says that the
 * driver has just waited for the context's kernels. The context may be NULL. */
void readings_catch_up(CUcontext context, bool has_waited);
/* The same, after one of the program's own waits, for a stream or for all. */
void readings_after_wait(CUcontext context, bool is_for_all);
/* Notes that an image with places has been loaded. */
void readings_expect(void);
/* Draws the key and starts the thread that reads at intervals, unless that has been done. */
void readings_begin(void);

/* Comes before a launch from the image of that load. It takes no lock once the image is known there. */
void readings_note_launch(uint32_t load, CUcontext context);
/* Has a reading come soon, as for an image that has just arrived. */
void readings_hasten(void);

/* Reads the image a last time. If a launch may be unfinished, that waits for the work of the image's
 * contexts. No context may end meanwhile. */
void readings_before_unload(const struct image *image, bool is_busy);
/* `image` may be NULL. */
void readings_forget_image(const struct image *image);

/* These two go around a call that may end the context, and no reading is made there meanwhile. The first
 * reads its code if it is `likely` to end, or has some that was never read. The caller of the second holds
 * runtime_lock(). */
void readings_before_end(CUcontext context, bool likely);
void readings_after_end(CUcontext context, bool has_ended);

/* Reads all code before an exit or an exec. After `is_last`, no reading comes unasked. */
void readings_before_exit(int64_t deadline, bool is_last);

#endif

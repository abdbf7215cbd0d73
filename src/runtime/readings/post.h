/* A context's post: its reader, and the images whose code is read there. */
#ifndef WARPGUARD_RUNTIME_READINGS_POST_H
#define WARPGUARD_RUNTIME_READINGS_POST_H

#include "runtime/readings/reader.h"
#include "runtime/readings/residence.h"

#define NOT_READ "loaded code cannot be read back: "

enum post_state { POST_CLOSED, POST_OPENING, POST_OPEN, POST_BROKEN };

/* A post is reused once its context has ended. It is never freed, so the list is read with no lock. */
struct post {
	struct post *next;
	uint32_t number;
	_Atomic(CUcontext) context;
	_Atomic(enum post_state) state;
	_Atomic int64_t retry_at;
	_Atomic(struct residence *) arrivals;
	struct code_reader reader;
	struct residence *residences; /* readings.c guards these three */
	unsigned pauses;
	bool was_read; /* just before the last pause */
};

struct post *posts_first(void);
/* Gives NULL if the context has none of its own. */
struct post *post_find(CUcontext context);
/* Loads the reader, if the driver `has_waited` for the context's kernels or they end by the deadline. */
void post_open(struct post *post, bool has_waited, int64_t deadline);
/* Tells the agent that the driver cannot do this, which leaves code unread for good. */
void post_miss(const char *what, CUresult result);

/* These two have later launches arrive anew. The caller of the second holds runtime_lock(). */
void posts_forget_load(uint32_t load);
void post_forget_loads(const struct post *post);

#endif

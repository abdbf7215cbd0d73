/* How a result tells of what happens as it happens. src/report supplies the observer that prints it. */
#ifndef WARPGUARD_RESULT_OBSERVER_H
#define WARPGUARD_RESULT_OBSERVER_H

#include "result/checkpoint.h"
#include "result/facts.h"

/* An image that a process has loaded. */
struct run_image {
	int pid;
	const struct sha256 *digest;
	unsigned sm;
	bool from_ptx;
	bool rewritten;
	bool reused; /* it was analysed earlier in this run */
	bool cached; /* it was analysed in an earlier run */
	bool hardened;
};

/* Beside each kind stands the member of struct run_news that it fills. */
enum run_news_kind {
	NEWS_START,
	NEWS_PROCESS,    /* text: its name */
	NEWS_IMAGE,      /* image */
	NEWS_FALLBACK,   /* text */
	NEWS_VIOLATION,  /* violation, which is not in the list yet */
	NEWS_FORETOLD,   /* violation, as the agent's own verifier finds it; a remote one may tell of it again
	                  */
	NEWS_UNCOVERED,  /* kernel */
	NEWS_GAP,        /* text */
	NEWS_CHECKPOINT, /* checkpoint */
	NEWS_CRASH,      /* signal */
	NEWS_WARNING,    /* text */
	NEWS_FAILURE,    /* text */
	NEWS_REMOTE_LINE,      /* text: a line from a remote verifier, of which more follow at once */
	NEWS_REMOTE_LAST_LINE, /* text */
	NEWS_REMOTE_EVENT,     /* event */
	NEWS_END,
};

/* All of it is borrowed, and no text is escaped. */
struct run_news {
	enum run_news_kind kind;
	int pid; /* 0 if it is of no process */
	union {
		const char *text;
		const struct run_image *image;
		const struct run_violation *violation;
		const struct run_kernel *kernel;
		const struct checkpoint_ruling *checkpoint;
		json_t *event;
		int signal;
	};
};

/* A zeroed observer hears nothing. `tell` runs within the call that adds to the result, and so under the
 * caller's lock. What a full list leaves out is not told. */
struct run_observer {
	void (*tell)(void *context, const struct run_facts *run, const struct run_news *news);
	void *context;
};

#endif

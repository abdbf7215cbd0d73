/* The launch stream: all that a prover says, but for the records of the GPU and the host. */
#ifndef WARPGUARD_EVIDENCE_EVENT_H
#define WARPGUARD_EVIDENCE_EVENT_H

#include "analysis/graph.h"
#include "model/facts.h"
#include "wire/trace.h"

enum event_kind {
	EVENT_BEGIN,       /* the first, once */
	EVENT_PROCESS,     /* a process begins to use the GPU */
	EVENT_SITE,        /* before any launch that names it */
	EVENT_KERNEL,      /* before any launch or GPU record that names it */
	EVENT_LAUNCH,      /* of every kind, in order, and before the GPU records that follow from it */
	EVENT_UNLOAD,      /* after the kernels' launches */
	EVENT_GAP,         /* something may have run where the prover could not see it */
	EVENT_PROCESS_END, /* after all its records */
	EVENT_END,         /* the last, once */
};

/* A module whose control flow the host stream records. */
struct host_module {
	struct module_facts facts;
	struct sha256 digest;
};

struct begin_event {
	enum level level;
	const char *version; /* of the prover */
	size_t argument_count;
	const char *const *arguments; /* the command */
	size_t host_module_count;
	const struct host_module *host_modules;
};

struct kernel_event {
	uint32_t number;
	struct kernel_facts facts;
	unsigned outcome; /* as the prover's report has it, with its reason */
	const char *reason;
	bool traced;
	size_t place_count;
	const struct section_place *places;
	struct slice graph; /* empty unless the model is being learned, or lacks it */
};

/* It borrows all that it points to. */
struct event {
	enum event_kind kind;
	uint32_t process; /* counted from 1; 0 if it belongs to none */
	union {
		struct begin_event begin;
		struct {
			int pid;
			const char *name;
		} started;
		struct {
			uint32_t number; /* counted from 0 */
			struct site_facts facts;
		} site;
		struct kernel_event kernel;
		struct launch launch;
		struct {
			uint32_t first;
			uint32_t count;
		} unload;
		struct {
			int pid;
			const char *reason;
		} gap;
		struct {
			int workload_exit;   /* -1 if it is not known */
			const char *failure; /* why the prover gave up; empty if it did not */
		} end;
	};
};

/* Appends it. A NULL string is written as an empty one. */
void event_encode(const struct event *event, struct buffer *out);

/* Holds the arrays of the event that was decoded last. Zeroed, it is empty. */
struct event_room {
	ARRAY_OF(const char *) arguments;
	ARRAY_OF(struct host_module) host_modules;
	ARRAY_OF(struct section_place) places;
};

/* Takes the first event off `bytes`. It borrows from them, and from the room. */
bool event_decode(struct slice *bytes, struct event_room *room, struct event *event, struct error *err);
void event_room_free(struct event_room *room);

#endif

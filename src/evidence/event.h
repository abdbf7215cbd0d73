/* The launch stream: all that a prover says, but for the records of the GPU and the host. */
#ifndef WARPGUARD_EVIDENCE_EVENT_H
#define WARPGUARD_EVIDENCE_EVENT_H

#include "evidence/epoch.h"
#include "gpu/analysis/graph.h"
#include "gpu/rewrite/changed_code.h"
#include "gpu/rewrite/failed_check.h"
#include "host/rules/fault.h"
#include "model/facts.h"
#include "wire/trace.h"

enum event_kind {
	EVENT_BEGIN,       /* the first, once */
	EVENT_PROCESS,     /* a process begins to use the GPU, or to be traced */
	EVENT_SITE,        /* before any launch that names it */
	EVENT_KERNEL,      /* before any launch or GPU record that names it */
	EVENT_LAUNCH,      /* of every kind, in order, and before the GPU records that follow from it */
	EVENT_UNLOAD,      /* after the kernels' launches */
	EVENT_GAP,         /* something may have run where the prover could not see it */
	EVENT_PROCESS_END, /* after all its records */
	EVENT_END,         /* the last, once */
	/* The host is traced. Once, before any process. Each process then tells of its program, traced or
	 * not, in an EVENT_HOST_MODULE. After an exec it is another process. */
	EVENT_HOST_BEGIN,
	EVENT_HOST_MODULE,     /* before any host record that names a place of it */
	EVENT_HOST_UNLOAD,     /* after them all */
	EVENT_HOST_TARGET,     /* before any host record that goes there */
	EVENT_HOST_THREAD,     /* before its stream's first frame */
	EVENT_HOST_THREAD_END, /* after its last */
	EVENT_HOST_GPU, /* the process begins to use the GPU, which its EVENT_PROCESS then does not say */
	/* A checkpoint's work has finished. After all that the process had recorded by then. */
	EVENT_FINISHED,
	/* A library that is not to be traced was loaded. One file is told once in a run, however many
	 * processes load it. */
	EVENT_HOST_LIBRARY,
	EVENT_LAUNCHES, /* stands for an EVENT_LAUNCH of each of the process's next records */
	/* Checks have failed. Before the end of any checkpoint that follows their kernels, and of their
	   process. */
	EVENT_FAILED_CHECKS,
	EVENT_REFUSED, /* the prover's model does not allow a launch, and the driver never heard of it */
	/* At level check, a transfer that the prover's graphs did not allow. It comes before any checkpoint
	 * that finishes after the transfer, and belongs to no process. */
	EVENT_HOST_FAULT,
	EVENT_HOST_UNTOLD,  /* at the end, the number of such violations that had no event */
	EVENT_EPOCH,        /* the first of each epoch but epoch 0 */
	EVENT_EPOCH_END,    /* the last of each epoch but the last */
	EVENT_CRASH,        /* a process, recorded or not, died of a crash */
	EVENT_CODE_READ,    /* what a process has read back of its loaded code, since it last told */
	EVENT_CODE_CHANGED, /* some of that was not as it should be. Neither event has a process's number */
};

/* A module whose control flow the host stream records. */
struct host_module {
	struct module_facts facts;
	struct sha256 digest;
};

enum { NAME_LIMIT = 255 }; /* the bytes of a workload's or a host's name */

struct begin_event {
	enum level level;
	const char *version; /* of the prover */
	size_t argument_count;
	const char *const *arguments; /* the command */
	size_t host_module_count;
	const struct host_module
		*host_modules; /* those measured before the start; each is told again as it loads */
	bool enforces;         /* the prover stops the run at a violation */
	const char *name;      /* of the workload. This and the next are NULL in version 1. */
	const char *hostname;
	int64_t time; /* see evidence/epoch.h */
};

/* A process's program, or a shared object that was to be traced. The verifier asks its own model whether that
 * is a changed binary, a program that may run untraced, or a gap. An untraced one may be of process 0. */
struct host_module_event {
	struct host_module module; /* its digest is zero if it was not measured */
	int pid;                   /* only for process 0 */
	bool is_program;
	const char *untraced; /* why it is not traced; empty if it is, and then the rest holds */
	uint64_t bias;        /* what was added to its addresses */
	uint32_t first_place;
};

enum library_origin {
	ORIGIN_ORDINARY,
	ORIGIN_GENERATED, /* its name shows that it was compiled at run time */
	ORIGIN_SYSTEM,    /* glibc, the loader or the driver, where the system keeps them */
	ORIGIN_REWRITTEN, /* it was told before, and its file has been written since */
};

/* This event belongs to no process: the one that loaded it may have ended while it was measured. */
struct host_library_event {
	struct host_module module; /* its digest is zero if it was not measured */
	int pid;
	enum library_origin origin;
};

struct host_target_event {
	uint64_t address;
	enum target_kind kind;
	struct module_facts module; /* its strings are empty if it lies in none */
	uint64_t offset;            /* the address in that module */
	struct slice names;         /* as from outline_describe() */
	struct host_symbol symbol;
};

/* A forked child's first thread begins with the stack that the parent's had at its MARK_FORK, whose frame
 * must come before this. The child's modules are told again before its first frame, with the places that
 * they had, and so are the targets that it goes to. */
struct host_thread_event {
	uint32_t stream; /* counted from 0 in each process, and never used again */
	uint32_t thread; /* its id in the operating system */
	uint32_t parent; /* the process that forked, or 0 */
	uint32_t fork;
};

/* Of each spot it holds the address, the module, the digest, the offset and the kind, and the target's
 * symbol. */
struct host_fault_event {
	int pid;
	const struct host_deviation *deviation;
};

struct kernel_event {
	uint32_t number;
	struct kernel_facts facts;
	unsigned outcome; /* as the prover's report has it, with its reason */
	const char *reason;
	bool traced;
	size_t place_count;
	const struct section_place *places;
	struct slice graph;   /* empty unless the model is being learned, or lacks it */
	struct slice checks;  /* as from rewrite_checks(); or at a tracing level, its list of codes */
	struct slice sources; /* see evidence/source_map.h; at most one kernel of a load has its image's */
};

/* A check's record may come before it is counted, later or never. */
struct failed_checks_event {
	uint64_t total; /* at least so many have failed in the process */
	bool has_record;
	struct failed_check record;
};

/* How far a process had come when the epoch began. */
struct process_progress {
	uint64_t next_launch;
	uint64_t failed_checks;
	uint64_t failure_records;
	uint32_t sites;
	bool faulted;
};

/* An event borrows all that it points to. */
struct event {
	enum event_kind kind;
	uint32_t process; /* counted from 1; 0 if it belongs to none */
	union {
		struct epoch_event epoch;
		struct epoch_end_event epoch_end;
		struct begin_event begin;
		struct {
			int pid;
			const char *name;
			struct process_progress progress; /* only if the process is restated */
		} started;
		struct {
			uint32_t number; /* counted from 0 */
			struct launch_site_facts facts;
		} site;
		struct kernel_event kernel;
		struct launch launch;  /* a refused one has only its site, its kernel and its shape */
		struct slice launches; /* see evidence/launches.h */
		struct failed_checks_event failed;
		uint64_t finished; /* the number of the checkpoint's launch record */
		struct {
			size_t count;
			const char *const *names; /* of the shared objects that were asked for */
		} host_begin;
		struct host_module_event host_module; /* an unload has only its first place */
		struct host_library_event host_library;
		struct host_target_event host_target;
		struct host_fault_event host_fault;
		uint64_t untold_faults;
		struct host_thread_event host_thread; /* an end has only its stream */
		struct {
			uint32_t first;
			uint32_t count;
		} unload;
		struct {
			int pid;
			const char *reason;
		} gap;
		struct {
			int pid;
			int signal;
		} crash;
		struct {
			struct code_tally tally;
			const char *missed; /* why some was not read; else empty */
		} code_read;
		struct {
			int pid;
			struct kernel_facts function; /* it has no identity */
			struct changed_code where;
		} code_changed;
		struct {
			int workload_exit;   /* -1 if it is not known */
			const char *failure; /* why the prover gave up; empty if it did not */
			int64_t time;
		} end;
	};
	/* The event repeats what an earlier epoch told, for a verifier that has not seen that. A restated
	 * EVENT_LAUNCH is a checkpoint that has not finished, and follows so many synchronisations. */
	bool is_restated;
	uint64_t synchronisations;
};

/* Appends the event. A NULL string is written as an empty one. */
void event_encode(const struct event *event, struct buffer *out);

/* Counts the failed checks that an event tells of, and gives how many are new. */
uint64_t progress_count_failures(struct process_progress *progress, const struct failed_checks_event *event);

/* Holds the arrays of the event that was decoded last. A zeroed room is empty. */
struct event_room {
	ARRAY_OF(const char *) arguments;
	ARRAY_OF(struct host_module) host_modules;
	ARRAY_OF(struct section_place) places;
	ARRAY_OF(struct epoch_range) ranges;
	struct host_deviation deviation;
};

/* Takes the first event off `bytes`. It borrows from them, and from the room. */
bool event_decode(struct slice *bytes, struct event_room *room, struct event *event, struct error *err);
void event_room_free(struct event_room *room);

#endif

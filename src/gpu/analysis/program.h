/* A cubin's code as functions, branches, sites and calls, with each site's outcome.
 * Places inside a section are instruction indexes unless a name says `offset`. */
#ifndef WARPGUARD_GPU_ANALYSIS_PROGRAM_H
#define WARPGUARD_GPU_ANALYSIS_PROGRAM_H

#include "formats/cubin.h"
#include "gpu/analysis/coverage.h"
#include "gpu/sass/registers.h"
#include "gpu/sass/transfer.h"

#define NO_FUNCTION UINT32_MAX

/* A stretch of one of the program's arrays. */
struct run {
	uint32_t first;
	uint32_t count;
};

#define FOR_RUN(i, run) for (uint32_t i = (run).first; (i) < (run).first + (run).count; (i)++)

struct edge {
	uint32_t to;
	uint32_t from;
};

struct site {
	uint32_t function;
	uint32_t index;
	enum site_kind kind;
	struct transfer transfer;
	bool is_branch;     /* a CALL that stays in its function */
	struct run targets; /* the functions that a call is allowed, or a jump's places */
	struct run wide;    /* if not empty, a call's set before it was narrowed */
	struct run unseen;  /* the targets that seen.h took out; the others follow them */
	struct run reach;   /* if not empty, all that a call may enter: see reach.h */
	enum target_source target_source;
	enum outcome outcome;
	const char *reason;
	bool proven; /* whatever its outcome becomes */
};

struct function {
	const char *name;
	uint32_t symbol;  /* 0 if it has none */
	uint32_t section; /* 0 if the driver provides it, as it does vprintf */
	uint32_t begin;
	uint32_t end;
	bool is_kernel;
	bool address_taken; /* in a linked image */
	bool called_indirectly;
	bool never_returns;
	bool has_subroutines;   /* it calls into its own body, and its returns are edges back */
	bool escapes;           /* it may have callers that we do not know */
	bool calls_blindly;     /* it, or a function that it is allowed to reach, has a blind call */
	const char *irregular;  /* why its control flow cannot be trusted, or NULL */
	uint64_t frames;        /* bytes on its deepest path of allowed calls, with no function twice */
	struct registers keeps; /* a caller's proof rests on these staying out of memory while it runs */
	struct run sites;
	struct run edges;   /* sorted by `to` */
	struct run callers; /* sites */
	uint32_t group;
	uint32_t slot; /* where constant bank 4 holds its address, if a set was taken from there */
	uint32_t code; /* as in struct seen_site, if one of its sites is narrowed */
};

/* Functions that can all call one another. Groups are ordered callees first. */
struct group {
	struct run members;
	bool recursive;
	struct registers writes;  /* by the members and all that they call; not kept for kernels */
	struct registers changes; /* likewise, but for what a standard call is meant to restore */
};

struct program {
	const struct cubin *cubin;
	const struct generation *generation;
	bool linked;
	ARRAY_OF(struct function) functions; /* by section and place; the driver's come last */
	uint32_t own_function_count;
	uint32_t *function_of_symbol;
	ARRAY_OF(struct site) sites;
	ARRAY_OF(struct edge) edges;
	ARRAY_OF(uint32_t) targets;
	uint32_t *callers;
	ARRAY_OF(struct group) groups;
	uint32_t *members;
};

/* A site that needs a check comes out `protectable`. The program borrows the cubin. */
bool program_analyse(struct program *program, const struct cubin *cubin, struct error *err);
void program_free(struct program *program);

static inline struct instruction program_word(const struct program *program, const struct function *function,
                                              uint32_t index)
{
	return instruction_at(program->cubin->elf.sections[function->section].bytes, index);
}

static inline bool site_is_call(const struct site *site)
{
	return site->kind == SITE_INDIRECT_CALL || (site->kind == SITE_DIRECT_CALL && !site->is_branch);
}

/* A call whose callees we do not know may do anything. */
static inline bool site_is_blind_call(const struct site *site)
{
	return site_is_call(site) && site->targets.count == 0 && site->outcome != OUTCOME_FIXED_EDGE;
}

/* Whether a call must keep to the standard convention. The compiler may choose another for a callee in the
 * caller's own section. */
static inline bool site_is_standard_call(const struct site *site)
{
	return site->kind == SITE_INDIRECT_CALL || site->transfer.absolute;
}

static inline bool site_calls_through_slots(const struct site *site)
{
	return site->transfer.absolute && site->target_source == TARGETS_TABLE;
}

static inline bool site_is_narrowed(const struct site *site)
{
	return site->unseen.count > 0;
}

/* A copy whose targets are those that pass its check. */
static inline struct site site_as_checked(const struct site *site)
{
	struct site checked = *site;

	if (site_is_narrowed(site))
		checked.targets = (struct run){site->unseen.first + site->unseen.count,
		                               site->targets.count - site->unseen.count};
	return checked;
}

/* The functions that a site may enter; none for a return or a jump. */
static inline struct run site_callees(const struct site *site)
{
	if (site->reach.count)
		return site->reach;
	if (site->wide.count)
		return site->wide;
	return site_is_call(site) ? site->targets : (struct run){0, 0};
}

static inline void site_decide(struct site *site, enum outcome outcome, const char *reason)
{
	site->outcome = outcome;
	site->reason = reason;
	site->proven |= outcome == OUTCOME_PROVEN;
}

/* A whole program's copy of a function is called $kernel$name. This is the name alone. */
const char *function_plain_name(const struct function *function);

/* The function that holds a place, or NO_FUNCTION. */
uint32_t program_function_at(const struct program *program, uint32_t section, uint64_t index);
/* The function that starts at a byte offset, or NO_FUNCTION. */
uint32_t program_entry_at(const struct program *program, uint32_t section, uint64_t offset);
const struct site *program_site_at(const struct program *program, const struct function *function,
                                   uint32_t index);
struct run program_edges_to(const struct program *program, const struct function *function, uint32_t index);
/* Whether control can pass from the instruction to the next one. */
bool program_falls_through(const struct program *program, const struct function *function, uint32_t index);
/* The relocation of an instruction, or NULL. */
const struct relocation *program_relocation(const struct program *program, const struct function *function,
                                            uint32_t index);

/* `flags` has one entry for each group. These functions also flag every group that a flagged one calls, or is
 * called by. */
void spread_to_callees(const struct program *program, bool *flags);
void spread_to_callers(const struct program *program, bool *flags);

/* What the driver's functions read, and what they do not preserve. */
struct registers driver_function_reads(void);
struct registers driver_function_writes(void);

#endif

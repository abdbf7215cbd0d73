/* What a model knows of host code: the graphs of modules, by digest, and the programs that may run untraced.
 * A name is a file's name, with no folder. Any number of threads may call all of these at once. */
#ifndef WARPGUARD_MODEL_HOST_H
#define WARPGUARD_MODEL_HOST_H

#include "model/model.h"

enum { SMALL_CODE_SIZE = 4 << 20 };

enum host_use {
	USE_AS_PROGRAM, /* `attest` traces every process that executes it */
	USE_AS_LIBRARY, /* `attest` traces it if `--host` names it */
	USE_IF_SMALL,   /* as a library, if it has at most SMALL_CODE_SIZE of code */
};

enum host_addition {
	ADDITION_MADE,
	ADDITION_LEFT_OUT, /* it cannot be traced, or is not small; the error says which, and why */
	ADDITION_FAILED,   /* its graph could not be written */
};

/* These two take effect at once, and model_save() makes them last. A file whose digest the model has is not
 * analysed again. `path` is kept for people to read. Errors do not repeat it. */
enum host_addition model_add_host(struct model *model, const char *name, const char *path, struct slice file,
                                  enum host_use use, struct error *err);
/* Does nothing if the model lists the name already, or has a traced program of that name. */
bool model_list_untraced(struct model *model, const char *name, struct error *err);

/* In the order in which they are tried. */
enum host_standing {
	STANDING_KNOWN,       /* it has this digest's graph, under any name */
	STANDING_OTHER_BUILD, /* it has this name, with other digests only */
	STANDING_UNTRACED,    /* it lets a program of this name run untraced */
	STANDING_UNKNOWN,
};

/* `digest` is module_digest()'s, or NULL if the file has none. For a program, only the model's traced
 * programs count as known, and one whose graph the model merely has is STANDING_UNTRACED. A library is never
 * that. */
enum host_standing model_find_host(const struct model *model, const char *name, const struct sha256 *digest,
                                   bool is_program);
/* The digest of one module of this name, for messages. False if it has none. */
bool model_host_digest(const struct model *model, const char *name, struct sha256 *digest);
/* Whether it has any traced program. A model from before host tracing has none. */
bool model_has_host_program(const struct model *model);
bool model_has_host_like(const struct model *model,
                         bool (*is_like)(const char *name, const char *path, const void *context),
                         const void *context);

/* Appends the bytes for host_graph_decode(). Fails if the digest is unknown, or its file missing or damaged.
 */
bool model_read_host_graph(const struct model *model, const struct sha256 *digest, struct buffer *graph,
                           struct error *err);

#endif

/* Cubins that ptxas made, and twins, kept on disk under a digest of all that went into them. */
#ifndef WARPGUARD_AGENT_CACHE_H
#define WARPGUARD_AGENT_CACHE_H

#include "base/buffer.h"
#include "base/error.h"
#include "base/sha256.h"

enum cache_kind { CACHED_CUBIN, CACHED_TWIN, CACHE_KIND_COUNT };

struct cache_key {
	enum cache_kind kind;
	struct sha256 digest;
};

struct cache_entry {
	struct slice file; /* for file_unmap() */
	struct slice code;
	struct slice log;
};

/* $XDG_CACHE_HOME/warpguard or ~/.cache/warpguard, to free; NULL if neither variable is set. */
char *cache_default_folder(void);

/* Makes the folder and its parents, and checks that it can be written. */
bool cache_prepare(const char *folder, struct error *err);

/* False for an entry that is missing, damaged, of another version, or not the user's own. */
bool cache_map(const char *folder, const struct cache_key *key, struct cache_entry *entry);
/* The same, and appends it. */
bool cache_read(const char *folder, const struct cache_key *key, struct buffer *code, struct buffer *log);
bool cache_write(const char *folder, const struct cache_key *key, struct slice code, struct slice log,
                 struct error *err);

#endif

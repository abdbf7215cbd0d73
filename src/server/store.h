/* Keeps each session and its result, in SQLite. Any number of threads may call it at once. Errors name the
 * file. */
#ifndef WARPGUARD_SERVER_STORE_H
#define WARPGUARD_SERVER_STORE_H

#include "server/result.h"

struct result_store;

/* For a server: makes the file if there is none. Sessions that a dead server left open read as incomplete. */
struct result_store *result_store_open(const char *path, struct error *err);
void result_store_close(struct result_store *store);

/* Both return once it is on the disk. */
bool result_store_begin(struct result_store *store, const struct session_facts *session, struct error *err);
bool result_store_finish(struct result_store *store, const struct session_facts *session,
                         const struct session_result *result, struct error *err);

#endif

/* Ed25519 keys, in PEM files. Errors name the file. */
#ifndef WARPGUARD_EVIDENCE_KEY_H
#define WARPGUARD_EVIDENCE_KEY_H

#include "base/error.h"

struct key;

/* With no path, the user's own key, which is made on first use. */
struct key *key_open(const char *path, struct error *err);
void key_free(struct key *key);

#endif

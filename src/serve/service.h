/* The remote verifier: takes provers' connections, and judges each one's run on a thread of its own. */
#ifndef WARPGUARD_SERVE_SERVICE_H
#define WARPGUARD_SERVE_SERVICE_H

#include "evidence/key.h"
#include "serve/log.h"
#include "serve/metrics.h"
#include "wire/trace.h"

/* The service borrows all that its options point to. */
struct service_options {
	const struct key *key;
	const char *const *trust_paths;
	size_t trust_count;
	const char *const *model_folders;
	size_t model_count;
	const char *store_path;
	enum level least_level;
	unsigned most_sessions;
	unsigned budget;         /* in MiB, for the readers that hold more than EVIDENCE_KEPT_BYTES */
	unsigned timeout;        /* in milliseconds */
	unsigned token_lifetime; /* in seconds; 0 chooses one for each token */
	unsigned token_profile;  /* an enum token_profile */
	struct metrics *metrics;
	struct outbox *log;
};

struct service;

struct service *service_open(const struct service_options *options, struct error *err);
/* Ends the open sessions as incomplete. `service` may be NULL. */
void service_close(struct service *service);

/* Takes over the socket, also if it fails. */
bool service_listen(struct service *service, int listener, struct error *err);
/* This also hands over the sessions that can be resumed: their provers are told to dial again. */
void service_stop_listening(struct service *service);
bool service_is_idle(struct service *service);

/* Reads the trusted keys and the models again, ends the sessions of keys that were withdrawn, and logs how it
 * went. No failure keeps a withdrawn key trusted. */
void service_reload(struct service *service);

#endif

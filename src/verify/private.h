/* What the files that implement verify/verifier.h share. */
#ifndef WARPGUARD_VERIFY_PRIVATE_H
#define WARPGUARD_VERIFY_PRIVATE_H

#include "verify/epochs.h"
#include "verify/processes.h"

struct verifier {
	struct verify_context context;
	struct seen_processes processes; /* the verifier owns the parts that this points to */
	struct seen_epochs epochs;
	struct ring_crew ring_crew;
	struct event_room room;
	struct run_result *ignored; /* NULL until it is needed as the context's `aside` */
	bool began;
	bool ended;
};

#endif

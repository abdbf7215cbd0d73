/* Answers monitors on a socket, from the rulings of the embedded or the remote verifier. It has a thread of
 * its own, and none of these calls waits for a monitor. */
#ifndef WARPGUARD_AGENT_GATE_H
#define WARPGUARD_AGENT_GATE_H

#include "base/error.h"
#include "verify/checkpoint.h"

struct gate;

/* Binds the socket, before the workload starts and while the agent still has one thread. */
struct gate *gate_open(const char *path, struct error *err);
bool gate_start(struct gate *gate, struct error *err);
/* Denies whoever still waits, and removes the socket. */
void gate_close(struct gate *gate);

/* Any thread may use it. */
struct checkpoint_sink gate_sink(struct gate *gate);

#endif

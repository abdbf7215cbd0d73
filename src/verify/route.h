/* A kernel's graph, laid out for replay at one level, for the cubin that one prover loaded. */
#ifndef WARPGUARD_VERIFY_ROUTE_H
#define WARPGUARD_VERIFY_ROUTE_H

#include "analysis/graph.h"
#include "wire/trace.h"

struct route;

/* Borrows the graph. Fails if the places do not fit it. */
struct route *route_new(const struct graph *graph, enum level level, const struct section_place *places,
                        size_t place_count, struct error *err);
void route_free(struct route *route);

#endif

/* The keyed function that binds a return address to a context, as SASS and in C.
 *
 *   token = fold(fold(context + high * k3, k1) ^ low, k2) ^ k0
 *
 * fold(x, k) is the two halves of the 64-bit product, XORed. docs/checks.md gives its strength. */
#ifndef WARPGUARD_REWRITE_TOKEN_H
#define WARPGUARD_REWRITE_TOKEN_H

#include "rewrite/rewrite.h"
#include "sass/emit.h"

/* The holes that stubs leave. The last two are relocations against the symbol in their argument. */
enum hole_kind {
	HOLE_RING_LOW,
	HOLE_RING_HIGH,
	HOLE_TRACE_LOW,
	HOLE_TRACE_HIGH,
	HOLE_COUNTERS_LOW,
	HOLE_COUNTERS_HIGH,
	HOLE_IMAGE,
	HOLE_KERNEL, /* its argument is a record's tag, with the kernel's index in the list */
	HOLE_KEY,
	HOLE_SYMBOL_LOW,
	HOLE_SYMBOL_HIGH
};

uint32_t hole_value(const struct binding *binding, struct hole hole);

/* `high` is RZ for an offset into the section. Uses the pair `work`; `to` may be its first. */
void emit_token(struct assembler *as, unsigned to, unsigned work, unsigned context, struct source low,
                unsigned high);

uint32_t token_of(const struct binding *binding, uint32_t context, uint64_t address);

#endif

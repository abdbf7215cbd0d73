/* A quick hash for tables. It withstands no attacker. */
#ifndef WARPGUARD_BASE_MIX_H
#define WARPGUARD_BASE_MIX_H

#include <stdint.h>

/* The hash of a sequence that ends in `value`, from the hash of what comes before. */
static inline uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return (hash ^ hash >> 32) + 1;
}

static inline uint64_t mix_text(const char *text)
{
	uint64_t hash = 0;

	for (; *text; text++)
		hash = mix(hash, (unsigned char)*text);
	return hash;
}

#endif

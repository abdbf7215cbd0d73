/* The evidence target's input is an evidence file whose salt holds these choices. */
#ifndef WARPGUARD_TESTS_FUZZ_EVIDENCE_INPUT_H
#define WARPGUARD_TESTS_FUZZ_EVIDENCE_INPUT_H

#include "evidence/format.h"
#include "evidence/reader.h"

enum {
	SALT_MODEL, /* counts the recordings' models, by name, from 1; any other is the lenient one */
	SALT_FLAGS,
};

enum { KEEPS_ITS_SEALS = 1, MAKES_A_PAGE = 2 };

#endif

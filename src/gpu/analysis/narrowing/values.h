/* What can be said of an address in a register: its low 32 bits, as a sum. */
#ifndef WARPGUARD_GPU_ANALYSIS_NARROWING_VALUES_H
#define WARPGUARD_GPU_ANALYSIS_NARROWING_VALUES_H

#include "gpu/analysis/dataflow.h"
#include "gpu/sass/addressing.h"

enum value_shape {
	VALUE_NUMBER, /* `number` */
	VALUE_BASED,  /* `number` more than `reg` held before the instruction at `index` */
	VALUE_OTHER,  /* `number` is still its constant part */
};

struct value {
	enum value_shape shape;
	uint32_t number;
	uint32_t index;
	uint16_t reg;
	uint32_t symbol; /* of the data whose address is one of its terms, or 0 */
	/* Values with one fingerprint are equal, or are an object's generic address and its offset in shared
	 * or local memory. */
	uint32_t fingerprint;
};

/* Evaluates in one function. */
struct evaluator {
	struct dataflow *flow;
	const struct function *function;
};

/* The value of a register before an instruction. */
struct value value_before(const struct evaluator *evaluator, uint32_t index, unsigned reg);
/* The value that one of dataflow_definitions() gives. It is based on no register unless it is a sum. */
struct value value_defined(const struct evaluator *evaluator, const struct origin *definition);

/* Whether a definition is a load from memory, and from which address. */
bool value_is_loaded(const struct evaluator *evaluator, const struct origin *definition,
                     struct value *address);

#endif

/* Strange code in a sound cubin: through the decoder, the analysis and the assembler. */
#include "instructions.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
	uint64_t state = seed;

	(void)most;
	for (uint32_t left = 1 + below(&state, 3); left; left--)
		change_code(data, size, &state);
	return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice bytes = {data, size};
	struct cubin cubin;
	struct error err;
	uint64_t sum = 0;
	bool opened = cubin_open(&cubin, bytes, &err) && generation_of(cubin.sm);

	for (uint32_t s = 0; opened && s < cubin.elf.section_count; s++) {
		struct slice code = cubin.elf.sections[s].bytes;

		for (uint32_t i = 0; cubin_is_code(&cubin, s) && i < code.size / INSTRUCTION_SIZE; i++) {
			struct instruction word = instruction_at(code, i);

			sum = mix(sum, word.low);
			require_round_trip(generation_of(cubin.sm), word, i, (uint32_t)(sum >> 40));
		}
	}
	cubin_close(&cubin);
	/* One way for each input is quicker than all four. */
	if (below(&sum, 2))
		(void)require_sound_hardening(bytes, below(&sum, 2) ? PROFILE_FULL : PROFILE_DEFAULT);
	else
		rewrite_free(require_sound_tracing(bytes, below(&sum, 2) ? LEVEL_BLOCK : LEVEL_FUNCTION));
	return 0;
}

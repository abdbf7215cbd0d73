/* Host programs, libraries, objects and archives, also inside zip files and compressed data. */
#include "containers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice file = {data, size};
	struct error err = {0};
	struct elf elf;

	if (explained(elf_open(&elf, file, &err), &err)) {
		REQUIRE(elf.extent <= size);
		for (uint32_t i = 0; i < elf.section_count; i++) {
			touch_text(elf.sections[i].name);
			touch(elf.sections[i].bytes);
		}
		elf_close(&elf);
	}
	harden(file, search(file));
	return 0;
}

/* Code as a context has it: a copy of the cubin, with its relocations applied. Also the runtime's kernel that
 * reads such code. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "fake.h"
#include "formats/cubin.h"
#include "runtime/readings/sum.h"
#include "wire/code_map.h"

/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter): the signatures are the driver's */
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { WORD = 16 };

static unsigned char *address_of(const struct object *copy, uint32_t index)
{
	Elf64_Sym symbol = symbol_of(copy, index);

	return (unsigned char *)copy->image + section_of(copy, symbol.st_shndx).sh_offset + symbol.st_value;
}

/* A call's target is not where a GPU has it, but within the same bits. */
static void relocate(const struct object *copy, unsigned char *place, Elf64_Rela entry)
{
	uint64_t address =
		(uintptr_t)address_of(copy, (uint32_t)ELF64_R_SYM(entry.r_info)) + (uint64_t)entry.r_addend;
	uint32_t type = ELF64_R_TYPE(entry.r_info);

	if (type == RELOCATION_ADDRESS)
		memcpy(place, &address, sizeof(address));
	else if (type == RELOCATION_LOW || type == RELOCATION_HIGH)
		memcpy(place + 4, (const char *)&address + (type == RELOCATION_HIGH ? 4 : 0), 4);
	else if (type == RELOCATION_CALL || type == RELOCATION_SPLIT_CALL)
		memcpy(place + 2, &address, sizeof(address));
}

static void relocate_all(const struct object *copy)
{
	Elf64_Shdr table;

	for (size_t i = 1; (table = section_of(copy, i)).sh_type != SHT_NULL; i++) {
		Elf64_Shdr section = section_of(copy, table.sh_info);

		if ((table.sh_type != SHT_REL && table.sh_type != SHT_RELA) ||
		    !(section.sh_flags & SHF_ALLOC))
			continue;
		for (size_t at = 0; at < table.sh_size; at += table.sh_entsize) {
			Elf64_Rela entry = {0};

			memcpy(&entry, copy->image + table.sh_offset + at, table.sh_entsize);
			relocate(copy, (unsigned char *)copy->image + section.sh_offset + entry.r_offset,
			         entry);
		}
	}
}

/* As driver 580 does on sm_90, with a branch to nowhere. */
static void divert_barriers(const struct object *copy)
{
	static const uint64_t branch[] = {0x0000000800e47947, 0x000fea0003800000};
	Elf64_Shdr section;

	for (size_t i = 1; (section = section_of(copy, i)).sh_type != SHT_NULL; i++)
		for (size_t at = 0; section.sh_flags & SHF_EXECINSTR && at < section.sh_size; at += WORD) {
			unsigned char *word = (unsigned char *)copy->image + section.sh_offset + at;

			if (word[0] == 0x92 && (word[1] & 0xf) == 0x9)
				memcpy(word, branch, sizeof(branch));
		}
}

/* Gives NULL unless the image is a cubin with a table of places. */
static struct object *copy_of(struct object *code)
{
	struct object *context = current_context()->link ? current_context()->link : current_context();
	struct object *copy = NULL;

	code = code->owner ? code->owner : code;
	if (memcmp(code->image, ELFMAG, SELFMAG) != 0 ||
	    !memmem(code->image, code->size, CODE_PLACES_NAME, sizeof(CODE_PLACES_NAME)))
		return NULL;
	lock_objects();
	do
		copy = object_next(copy, COPY, code);
	while (copy && copy->context != context);
	if (!copy) {
		copy = object_new(COPY, code);
		copy->context = context;
		/* The heap may lie in the first 4 GiB, where a GPU has no code. */
		copy->image = memcpy(
			mmap(NULL, code->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			code->image, code->size);
		copy->size = code->size;
		relocate_all(copy);
		divert_barriers(copy);
	}
	unlock_objects();
	return copy;
}

CUresult fake_loaded_address(void **address, void *code, const char *name)
{
	const struct object *copy = copy_of(code);
	uint32_t symbol = copy ? find_symbol(copy, name) : 0;

	if (symbol)
		*address = address_of(copy, symbol);
	return symbol ? DRIVER_OK : DRIVER_NOT_FOUND;
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
	return object_of(module, MODULE) ? fake_loaded_address((void **)address, module, name)
	                                 : INVALID_HANDLE;
}

CUresult cuLibraryGetGlobal(CUdeviceptr *address, size_t *size, CUlibrary library, const char *name)
{
	if (!object_of(library, LIBRARY))
		return INVALID_HANDLE;
	make_resident(object_of(library, LIBRARY));
	return fake_loaded_address((void **)address, library, name);
}

CUresult cuMemHostAlloc(void **host, size_t size, unsigned flags)
{
	struct object *memory;

	if (!is_relaxed_or_outside_captures())
		return CAPTURE_UNSUPPORTED;
	memory = object_new(PINNED, NULL);
	memory->context = current_context();
	*host = memory->name = malloc(size);
	return DRIVER_OK;
}

/* A GPU faults on an address that is not of this context. */
static bool is_resident(const struct read_job *job)
{
	const struct object *context = current_context()->link ? current_context()->link : current_context();

	for (const struct object *copy = NULL; (copy = object_after(copy, COPY));)
		if (copy->context == context && job->address - (uintptr_t)copy->image < copy->size)
			return !job->size || job->address % SUM_STEP == 0;
	return false;
}

CUresult read_code(unsigned blocks, CUstream stream, void **arguments)
{
	struct read_job *jobs = *(struct read_job **)arguments[0];
	const struct sum_key key = {*(uint64_t *)arguments[1], *(uint64_t *)arguments[2]};
	const struct object *object = object_of(stream, STREAM);

	if (!object || object->number != STREAM_NON_BLOCKING || object->owner != current_context())
		abort();
	for (struct read_job *job = jobs; job < jobs + blocks && !current_context()->is_full; job++) {
		const void *bytes = (const void *)(uintptr_t)job->address;

		if (!is_resident(job))
			abort();
		if (job->size)
			job->result[0] = sum_of(&key, bytes, job->size);
		else
			memcpy(job->result, bytes, sizeof(job->result));
	}
	((struct object *)stream)->is_full = current_context()->is_full;
	return DRIVER_OK;
}

CUresult fake_sum(uint64_t *sum, const void *key, const void *bytes, unsigned size)
{
	*sum = sum_of(key, bytes, size);
	return DRIVER_OK;
}

CUresult fake_fill_gpu(void)
{
	current_context()->is_full = true;
	return DRIVER_OK;
}

CUresult cuStreamQuery(CUstream stream)
{
	const struct object *object = object_of(stream, STREAM);

	if (is_torn_down())
		return DRIVER_DEINITIALIZED;
	if (!is_relaxed_or_outside_captures())
		return CAPTURE_UNSUPPORTED;
	if (!object)
		return INVALID_HANDLE;
	if (object->owner->outcome != DRIVER_OK && object->owner->outcome != DRIVER_NOT_READY)
		return object->owner->outcome;
	return object->is_full ? DRIVER_NOT_READY : DRIVER_OK;
}

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */

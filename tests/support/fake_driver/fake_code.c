/* Loading and launching. Like a lazy driver, it reads a library's image again long after the load. */
#include <elf.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fake.h"
#include "runtime/readings/sum.h"

#define SHAPE ((unsigned[]){grid_x, grid_y, grid_z, block_x, block_y, block_z, shared})

enum { MAX_FILE = 1 << 24 };

static size_t size_of(const unsigned char *image)
{
	Elf64_Ehdr header;
	uint64_t size;

	if (memcmp(image, "\x50\xed\x55\xba", 4) == 0) {
		memcpy(&size, image + 8, sizeof(size));
		return size < MAX_FILE ? 16 + size : 0;
	}
	if (memcmp(image, ELFMAG, SELFMAG) != 0)
		return strstr((const char *)image, ".version") ? strlen((const char *)image) : 0;
	memcpy(&header, image, sizeof(header));
	size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
	if (header.e_phoff > header.e_shoff)
		size = header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr);
	return size < MAX_FILE ? size : 0;
}

/* Names cannot be looked for in a fatbin whose first entry is a compressed cubin. */
static bool is_packed(const struct object *code)
{
	return code->size > 80 && memcmp(code->image, "\x50\xed\x55\xba", 4) == 0 && code->image[16] == 2 &&
	       memcmp(code->image + 32, "\0\0\0\0", 4) != 0;
}

static void write_image(const struct object *code, const char *path)
{
	FILE *out = fopen(path, "we");

	if (!out || fwrite(code->image, 1, code->size, out) != code->size || fclose(out) != 0)
		abort();
}

static void dump(const struct object *code, unsigned long number)
{
	const char *folder = getenv("FAKE_DUMP");
	char path[PATH_MAX];

	if (!folder)
		return;
	(void)snprintf(path, sizeof(path), "%s/%010d-%06lu", folder, (int)getpid(), number);
	write_image(code, path);
}

static CUresult load_reader(CUmodule *module, const char *text)
{
	const char *path = getenv("FAKE_READER");
	struct object *code = object_new(MODULE, NULL);

	wait_for_kernels();
	code->context = current_context();
	code->image = (const unsigned char *)text;
	code->size = strlen(text);
	if (path)
		write_image(code, path);
	*module = (CUmodule)code;
	return (CUresult)setting("FAKE_READER_ERROR", DRIVER_OK);
}

static CUresult load(enum kind kind, void *handle, const unsigned char *image)
{
	static atomic_ulong loads;
	unsigned long number = loads++;
	struct object *code;

	if (!handle || !image)
		return DRIVER_INVALID_VALUE;
	if (kind == MODULE && !current_context())
		return DRIVER_INVALID_CONTEXT;
	if (memcmp(image, "\xb1\x43\x62\x46", 4) == 0)
		memcpy(&image, image + 8, sizeof(image));
	if (!size_of(image) || number < setting("FAKE_REFUSE", 0))
		return INVALID_IMAGE;
	if (kind == MODULE || setting("FAKE_EAGER", 0))
		wait_for_kernels();
	code = object_new(kind, NULL);
	code->context = kind == MODULE ? current_context() : NULL;
	if (code->context && code->context->link)
		code->context = code->context->link;
	code->image = image;
	code->size = size_of(image);
	dump(code, number);
	*(void **)handle = code;
	return DRIVER_OK;
}

static CUresult load_file(enum kind kind, void *handle, const char *path)
{
	static unsigned char bytes[MAX_FILE];
	FILE *in = fopen(path, "re");

	if (!in)
		return NO_FILE;
	bytes[fread(bytes, 1, sizeof(bytes) - 1, in)] = 0;
	(void)fclose(in);
	return load(kind, handle, bytes);
}

/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter): the signatures are the driver's */
#pragma GCC diagnostic ignored "-Wunused-parameter"

CUresult cuModuleLoad(CUmodule *module, const char *path)
{
	return load_file(MODULE, module, path);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	if (image && *(const char *)image == '.' && strstr(image, READER_NAME))
		return load_reader(module, image);
	return load(MODULE, module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options,
                            void **values)
{
	for (unsigned i = 0; i < count; i++)
		if (options[i] == JIT_INFO_LOG_SIZE || options[i] == JIT_ERROR_LOG_SIZE)
			values[i] = NULL;
	return load(MODULE, module, image);
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *image, LIBRARY_PARAMETERS)
{
	return load(LIBRARY, library, image);
}

CUresult cuLibraryLoadFromFile(CUlibrary *library, const char *path, LIBRARY_PARAMETERS)
{
	return load_file(LIBRARY, library, path);
}

CUresult cuModuleUnload(CUmodule module)
{
	return object_free(object_of(module, MODULE));
}

CUresult cuLibraryUnload(CUlibrary library)
{
	return object_free(object_of(library, LIBRARY));
}

static CUresult find_by_name(void *handle, enum kind kind, struct object *code, const char *name)
{
	struct object *found = NULL;

	if (!code)
		return INVALID_HANDLE;
	if (!is_packed(code) && !memmem(code->image, code->size, name, strlen(name)))
		return DRIVER_NOT_FOUND;
	do
		found = object_next(found, kind, code);
	while (found && (!found->name || strcmp(found->name, name) != 0));
	if (!found) {
		found = object_new(kind, code);
		found->name = strdup(name);
		found->size = stack_asked(code, name);
	}
	*(void **)handle = found;
	return DRIVER_OK;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	return find_by_name(function, FUNCTION, object_of(module, MODULE), name);
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
	return find_by_name(kernel, KERNEL, object_of(library, LIBRARY), name);
}

/* It stands for any call that hands out a handle unseen, such as those that list an image's kernels. */
CUresult fake_find_behind_the_back(void **handle, void *owner, const char *name)
{
	return find_by_name(handle, object_of(owner, MODULE) ? FUNCTION : KERNEL, owner, name);
}

CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library)
{
	struct object *code = object_of(library, LIBRARY);
	struct object *found = NULL;

	if (!code)
		return INVALID_HANDLE;
	make_resident(code);
	do
		found = object_next(found, MODULE, code);
	while (found && found->context != current_context());
	if (!found) {
		found = object_new(MODULE, code);
		*found = (struct object){
			MODULE, 0, code, current_context(), .image = code->image, .size = code->size};
	}
	*module = (CUmodule)found;
	return DRIVER_OK;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel)
{
	const struct object *object = object_of(kernel, KERNEL);
	CUmodule module = NULL;

	(void)cuLibraryGetModule(&module, (CUlibrary)object->owner);
	return cuModuleGetFunction(function, module, object->name);
}

CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel, CUdevice device)
{
	make_resident(object_of(kernel, KERNEL)->owner);
	*value = 0;
	return DRIVER_OK;
}

static CUresult describe(const struct object *object, void *owner, const char **name)
{
	if (object && owner)
		*(void **)owner = object->owner;
	if (object && name)
		*name = object->name;
	return object ? DRIVER_OK : INVALID_HANDLE;
}

CUresult cuFuncGetModule(CUmodule *module, CUfunction function)
{
	return describe(object_of(function, FUNCTION), module, NULL);
}

CUresult cuFuncGetName(const char **name, CUfunction function)
{
	return describe(object_of(function, FUNCTION), NULL, name);
}

CUresult cuKernelGetLibrary(CUlibrary *library, CUkernel kernel)
{
	return describe(object_of(kernel, KERNEL), library, NULL);
}

CUresult cuKernelGetName(const char **name, CUkernel kernel)
{
	return describe(object_of(kernel, KERNEL), NULL, name);
}

/* An empty grid fails, as it does on a GPU. */
static CUresult launch(CUfunction function, const unsigned shape[7], CUstream stream, void **arguments)
{
	struct kernel_node params = {function, .arguments = arguments};

	memcpy(params.shape, shape, sizeof(params.shape));
	if (!object_of(function, FUNCTION) && !object_of(function, KERNEL))
		return INVALID_HANDLE;
	if (!shape[0])
		return DRIVER_INVALID_VALUE;
	if (strcmp(((const struct object *)function)->name, READER_NAME) == 0)
		return read_code(shape[0], stream, arguments);
	if (capture_launch(stream, &params))
		return DRIVER_OK;
	make_ready((const struct object *)function);
	if (arguments && setting("FAKE_BODIES", 1))
		stream_run(stream, (void (*)(void *))(uintptr_t)arguments[0], registered_memory());
	return DRIVER_OK;
}

static struct {
	const void *config;
	const void *attributes;
} last;

static CUresult launch_configured(const CUlaunchConfig *config, CUfunction function, void **arguments)
{
	last.config = config;
	last.attributes = config->attributes;
	return launch(function, config->shape, config->stream, arguments);
}

CUresult fake_last_configuration(const void **config, const void **attributes)
{
	*config = last.config;
	*attributes = last.attributes;
	return DRIVER_OK;
}

CUresult cuFuncSetBlockShape(CUfunction function, int x, int y, int z)
{
	return describe(object_of(function, FUNCTION), NULL, NULL);
}

CUresult cuFuncSetSharedSize(CUfunction function, unsigned bytes)
{
	return describe(object_of(function, FUNCTION), NULL, NULL);
}

CUresult cuLaunchKernel(LAUNCH_PARAMETERS, void **extra)
{
	return launch(function, SHAPE, stream, arguments);
}

CUresult cuLaunchKernel_ptsz(LAUNCH_PARAMETERS, void **extra)
{
	return launch(function, SHAPE, stream ? stream : (CUstream)STREAM_PER_THREAD, arguments);
}

CUresult cuLaunchCooperativeKernel(LAUNCH_PARAMETERS)
{
	return launch(function, SHAPE, stream, arguments);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra)
{
	return launch_configured(config, function, arguments);
}

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS *list, unsigned count, unsigned flags)
{
	CUresult result = DRIVER_OK;

	for (unsigned i = 0; i < count; i++)
		result |= launch(list[i].function, list[i].shape, list[i].stream, list[i].arguments);
	return result;
}

CUresult cuLaunch(CUfunction function)
{
	return launch(function, (unsigned[7]){1}, NULL, NULL);
}

CUresult cuLaunchGrid(CUfunction function, int width, int height)
{
	return launch(function, (unsigned[7]){(unsigned)width}, NULL, NULL);
}

CUresult cuLaunchGridAsync(CUfunction function, int width, int height, CUstream stream)
{
	return launch(function, (unsigned[7]){(unsigned)width}, stream, NULL);
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image)
{
	return load(MODULE, module, image);
}

CUresult fake_load_behind_the_back(CUmodule *module, const void *image)
{
	return load(MODULE, module, image);
}

CUresult cuLaunchCooperativeKernel_ptsz(LAUNCH_PARAMETERS)
{
	return launch(function, SHAPE, stream, arguments);
}

CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction function, void **arguments,
                               void **extra)
{
	return launch_configured(config, function, arguments);
}

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */

#include "runtime/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/build_id.h"
#include "runtime/driver_api.h"
#include "runtime/loader.h"
#include "runtime/module_role.h"
#include "runtime/session.h"
#include "runtime/table.h"
#include "runtime/unwind.h"

#define DELETED " (deleted)"

/* The loader's own counts. */
struct turnover {
	unsigned long long added;
	unsigned long long removed;
};

/* Asking the loader takes its lock, so we ask only after a call that may have changed the answer. */
static _Atomic uint64_t calls;
static _Atomic uint64_t calls_seen;
static atomic_uint closing;
static struct turnover seen;

struct eh_region module_segment_at(const struct module *module, uintptr_t address)
{
	for (size_t i = 0; i < module->segment_count; i++) {
		const Elf64_Phdr *segment = &module->segments[i];
		uintptr_t start = module->bias + segment->p_vaddr;

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_R) &&
		    address - start < segment->p_filesz)
			return (struct eh_region){{(const uint8_t *)start, segment->p_filesz}, start};
	}
	return (struct eh_region){.address = 0};
}

/* Only a PT_LOAD is mapped, so any other must lie in one. */
static struct eh_region region_of(const struct module *module, const Elf64_Phdr *segment)
{
	struct eh_region region = {.address = module->bias + segment->p_vaddr};
	struct eh_region around = module_segment_at(module, region.address);

	(void)slice_part(around.bytes, region.address - around.address, segment->p_filesz, &region.bytes);
	return region;
}

struct eh_region module_segment_of(const struct module *module, uint32_t type)
{
	for (size_t i = 0; i < module->segment_count; i++)
		if (module->segments[i].p_type == type)
			return region_of(module, &module->segments[i]);
	return (struct eh_region){.address = 0};
}

struct search {
	uintptr_t address;
	struct module *module;
};

static int test_module(struct dl_phdr_info *info, size_t size, void *argument)
{
	const struct search *search = argument;

	(void)size;
	*search->module = (struct module){info->dlpi_addr, info->dlpi_name ? info->dlpi_name : "",
	                                  info->dlpi_phdr, info->dlpi_phnum};
	return module_segment_at(search->module, search->address).bytes.size != 0;
}

bool module_find(uintptr_t address, struct module *module)
{
	return dl_iterate_phdr(test_module, &(struct search){address, module}) != 0;
}

static void read_build(const struct module *module, char build[BUILD_ID_HEX_SIZE])
{
	for (size_t i = 0; i < module->segment_count; i++)
		if (build_id_read(&module->segments[i], region_of(module, &module->segments[i]).bytes, build))
			return;
}

/* To free. */
static char *find_path(const struct module *module)
{
	char *path = module->path[0] ? realpath(module->path, NULL) : NULL;
	ssize_t length;

	if (module->path[0])
		return path ? path : session_must_have(strdup(module->path));
	path = session_must_have(calloc(1, PATH_MAX));
	length = readlink("/proc/self/exe", path, PATH_MAX - 1) - (ssize_t)strlen(DELETED);
	if (length > 0 && strcmp(path + length, DELETED) == 0)
		path[length] = 0;
	return path;
}

/* A library goes by the name that it was loaded under, which outlasts an update of the file behind it. */
static uint32_t introduce(const struct module *module)
{
	char build[BUILD_ID_HEX_SIZE] = "";
	struct attachments sent = {.text = NULL};
	char *path = find_path(module);
	struct reply reply;

	read_build(module, build);
	if (asprintf(&sent.text, "%s/%s/%s", build, basename(module->path[0] ? module->path : path), path) <
	    0)
		session_fail("out of memory");
	reply = session_call((struct request){.kind = REQUEST_MODULE}, &sent, NULL);
	attachments_free(&sent);
	free(path);
	return reply.module;
}

uint32_t module_number(const struct module *module)
{
	uint64_t number;

	if (!table_get(TABLE_MODULES, module->segments, &number)) {
		number = introduce(module);
		table_put(TABLE_MODULES, module->segments, number);
	}
	return (uint32_t)number;
}

uint32_t module_holding(const void *address)
{
	struct module module;
	uint32_t number;

	if (!module_find((uintptr_t)address, &module) || module_is_generated(&module))
		return 0;
	module_refresh();
	runtime_lock();
	number = module_number(&module);
	runtime_unlock();
	return number;
}

static int read_turnover(struct dl_phdr_info *info, size_t size, void *turnover)
{
	(void)size;
	*(struct turnover *)turnover = (struct turnover){info->dlpi_adds, info->dlpi_subs};
	return 1;
}

void module_refresh(void)
{
	struct turnover now = {0, 0};
	uint64_t calls_now;

	if (!closing && calls == calls_seen)
		return;
	runtime_lock();
	calls_now = calls;
	(void)dl_iterate_phdr(read_turnover, &now);
	if (now.removed != seen.removed) {
		table_sweep(TABLE_MODULES, NULL, NULL);
		table_sweep(TABLE_FRAMES, NULL, NULL);
		table_sweep(TABLE_SITES, NULL, NULL);
	} else if (now.added != seen.added) {
		unwind_forget_anonymous();
	}
	seen = now;
	calls_seen = calls_now;
	runtime_unlock();
}

void module_note_opening(void)
{
	calls++;
}

/* Another thread may load something else at the same address before this one returns. */
EXPORTED int dlclose(void *handle)
{
	static _Atomic uintptr_t next;
	int result;

	if (!next)
		next = (uintptr_t)loader_dlsym()(RTLD_NEXT, "dlclose");
	closing++;
	result = ((__typeof__(&dlclose))next)(handle);
	calls++;
	closing--;
	return result;
}

/* Objects, devices and contexts. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "fake.h"

enum { MAX_OBJECTS = 8192, MAX_DEVICES = 8, MAX_DEPTH = 16, DEFAULT_STACK = 1024 };

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct object objects[MAX_OBJECTS];
static size_t used;

static struct object *primaries[MAX_DEVICES];
static int retained[MAX_DEVICES];
static bool torn_down;

static _Thread_local struct object *stack[MAX_DEPTH];
static _Thread_local size_t depth;
static _Thread_local CUstreamCaptureMode capture_mode;

struct object *object_new(enum kind kind, struct object *owner)
{
	struct object *object = objects;

	(void)pthread_mutex_lock(&lock);
	while (object->kind != FREE)
		if (++object == objects + MAX_OBJECTS)
			abort();
	*object = (struct object){kind, .owner = owner};
	used += object == objects + used;
	(void)pthread_mutex_unlock(&lock);
	return object;
}

struct object *object_of(const void *handle, enum kind kind)
{
	size_t index = ((uintptr_t)handle - (uintptr_t)objects) / sizeof(*objects);

	return index < MAX_OBJECTS && objects[index].kind == kind ? &objects[index] : NULL;
}

struct object *object_next(struct object *last, enum kind kind, const struct object *owner)
{
	for (struct object *object = last ? last + 1 : objects; object < objects + used; object++)
		if (object->kind == kind && object->owner == owner)
			return object;
	return NULL;
}

struct object *object_after(const struct object *last, enum kind kind)
{
	for (size_t i = last ? (size_t)(last - objects) + 1 : 0; i < used; i++)
		if (objects[i].kind == kind)
			return &objects[i];
	return NULL;
}

void lock_objects(void)
{
	(void)pthread_mutex_lock(&lock);
}

void unlock_objects(void)
{
	(void)pthread_mutex_unlock(&lock);
}

static bool is_dead(const struct object *object)
{
	return object && object->kind == FREE;
}

CUresult object_free(struct object *object)
{
	if (!object)
		return INVALID_HANDLE;
	(void)pthread_mutex_lock(&lock);
	forget_registrations(object);
	while (object) {
		forget_capture(object);
		free(object->name);
		if (object->kind == COPY)
			(void)munmap((void *)object->image, object->size);
		*object = (struct object){.kind = FREE};
		object = NULL;
		for (size_t i = 0; i < used && !object; i++)
			if (is_dead(objects[i].owner) || is_dead(objects[i].context))
				object = &objects[i];
	}
	(void)pthread_mutex_unlock(&lock);
	return DRIVER_OK;
}

unsigned long setting(const char *name, unsigned long otherwise)
{
	const char *value = getenv(name);

	return value ? strtoul(value, NULL, 10) : otherwise;
}

/* 0 past the last device. */
static int sm_of(CUdevice device)
{
	char *list = getenv("FAKE_SMS");
	long sm = 0;

	if (!list)
		return device == 0 ? 90 : 0;
	for (int i = 0; i <= device; i++)
		sm = strtol(list + (*list == ','), &list, 10);
	return (int)sm;
}

struct object *current_context(void)
{
	return depth ? object_of(stack[depth - 1], CONTEXT) : NULL;
}

bool is_torn_down(void)
{
	return torn_down;
}

static void tear_down(void)
{
	torn_down = true;
}

static void start_up(void)
{
	(void)atexit(tear_down);
}

CUresult cuInit(unsigned flags)
{
	return flags || !sm_of(0) ? NO_DEVICE : DRIVER_OK;
}

CUresult cuDriverGetVersion(int *version)
{
	*version = fake_version();
	return DRIVER_OK;
}

CUresult cuDeviceGetCount(int *count)
{
	for (*count = 0; sm_of(*count);)
		(*count)++;
	return DRIVER_OK;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = ordinal;
	return DRIVER_OK;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
	(void)snprintf(name, (size_t)size, "Fake GPU %d", device);
	return DRIVER_OK;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	if (attribute == DEVICE_USES_HOST_POINTERS)
		*value = (int)setting("FAKE_HOST_POINTERS", !setting("FAKE_RING_SHIFT", 0));
	else if (attribute == DEVICE_HAS_MPS)
		*value = (int)setting("FAKE_MPS", 0);
	else
		*value = attribute == DEVICE_SM_MAJOR ? sm_of(device) / 10 : sm_of(device) % 10;
	return DRIVER_OK;
}

static struct object *context_new(CUdevice device)
{
	static pthread_once_t started = PTHREAD_ONCE_INIT;
	struct object *context = object_new(CONTEXT, NULL);

	(void)pthread_once(&started, start_up);
	context->number = (unsigned)device;
	context->size = DEFAULT_STACK;
	return context;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
	*context = (CUcontext)context_new(device);
	return flags ? DRIVER_INVALID_VALUE : cuCtxPushCurrent_v2(*context);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
	depth -= current_context() == (struct object *)context;
	return object_free(object_of(context, CONTEXT));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	if (!primaries[device])
		primaries[device] = context_new(device);
	retained[device]++;
	*context = (CUcontext)primaries[device];
	return DRIVER_OK;
}

CUresult fake_retain_behind_the_back(CUdevice device)
{
	retained[device]++;
	return DRIVER_OK;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
	(void)object_free(primaries[device]);
	primaries[device] = NULL;
	return DRIVER_OK;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
	return --retained[device] ? DRIVER_OK : cuDevicePrimaryCtxReset_v2(device);
}

CUresult fake_green_context(CUgreenCtx *green, CUdevice device)
{
	CUcontext primary;
	struct object *context;

	(void)cuDevicePrimaryCtxRetain(&primary, device);
	context = context_new(device);
	context->link = (struct object *)primary;
	*green = (CUgreenCtx)context;
	return DRIVER_OK;
}

CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green)
{
	*context = (CUcontext)green;
	return DRIVER_OK;
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx *green)
{
	if ((uintptr_t)stream <= STREAM_LEGACY && capture_blocks_legacy() && !outside_captures())
		return DRIVER_CAPTURE_IMPLICIT;
	*green = current_context() && current_context()->link ? (CUgreenCtx)current_context() : NULL;
	return (uintptr_t)stream > STREAM_PER_THREAD ? INVALID_HANDLE : DRIVER_OK;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green)
{
	CUdevice device = (CUdevice)object_of(green, CONTEXT)->number;

	(void)object_free(object_of(green, CONTEXT));
	return cuDevicePrimaryCtxRelease_v2(device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
	*flags = 0;
	*active = primaries[device] != NULL;
	return DRIVER_OK;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
	stack[depth++] = (struct object *)context;
	return DRIVER_OK;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
	*context = (CUcontext)stack[--depth];
	return DRIVER_OK;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	*context = (CUcontext)current_context();
	return DRIVER_OK;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	if (!current_context())
		return DRIVER_INVALID_CONTEXT;
	*device = (CUdevice)current_context()->number;
	return DRIVER_OK;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode before = capture_mode;

	capture_mode = *mode;
	*mode = before;
	return DRIVER_OK;
}

bool is_relaxed_or_outside_captures(void)
{
	return capture_mode == CAPTURE_MODE_RELAXED || outside_captures();
}

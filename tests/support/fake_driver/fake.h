/* A libcuda.so.1 with no GPU behind it. It keeps the rules that the runtime must live with: handles are
 * reused, a registration dies with its context, and some calls break a capture.
 *
 * A "kernel" is a host function: the launch's first argument, if there is one. It gets the registered memory.
 *
 *   FAKE_SMS         the devices, as in "80,90"
 *   FAKE_DUMP        a folder, where each image that is loaded is written
 *   FAKE_REFUSE      that many loads fail first
 *   FAKE_RING_SHIFT  the device sees the n-th registration n times that many bytes above the host's address
 *   FAKE_HOST_POINTERS 1: it claims to use the host's addresses all the same
 *   FAKE_REGISTER_ERROR what cuMemHostRegister() returns
 *   FAKE_MPS         1: the process is a client of MPS
 *   FAKE_STACKS      1: a launch grows the stack to what its cubin asks for
 *   FAKE_EAGER       1: a library comes into a context when it is loaded, and not at its first use
 *   FAKE_VERSION     the version that it claims. Older drivers, which lack calls, are in CMakeLists.txt
 *   FAKE_BODIES      0: a launch's arguments are only data
 *   FAKE_PEER_ATOMICS  1: the devices have atomic access to each other's memory
 *   FAKE_CREATE_ERROR  what cuMemCreate() returns
 *   FAKE_NO_ATTRIBUTES 1: cuFuncGetAttribute() fails
 *   FAKE_READER      a file, where the runtime's own kernel is written. It counts as no load
 *   FAKE_READER_ERROR what the load of that returns
 *   FAKE_SLOW_EVENTS an event is not ready the first so many times that it is asked
 */
#ifndef WARPGUARD_TESTS_FAKE_H
#define WARPGUARD_TESTS_FAKE_H

#include <elf.h>
#include <stdbool.h>

#include "wire/driver_api.h"

DRIVER_HOOKS(DECLARE_DRIVER_FUNCTION)
DRIVER_QUERIES(DECLARE_DRIVER_FUNCTION)

/* More than fit in registers, of both kinds. */
#define NOVEL_PARAMETERS int a, int b, int c, int d, int e, int f, int g, int h, int i, double x, double y

#define FAKE_OTHERS(X)                                                                                       \
	DOCTOR_QUERIES(X)                                                                                    \
	X(cuGraphKernelNodeSetAttribute, CUgraphNode node, unsigned id, const union attribute_value *value)  \
	X(cuLaunchNovelty, NOVEL_PARAMETERS)                                                                 \
	X(cuGraphAddNode_v9, NOVEL_PARAMETERS)                                                               \
	X(fake_device_addresses, CUdeviceptr addresses[3])                                                   \
	X(fake_green_context, CUgreenCtx *green, CUdevice device)                                            \
	X(fake_retain_behind_the_back, CUdevice device)                                                      \
	X(fake_set_outcome, CUresult outcome)                                                                \
	X(fake_hold_stream, CUstream stream)                                                                 \
	X(fake_release_stream, CUstream stream)                                                              \
	X(fake_count_waits, size_t *count)                                                                   \
	X(fake_trace_memory, void **host, size_t *size)                                                      \
	X(fake_device_memory, void **address)                                                                \
	X(fake_last_configuration, const void **config, const void **attributes)                             \
	X(cuGraphCreate, CUgraph *graph, unsigned flags)                                                     \
	X(fake_load_behind_the_back, CUmodule *module, const void *image)                                    \
	X(fake_find_behind_the_back, void **handle, void *owner, const char *name)                           \
	X(fake_loaded_address, void **address, void *code, const char *name)                                 \
	X(fake_sum, uint64_t *sum, const void *key, const void *bytes, unsigned size)                        \
	X(fake_fill_gpu, void)                                                                               \
	X(fake_spin, void)                                                                                   \
	X(fake_is_spinning, size_t *spins)                                                                   \
	X(fake_real_stack_limit, size_t *value)
FAKE_OTHERS(DECLARE_DRIVER_FUNCTION)

enum { NO_DEVICE = 100, INVALID_IMAGE = 200, NO_FILE = 301, INVALID_HANDLE = 400 };
enum { CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901 };

enum kind {
	FREE,
	CONTEXT,
	MODULE,
	LIBRARY,
	FUNCTION,
	KERNEL,
	STREAM,
	GRAPH,
	NODE,
	EXEC,
	EVENT,
	COPY,
	PINNED
};

enum { MAX_DEPENDENCIES = 4 };

struct object {
	enum kind kind;
	unsigned number;        /* a context's device; a node's type; a stream's flags */
	struct object *owner;   /* it is freed with this */
	struct object *context; /* and with this */
	struct object *link;    /* a stream's capture; a node's function or child graph; a green context's
	                           primary; a library's last context */
	const unsigned char *image;
	size_t size; /* of the image; a context's stack limit; what a function asks for */
	char *name;  /* or other memory that is freed with it */
	CUgraph body;
	CUresult outcome; /* of a context's work; DRIVER_NOT_READY if it never ends */
	bool spins;       /* a context's kernel runs until a call waits for it */
	bool is_full;     /* a context has no room for another kernel; a stream has one that waits for room */
	bool is_for_graphics; /* a stream that is captured to CIG */
	struct kernel_node params;
	union attribute_value cluster;
	union attribute_value preferred;
	union attribute_value updates;
	CUgraphNode after[MAX_DEPENDENCIES];
	size_t after_count;
};

struct object *object_new(enum kind kind, struct object *owner);
/* NULL unless the handle is a live one of that kind. */
struct object *object_of(const void *handle, enum kind kind);
/* The next such object after `last`, or the first. */
struct object *object_next(struct object *last, enum kind kind, const struct object *owner);
/* The same, whoever owns it. */
struct object *object_after(const struct object *last, enum kind kind);
CUresult object_free(struct object *object);
void lock_objects(void);
void unlock_objects(void);

unsigned long setting(const char *name, unsigned long otherwise);
int fake_version(void);
struct object *current_context(void);
void *registered_memory(void);
/* NULL unless the device has registered memory at that address. */
void *host_address_of(CUdeviceptr address);
/* Does it now, or once the stream is released. */
void stream_run(CUstream stream, void (*work)(void *), void *argument);
void forget_registrations(const struct object *owner);
/* What the driver does before it loads code into the current context, or changes its stack limit. */
void wait_for_kernels(void);
/* A section past the last has the type SHT_NULL, and a symbol that is not found has the index 0. */
Elf64_Shdr section_of(const struct object *code, size_t index);
Elf64_Sym symbol_of(const struct object *code, uint32_t index);
uint32_t find_symbol(const struct object *code, const char *name);
CUresult read_code(unsigned blocks, CUstream stream, void **arguments);
/* The stack that a kernel of a cubin asks for; 0 for any other image. */
size_t stack_asked(const struct object *code, const char *name);
/* Loads the kernel's library into the current context, and grows the stack to what the kernel asks for. */
void make_ready(const struct object *function);
void make_resident(struct object *library);
/* Its exit handler has run. */
bool is_torn_down(void);

/* False, and every capture is invalidated, if one is active. */
bool outside_captures(void);
bool is_relaxed_or_outside_captures(void);
/* Whether the legacy stream would wait for one that is capturing. */
bool capture_blocks_legacy(void);
/* A stream that is about to be freed ends its capture. */
void forget_capture(const struct object *object);
/* True if the stream is capturing, and has taken the launch. */
bool capture_launch(CUstream stream, const struct kernel_node *params);

#endif

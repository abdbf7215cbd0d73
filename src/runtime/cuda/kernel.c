/* A kernel's first launch asks the driver where it came from, and the agent whether it is covered. Each
 * later one is a look-up with no lock and two additions in shared memory. */
#include "runtime/cuda/kernel.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/context.h"
#include "runtime/cuda/image.h"
#include "runtime/cuda/stack_limit.h"
#include "runtime/readings/readings.h"
#include "runtime/session.h"
#include "runtime/table.h"

_Static_assert(sizeof(struct kernel) == sizeof(uint64_t), "a kernel is a table's value");

enum { NOTES_PER_PAGE = 256 };

/* The notes are indexed by slot. A page is never freed or moved, so reading needs no lock. */
static struct kernel_notes *note_pages[SHARED_SLOTS / NOTES_PER_PAGE];

struct kernel_notes *kernel_notes(const struct kernel *kernel)
{
	return &note_pages[kernel->slot / NOTES_PER_PAGE][kernel->slot % NOTES_PER_PAGE];
}

/* Other threads may be launching the same kernel by another handle. Its notes are then the same, and must not
 * be written. */
static void take_notes(const struct kernel *kernel, const struct reply *reply,
                       const struct kernel_stack *stack)
{
	struct kernel_notes **page = &note_pages[kernel->slot / NOTES_PER_PAGE];
	struct kernel_notes *notes;

	runtime_lock();
	if (!*page)
		*page = session_must_have(calloc(NOTES_PER_PAGE, sizeof(**page)));
	notes = kernel_notes(kernel);
	if (notes->number != reply->kernel || notes->rule != reply->rule ||
	    memcmp(&notes->hint, &reply->hint, sizeof(notes->hint)) != 0 ||
	    memcmp(&notes->stack, stack, sizeof(*stack)) != 0)
		*notes = (struct kernel_notes){*stack, reply->kernel, reply->rule, .hint = reply->hint};
	runtime_unlock();
}

static struct kernel unpack(uint64_t value)
{
	struct kernel kernel;

	memcpy(&kernel, &value, sizeof(kernel));
	return kernel;
}

static uint64_t pack(struct kernel kernel)
{
	uint64_t value;

	memcpy(&value, &kernel, sizeof(value));
	return value;
}

/* `image` is NULL for a kernel whose load we never saw. */
static struct kernel ask_agent(const struct image *image, const char *name)
{
	uint32_t load = image ? image->load : 0;
	struct reply reply = session_call((struct request){.kind = REQUEST_IDENTIFY, .load = load},
	                                  &(struct attachments){.text = (char *)name}, NULL);
	struct kernel_stack stack = {reply.frame > WIRE_DEFAULT_STACK ? reply.frame : 0,
	                             image ? image->stack : (struct stack_demand){0}};
	struct kernel kernel = {load,
	                        reply.slot & (SHARED_SLOTS - 1),
	                        (reply.flags & REPLY_PLACED) != 0,
	                        stack.frame || stack.demand.fixed,
	                        (reply.flags & REPLY_CHECKED) != 0,
	                        (reply.flags & REPLY_PROBED) != 0,
	                        (reply.flags & REPLY_UNCOVERED) != 0};

	if (session_has_model() || kernel.minds_stack)
		take_notes(&kernel, &reply, &stack);
	return kernel;
}

static struct kernel identify(CUfunction function, CUstream stream)
{
	struct context_visit visit = context_enter(context_of(stream));
	const char *name;
	const struct image *image = image_of_kernel(function, &name);

	context_leave(&visit);
	return ask_agent(image, name);
}

struct kernel kernel_find(CUfunction function, CUstream stream)
{
	uint64_t value;

	if (table_peek(TABLE_KERNELS, function, &value))
		return unpack(value);
	runtime_lock();
	if (!table_get(TABLE_KERNELS, function, &value)) {
		value = pack(identify(function, stream));
		table_put(TABLE_KERNELS, function, value);
	}
	runtime_unlock();
	return unpack(value);
}

struct kernel kernel_unknown(const char *what)
{
	return ask_agent(NULL, what);
}

static bool is_from(uint64_t value, void *load)
{
	return unpack(value).load == 0 || unpack(value).load == *(uint32_t *)load;
}

void kernel_forget(uint32_t load)
{
	table_sweep(TABLE_KERNELS, is_from, &load);
}

void kernel_report_if_uncovered(struct kernel *kernel)
{
	if (!kernel->unreported)
		return;
	(void)session_call((struct request){.kind = REQUEST_UNCOVERED, .slot = kernel->slot}, NULL, NULL);
	kernel->unreported = false;
}

void kernel_prepare(const struct kernel *kernel, CUcontext context, CUstream stream)
{
	if (!kernel->checked && !stack_concerns(kernel))
		return;
	if (!context)
		context = context_of(stream);
	if (kernel->checked)
		context_prepare(context, kernel->probed);
	if (kernel->placed)
		readings_note_launch(kernel->load, context);
	if (stack_concerns(kernel))
		stack_fit(kernel, context);
}

void kernel_admit(struct kernel *kernel)
{
	if (kernel->unreported && session_is_strict())
		kernel_report_if_uncovered(kernel);
}

/* The count comes first: a violation may reach the agent before the driver returns. */
void kernel_before_launch(const struct kernel *kernel)
{
	struct session_memory *memory = session_memory();
	struct launch_slot *slot = &memory->slots[kernel->slot];

	atomic_fetch_add_explicit(&slot->launches, 1, memory_order_relaxed);
	if (kernel->checked)
		atomic_store_explicit(&slot->latest, ++memory->clock, memory_order_relaxed);
}

void kernel_after_launch(struct kernel *kernel, CUfunction function, bool launched)
{
	uint64_t before = pack(*kernel);
	uint64_t now;

	if (!launched)
		session_memory()->slots[kernel->slot].launches--;
	if (!kernel->unreported)
		return;
	if (launched)
		kernel_report_if_uncovered(kernel);
	if (!function)
		return;
	runtime_lock();
	if (!launched) /* the handle may have been invalid, and become valid later */
		table_remove(TABLE_KERNELS, function);
	else if (table_get(TABLE_KERNELS, function, &now) && now == before)
		table_put(TABLE_KERNELS, function, pack(*kernel));
	runtime_unlock();
}

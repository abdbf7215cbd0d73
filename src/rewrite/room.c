#include "rewrite/room.h"

enum {
	MAX_REGISTERS = 255,
	FREE_REGISTERS = 32,  /* every SM holds all its warps at this count */
	LANE_REGISTERS = 512, /* a quarter of an SM has this many for each lane */
	REGISTER_UNIT = 8,
	LEAST_REGISTERS =
		24, /* what setmaxnreg can shrink to, and what any caller of a linked function has */
};

unsigned register_ceiling(unsigned count)
{
	if (count <= FREE_REGISTERS)
		return FREE_REGISTERS;
	if (count >= MAX_REGISTERS)
		return MAX_REGISTERS;
	unsigned warps = LANE_REGISTERS / ((count + REGISTER_UNIT - 1) / REGISTER_UNIT * REGISTER_UNIT);
	unsigned ceiling = LANE_REGISTERS / warps / REGISTER_UNIT * REGISTER_UNIT;
	return ceiling < MAX_REGISTERS ? ceiling : MAX_REGISTERS;
}

static void narrow(struct room *room, struct room other)
{
	if (other.register_limit < room->register_limit)
		room->register_limit = other.register_limit;
	room->has_stack &= other.has_stack;
}

static struct room own_room(const struct program *program, uint32_t index, const struct frame *frame)
{
	const struct function *function = &program->functions.items[index];
	const struct symbol *symbol = &program->cubin->symbols[function->symbol];

	if (!function->is_kernel)
		return (struct room){function->escapes || !function->callers.count
		                             ? LEAST_REGISTERS - RESERVED_REGISTERS
		                             : RZ,
		                     true};
	return (struct room){
		symbol->registers.at ? register_ceiling(symbol->registers.value) - RESERVED_REGISTERS : 0,
		frame->loads_pointer && symbol->min_stack.at};
}

void measure_rooms(const struct program *program, const struct liveness *liveness, const struct frame *frames,
                   struct room *rooms)
{
	const struct function *functions = program->functions.items;
	const struct room resized = {LEAST_REGISTERS - RESERVED_REGISTERS, true};

	for (size_t g = 0; g < program->groups.count; g++)
		rooms[g] = (struct room){RZ, true};
	/* A callee's setmaxnreg still holds when it has returned. */
	for (size_t m = 0; m < program->functions.count; m++) {
		const struct function *function = &functions[program->members[m]];

		if (liveness->functions[program->members[m]].resizes_registers)
			rooms[function->group] = resized;
		FOR_RUN (c, function->callers)
			narrow(&rooms[functions[program->sites.items[program->callers[c]].function].group],
			       rooms[function->group]);
	}
	for (size_t m = program->functions.count; m-- > 0;) {
		uint32_t index = program->members[m];
		struct room *room = &rooms[functions[index].group];

		narrow(room, own_room(program, index, &frames[index]));
		FOR_RUN (c, functions[index].callers)
			narrow(room,
			       rooms[functions[program->sites.items[program->callers[c]].function].group]);
	}
}

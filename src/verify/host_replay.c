/* Reads a thread's stream. take_record() can judge any record. sprint() is a short cut for the legal calls,
 * returns and jumps within one module, which are nearly all; it stops before any other. */
#include "verify/host_state.h"

#define HEAD(kind) ((uint32_t)(kind) << HOST_KIND_SHIFT)

enum { CREDIT_PER_WORD = 256, MOST_HEIGHT = 1 << 25 };

static const char malformed[] = "it holds a record that its code cannot have written";

/* `position` is an offset. */
static inline bool reaches(const struct host_code *code, uint32_t position, uint32_t site)
{
	return host_block_reaches(&code->blocks[code->node_numbers[site]], position, site);
}

__attribute__((always_inline)) static inline const uint32_t *
sprint(struct host_stream *stream, const uint32_t *at, const uint32_t *end, bool blocks)
{
	struct host_stack *stack = host_stack_of(stream);
	const struct host_code code = *stream->module->code;
	const uint32_t first = stream->module->first_place;
	const uint32_t size = stream->module->size;
	const size_t room = stack->word_room - stack->height;
	uint32_t *top = stack->words + stack->height - 1;
	uint32_t position = stream->position - first;

	/* No word pushes more than one. */
	for (end = (size_t)(end - at) > room ? at + room : end; at < end; at++) {
		uint32_t site = *at - first - HEAD(HOST_STEP);
		uint32_t target;
		uint8_t shape;

		if (site < size) {
			shape = code.shapes[site];
			if ((shape & SHAPE_KIND_MASK) != SHAPE_OF_CALL &&
			    (!blocks || (shape & SHAPE_KIND_MASK) != SHAPE_OF_BRANCH))
				break;
			if (blocks && !reaches(&code, position, site))
				break;
			if (blocks)
				position = code.blocks[code.node_numbers[site]].target;
			top[1] = first + site + (shape & SHAPE_SIZE_MASK);
			top += (shape & SHAPE_KIND_MASK) == SHAPE_OF_CALL;
			continue;
		}
		if (!blocks && *at >> HOST_KIND_SHIFT == HOST_RETURN) {
			if (*top != (*at & HOST_NUMBER_MASK))
				break;
			top--;
			continue;
		}
		site = *at - first - HEAD(HOST_SITE);
		if (site >= size || at + 1 == end)
			break;
		target = at[1] - first - HEAD(HOST_TARGET);
		shape = code.shapes[site];
		if (target >= size || (blocks && (!shape || !reaches(&code, position, site))))
			break;
		if ((shape & SHAPE_KIND_MASK) == SHAPE_OF_INDIRECT_JUMP) {
			if (!host_code_may_jump(&code, site, target))
				break;
		} else if ((shape & SHAPE_KIND_MASK) == SHAPE_OF_RETURN && *top == first + target) {
			top--;
		} else if ((shape & SHAPE_KIND_MASK) == SHAPE_OF_INDIRECT_CALL &&
		           (code.graph.bytes[target] & BYTE_ENTRY)) {
			*++top = first + site + (shape & SHAPE_SIZE_MASK);
		} else {
			break;
		}
		position = target;
		at++;
	}
	stack->height = (uint32_t)(top + 1 - stack->words);
	if (blocks)
		stream->position = first + position;
	return at;
}

static bool has_blocks(const struct host_stream *stream)
{
	return stream->process->seen->verifier->level == LEVEL_BLOCK;
}

/* A SITE counts with what follows it, which is a TARGET unless the first words show that it is a FAR. */
static size_t words_needed(const uint32_t *words, size_t count)
{
	if (words[0] >> HOST_KIND_SHIFT != HOST_SITE)
		return host_record_words(words[0]);
	return count > 1 && words[1] >> HOST_KIND_SHIFT == HOST_FAR ? 1 + host_record_words(words[1]) : 2;
}

static uint64_t join(const uint32_t *halves)
{
	return halves[0] | (uint64_t)halves[1] << 32;
}

/* Makes the module that holds the place the stream's. */
static bool select_module(struct host_stream *stream, uint32_t place)
{
	if (!stream->module || place - stream->module->first_place >= stream->module->size)
		stream->module = host_module_at_place(stream->process, place);
	if (!stream->module)
		host_stop(stream, malformed);
	return stream->module != NULL;
}

/* Checks that control can have come to the node at `site`. If not, the record is judged all the same. */
static void check_path(struct host_stream *stream, uint32_t site)
{
	const struct traced_module *module = stream->module;
	struct host_fault fault = {FAULT_PATH, HOST_NONE,
	                           .observed = host_in_module(module, site, 0).address};

	if (host_stack_is_outside(host_stack_of(stream))) {
		host_violate(stream, &fault);
	} else if (has_blocks(stream) && stream->position != HOST_NONE &&
	           !reaches(module->code, stream->position - module->first_place,
	                    site - module->first_place)) {
		fault.site = stream->position;
		fault.expected = "a transfer that control can fall through to";
		host_violate(stream, &fault);
	}
}

/* A call of the next instruction, within a function, only asks where that is. */
static bool makes_frame(const struct host_code *code, const struct host_node *node)
{
	const struct host_function *callee;

	if (node->kind != NODE_CALL || node->target != node->offset + node->size)
		return node->kind == NODE_CALL;
	callee = host_function_at(&code->graph, node->target);
	return !callee || callee->begin == node->target;
}

static void take_step(struct host_stream *stream, uint32_t site)
{
	const struct host_code *code = stream->module->code;
	uint32_t first = stream->module->first_place;
	const struct host_node *node =
		code->shapes[site - first] ? host_code_node_from(code, site - first) : NULL;

	if (!node || node->kind > NODE_CALL || (node->kind != NODE_CALL && !has_blocks(stream))) {
		host_stop(stream, malformed);
		return;
	}
	check_path(stream, site);
	if (makes_frame(code, node))
		host_stack_push(host_stack_of(stream), site + node->size);
	stream->position = node->target == HOST_NONE ? HOST_NONE : first + node->target;
}

static void take_pair(struct host_stream *stream, uint32_t site, const uint32_t *second)
{
	const struct traced_module *module = stream->module;
	uint8_t shape = module->code->shapes[site - module->first_place] & SHAPE_KIND_MASK;
	uint32_t number = *second & HOST_NUMBER_MASK;
	bool is_far = *second >> HOST_KIND_SHIFT == HOST_FAR;
	struct destination to = is_far ? host_at_address(stream->process, join(second + 1), number)
	                               : host_in_module(module, number, ANY_DEPTH);

	if (shape < SHAPE_OF_RETURN ||
	    (!is_far && (*second >> HOST_KIND_SHIFT != HOST_TARGET || to.offset >= module->size))) {
		host_stop(stream, malformed);
		return;
	}
	check_path(stream, site);
	if (shape == SHAPE_OF_RETURN)
		host_return(stream, site, &to);
	else
		host_call_or_jump(stream, site, &to);
}

static void take_mark(struct host_stream *stream, const uint32_t *words, bool excused)
{
	switch (words[0]) {
	case MARK_SIGNAL:
		host_signal(stream, words[1] & HOST_NUMBER_MASK);
		stream->excused = excused;
		break;
	case MARK_RESUME:
		host_resume(stream, words[1] & HOST_NUMBER_MASK);
		break;
	case MARK_LAUNCH:
		host_mark_launch(stream, words[1], join(words + 2), words[4]);
		break;
	case MARK_FORK:
		host_mark_fork(stream, words[1]);
		break;
	case MARK_TRAP:
		if (!excused)
			host_violate(stream, &(struct host_fault){FAULT_TRAP, HOST_NONE,
			                                          .observed = join(words + 1)});
		break;
	default:
		host_stop(stream, malformed);
	}
}

/* What control does at a place that it came to by a transfer that was reported is the same fault. */
static void take_arrival(struct host_stream *stream, const uint32_t *words, bool excused)
{
	struct destination to =
		host_in_module(stream->module, words[0] & HOST_NUMBER_MASK, words[1] & HOST_NUMBER_MASK);
	bool is_entry = words[0] >> HOST_KIND_SHIFT == HOST_ENTER;

	if (excused && !host_byte_is(&to, is_entry ? BYTE_ENTRY : BYTE_RETURN_SITE | BYTE_LANDING_PAD))
		host_lose(stream, NULL);
	else if (is_entry)
		host_enter(stream, &to, join(words + 2));
	else
		host_arrive(stream, &to);
}

static void take_return(struct host_stream *stream, uint32_t place)
{
	struct destination to = host_in_module(stream->module, place, ANY_DEPTH);

	if (has_blocks(stream))
		host_stop(stream, malformed);
	else
		host_return(stream, HOST_NONE, &to);
}

static bool make_room(struct host_stream *stream)
{
	if (host_stack_has_margin(host_stack_of(stream)))
		return true;
	if (host_stack_of(stream)->height > MOST_HEIGHT)
		host_lose(stream, "its stack is too deep");
	stream->stopped = !host_stack_grow(stream->contexts->verifier, host_stack_of(stream));
	return !stream->stopped;
}

static void take_record(struct host_stream *stream, const uint32_t *words)
{
	uint32_t kind = words[0] >> HOST_KIND_SHIFT;
	uint32_t place = words[0] & HOST_NUMBER_MASK;
	bool excused = stream->excused;

	stream->excused = false;
	if (!make_room(stream) || (kind && !select_module(stream, place)))
		return;
	if (kind == HOST_SITE)
		take_pair(stream, place, words + 1);
	else if (kind == HOST_ARRIVE || kind == HOST_ENTER)
		take_arrival(stream, words, excused);
	else if (kind == HOST_STEP)
		take_step(stream, place);
	else if (kind == HOST_RETURN)
		take_return(stream, place);
	else if (kind)
		host_stop(stream, malformed);
	else
		take_mark(stream, words, excused);
	if (stream->credit < 0)
		host_stop(stream, "its stack would take too long to search");
}

/* The words of a record that are no heads are not counted. */
static void take_counted(struct host_stream *stream, const uint32_t *words, size_t count)
{
	stream->records += words[0] >> HOST_KIND_SHIFT == HOST_SITE && count > 1 ? 2 : 1;
	take_record(stream, words);
}

static const uint32_t *finish_partial(struct host_stream *stream, const uint32_t *at, const uint32_t *end)
{
	while (stream->partial_count && at < end) {
		stream->partial[stream->partial_count++] = *at++;
		if (stream->partial_count == words_needed(stream->partial, stream->partial_count)) {
			take_counted(stream, stream->partial, stream->partial_count);
			stream->partial_count = 0;
		}
	}
	return at;
}

static const uint32_t *take_short_cut(struct host_stream *stream, const uint32_t *at, const uint32_t *end)
{
	const uint32_t *after;

	if (!stream->module || host_stack_is_outside(host_stack_of(stream)))
		return at;
	after = has_blocks(stream) ? sprint(stream, at, end, true) : sprint(stream, at, end, false);
	stream->records += (size_t)(after - at);
	stream->excused &= after == at;
	return after;
}

void host_replay(struct host_stream *stream, const uint32_t *words, size_t count)
{
	const uint32_t *end = words + count;

	if (stream->generation != stream->process->generation) {
		memset(stream->edges, 0, sizeof(stream->edges));
		stream->generation = stream->process->generation;
	}
	stream->module = NULL;
	stream->credit += (int64_t)count * CREDIT_PER_WORD;
	for (const uint32_t *at = finish_partial(stream, words, end); at < end && !stream->stopped;) {
		size_t needed;

		at = take_short_cut(stream, at, end);
		if (at == end)
			break;
		needed = words_needed(at, (size_t)(end - at));
		if (needed > (size_t)(end - at)) {
			stream->partial_count = (size_t)(end - at);
			memcpy(stream->partial, at, stream->partial_count * sizeof(*at));
			break;
		}
		take_counted(stream, at, needed);
		at += needed;
	}
}

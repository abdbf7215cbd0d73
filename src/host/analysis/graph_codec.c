/* The encoding is made of LEB128 numbers and strings with their NULs. A header comes first, then the columns,
 * each after its size, and then each list after its length. Offsets count from the item before, and 0 stands
 * for HOST_NONE.
 *
 * A column holds one kind of number for all the bytes of code or all the nodes, since like things pack better
 * together. Versions 1 and 2 have none: the bytes' flags stand as they are, and each node's numbers in its
 * list. */
#include <elf.h>
#include <sys/param.h>

#include "base/cursor.h"
#include "host/analysis/graph.h"

enum { HOST_GRAPH_VERSION = 3, FIRST_WITH_COLUMNS = 3, LONGEST_INSTRUCTION = 15 };

/* A stretch is a byte of code, and those after it that have only its lasting flags. Most are an instruction.
 */
enum { LASTING_FLAGS = BYTE_CERTAIN | BYTE_PLT, LONGEST_STRETCH = 127 };

enum graph_column {
	STRETCH_FLAGS,
	STRETCH_SIZES,
	NODE_OFFSETS,
	NODE_SIZES,
	NODE_KINDS,
	NODE_TARGETS,
	NODE_CALLEES, /* these count from the start of the code, so that they repeat */
	NODE_IMPORTS,
	NODE_LANDING_PADS,
	COLUMN_COUNT
};

/* Its distance, with the sign in the lowest bit. */
static void put_place(struct buffer *out, uint32_t place, uint32_t from)
{
	if (place == HOST_NONE)
		buffer_append_leb128(out, 0);
	else
		buffer_append_leb128(out, place >= from ? 2 * (uint64_t)(place - from) + 1
		                                        : 2 * (uint64_t)(from - place));
}

static void put_stretches(struct buffer *columns, const struct host_graph *graph)
{
	for (uint32_t at = 0, size; at < graph->code_size; at += size) {
		const uint8_t *flags = graph->bytes + at;

		for (size = 1; size < LONGEST_STRETCH && at + size < graph->code_size &&
		               flags[size] == (*flags & LASTING_FLAGS);)
			size++;
		buffer_append(&columns[STRETCH_FLAGS], flags, 1);
		buffer_append_leb128(&columns[STRETCH_SIZES], size);
	}
}

static void put_columns(struct buffer *out, const struct host_graph *graph)
{
	struct buffer columns[COLUMN_COUNT] = {{0}};

	put_stretches(columns, graph);
	for (size_t i = 0; i < graph->nodes.count; i++) {
		const struct host_node *node = &graph->nodes.items[i];
		bool is_call = node->kind == NODE_CALL;

		buffer_append_leb128(&columns[NODE_OFFSETS], node->offset - (i ? node[-1].offset : 0));
		buffer_append_leb128(&columns[NODE_SIZES], node->size);
		buffer_append_leb128(&columns[NODE_KINDS], node->kind);
		put_place(&columns[is_call ? NODE_CALLEES : NODE_TARGETS], node->target,
		          is_call ? 0 : node->offset);
		buffer_append_leb128(&columns[NODE_IMPORTS], (uint32_t)(node->import + 1));
		put_place(&columns[NODE_LANDING_PADS], node->landing_pad, node->offset);
	}
	for (struct buffer *column = columns; column < columns + COLUMN_COUNT; column++) {
		buffer_append_leb128(out, column->size);
		buffer_append(out, column->data, column->size);
		out->failed |= column->failed;
		buffer_free(column);
	}
}

void host_graph_encode(const struct host_graph *graph, struct buffer *out)
{
	buffer_append_leb128(out, HOST_GRAPH_VERSION);
	buffer_append_leb128(out, graph->machine);
	buffer_append(out, &graph->code_address, sizeof(graph->code_address));
	buffer_append_leb128(out, graph->code_size);
	put_columns(out, graph);
	buffer_append_leb128(out, graph->imports.count);
	for (size_t i = 0; i < graph->imports.count; i++)
		buffer_append_string(out, graph->imports.items[i].name);
	buffer_append_leb128(out, graph->nodes.count);
	buffer_append_leb128(out, graph->functions.count);
	for (size_t i = 0; i < graph->functions.count; i++) {
		const struct host_function *function = &graph->functions.items[i];

		buffer_append_leb128(out, function->begin - (i ? function[-1].end : 0));
		buffer_append_leb128(out, function->end - function->begin);
		put_place(out, function->family, (uint32_t)i);
		buffer_append_string(out, function->name);
	}
	buffer_append_leb128(out, graph->exports.count);
	for (size_t i = 0; i < graph->exports.count; i++) {
		const struct host_export *symbol = &graph->exports.items[i];

		buffer_append_leb128(out, symbol->offset - (i ? symbol[-1].offset : 0));
		buffer_append_leb128(out, symbol->is_resolver);
		buffer_append_string(out, symbol->name);
	}
}

/* A number from `least` up to, but not including, `limit`. */
static uint32_t take_number(struct cursor *in, uint64_t least, uint64_t limit)
{
	uint64_t number = cursor_uleb(in);

	in->failed |= number < least || number >= limit || number > UINT32_MAX;
	return in->failed ? 0 : (uint32_t)number;
}

/* Each item takes a byte or more. */
static uint32_t take_count(struct cursor *in)
{
	return take_number(in, 0, in->bytes.size);
}

static uint32_t take_place(struct cursor *in, uint32_t from, uint64_t limit)
{
	uint64_t number = cursor_uleb(in);
	uint64_t place = number & 1 ? from + number / 2 : from - number / 2;

	in->failed |= number && place >= limit;
	return number && !in->failed ? (uint32_t)place : HOST_NONE;
}

static bool take_bytes(struct cursor *in, struct host_graph *graph)
{
	struct slice bytes = cursor_take(in, graph->code_size);

	graph->bytes = array_new(bytes.size, 1);
	if (!graph->bytes)
		return false;
	(void)slice_read(bytes, 0, graph->bytes, bytes.size);
	return true;
}

static bool take_stretches(struct cursor *columns, struct host_graph *graph)
{
	struct cursor *sizes = &columns[STRETCH_SIZES];

	sizes->failed |= graph->code_size / LONGEST_STRETCH > sizes->bytes.size;
	graph->bytes = array_new(sizes->failed ? 0 : graph->code_size, 1);
	for (uint32_t at = 0, size; graph->bytes && !sizes->failed && at < graph->code_size; at += size) {
		uint8_t flags = (uint8_t)cursor_fixed(&columns[STRETCH_FLAGS], 1);

		size = take_number(sizes, 1, MIN(LONGEST_STRETCH, graph->code_size - at) + 1);
		memset(graph->bytes + at, flags & LASTING_FLAGS, size);
		graph->bytes[at] = flags;
	}
	return graph->bytes != NULL;
}

static bool take_imports(struct cursor *in, struct host_graph *graph)
{
	for (uint32_t left = take_count(in); left && !in->failed; left--)
		if (!ARRAY_PUSH(&graph->imports, (struct host_import){cursor_string(in)}))
			return false;
	return true;
}

/* `columns` is NULL for a version that has none. */
static bool take_nodes(struct cursor *in, struct cursor *columns, struct host_graph *graph)
{
	struct cursor *of[COLUMN_COUNT];
	struct host_node node = {0};

	for (size_t i = 0; i < COLUMN_COUNT; i++)
		of[i] = columns ? &columns[i] : in;
	for (uint32_t left = take_number(in, 0, of[NODE_OFFSETS]->bytes.size + 1); left && !in->failed;
	     left--) {
		node.offset +=
			take_number(of[NODE_OFFSETS], graph->nodes.count > 0, graph->code_size - node.offset);
		node.size = take_number(of[NODE_SIZES], 1, LONGEST_INSTRUCTION + 1);
		node.kind = (enum node_kind)take_number(of[NODE_KINDS], 0, NODE_KIND_COUNT);
		node.target = columns && node.kind == NODE_CALL
		                      ? take_place(of[NODE_CALLEES], 0, graph->code_size)
		                      : take_place(of[NODE_TARGETS], node.offset, graph->code_size);
		node.import = take_number(of[NODE_IMPORTS], 0, graph->imports.count + 1) - 1;
		node.landing_pad = take_place(of[NODE_LANDING_PADS], node.offset, graph->code_size);
		in->failed |= node.size > graph->code_size - node.offset;
		if (!ARRAY_PUSH(&graph->nodes, node))
			return false;
	}
	return true;
}

static bool take_functions(struct cursor *in, struct host_graph *graph)
{
	struct host_function function = {0};
	uint32_t count = take_count(in);

	for (uint32_t i = 0; i < count && !in->failed; i++) {
		function.begin = function.end + take_number(in, 0, graph->code_size - function.end);
		function.end = function.begin + take_number(in, 1, graph->code_size - function.begin + 1);
		function.family = take_place(in, i, count);
		function.name = cursor_string(in);
		in->failed |= function.family == HOST_NONE;
		if (!ARRAY_PUSH(&graph->functions, function))
			return false;
	}
	return true;
}

static bool take_exports(struct cursor *in, struct host_graph *graph)
{
	struct host_export symbol = {0};

	for (uint32_t left = take_count(in); left && !in->failed; left--) {
		symbol.offset += take_number(in, 0, graph->code_size - symbol.offset);
		symbol.is_resolver = take_number(in, 0, 2);
		symbol.name = cursor_string(in);
		if (!ARRAY_PUSH(&graph->exports, symbol))
			return false;
	}
	return true;
}

static bool take_graph(struct cursor *in, struct host_graph *graph, struct error *err)
{
	uint32_t version = take_number(in, 0, UINT32_MAX);
	struct cursor parts[COLUMN_COUNT];
	struct cursor *columns = version >= FIRST_WITH_COLUMNS ? parts : NULL;

	if (!in->failed && (!version || version > HOST_GRAPH_VERSION))
		return FAIL(err, "the host graph is of version %u, and this WarpGuard reads up to version %d",
		            version, HOST_GRAPH_VERSION);
	graph->machine = take_number(in, 0, UINT32_MAX);
	graph->code_address = cursor_fixed(in, sizeof(graph->code_address));
	graph->code_size = take_number(in, 1, HOST_CODE_LIMIT + 1);
	in->failed |= (graph->machine != EM_X86_64 && graph->machine != EM_AARCH64) ||
	              graph->code_address > UINT64_MAX - graph->code_size;
	for (size_t i = 0; columns && i < COLUMN_COUNT; i++)
		columns[i] = cursor_part(in, cursor_uleb(in));
	if (!(columns ? take_stretches(columns, graph) : take_bytes(in, graph)) || !take_imports(in, graph) ||
	    !take_nodes(in, columns, graph) || !take_functions(in, graph) || !take_exports(in, graph))
		return FAIL_NO_MEMORY(err);
	for (size_t i = 0; columns && i < COLUMN_COUNT; i++)
		in->failed |= !cursor_is_done(&columns[i]);
	return cursor_is_done(in) || FAIL(err, "the host graph is malformed");
}

bool host_graph_decode(struct host_graph *graph, struct slice bytes, struct error *err)
{
	*graph = (struct host_graph){0};
	if (take_graph(&(struct cursor){.bytes = bytes}, graph, err))
		return true;
	host_graph_free(graph);
	return false;
}

bool host_graph_is_current(struct slice bytes)
{
	return slice_u8(bytes, 0) == HOST_GRAPH_VERSION;
}

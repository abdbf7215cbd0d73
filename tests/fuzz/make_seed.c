/* Writes, to its standard output, the seeds that only our own code can make.
 * usage: make_seed rewrite|traced|pack CUBIN
 *        make_seed twin|host-graph MODULE
 *        make_seed unpacked EVIDENCE
 *        make_seed generated EVIDENCE MODEL    unpacked, and each kernel brings its own graph
 *        make_seed steps CHOICES               for the agent */
#include "agent_input.h"
#include "base/file.h"
#include "evidence/event.h"
#include "evidence_input.h"
#include "fuzz.h"
#include "host/twin.h"
#include "model/model.h"
#include "model/stored.h"
#include "rewrite/saved.h"
#include "wire/message.h"

static struct buffer out;
static struct error err;

static void save_rewrite(struct slice cubin, const char *kind)
{
	const struct rewrite_options options = {.profile = PROFILE_FULL,
	                                        .keeps_graphs = true,
	                                        .level = strcmp(kind, "traced") == 0 ? LEVEL_BLOCK
	                                                                             : LEVEL_NONE,
	                                        .ring_size = TRACE_LEAST_SIZE};
	struct rewrite *rewrite = rewrite_new(cubin, &options, &err);

	REQUIRE(rewrite);
	const struct kernel_description *kernel = rewrite_kernels(rewrite)->kernels.items;

	if (strcmp(kind, "pack") == 0)
		pack_append(&out, &(struct packed_kernel){kernel->identity, kernel->symbol,
		                                          buffer_slice(&kernel->graph)});
	else
		rewrite_save(rewrite, &out);
	rewrite_free(rewrite);
}

static void save_module(struct slice file, bool as_twin)
{
	struct analysed_module module;
	struct twin twin;

	REQUIRE(module_analyse(&module, file, &err) && twin_build(&twin, &module, LEVEL_BLOCK, &err));
	if (as_twin)
		twin_encode(&twin, &out);
	else
		host_graph_encode(&module.graph, &out);
	twin_free(&twin);
	module_free(&module);
}

static void add_graphs(struct slice events, const struct model *model, struct buffer *body)
{
	struct event_room room = {0};
	struct event event;

	while (events.size) {
		struct buffer graph = {0};

		REQUIRE(event_decode(&events, &room, &event, &err));
		if (event.kind == EVENT_KERNEL &&
		    model_read_graph(model, &event.kernel.facts, &graph, &err)) {
			event.kernel.graph = buffer_slice(&graph);
			event.kernel.facts.module = (struct module_facts){"", "", ""};
		}
		event_encode(&event, body);
		buffer_free(&graph);
	}
	event_room_free(&room);
}

static void unpack_frame(struct evidence_frame frame, const struct model *model)
{
	struct buffer body = {0};

	if (model && frame.stream == STREAM_LAUNCH) {
		add_graphs(frame.body, model, &body);
		frame.body = buffer_slice(&body);
	}
	struct frame_head head = frame_head_of(&frame);

	head.stored_size = head.size;
	buffer_append(&out, &head, sizeof(head));
	buffer_append(&out, frame.body.data, frame.body.size);
	buffer_free(&body);
}

static void unpack_evidence(struct slice file, const char *path, const char *folder)
{
	struct model *model = folder ? model_open(folder, false, &err) : NULL;
	const struct evidence_frame *frames;
	const struct nonce any = {0};
	struct trust trust = {0};
	struct evidence_reader *reader =
		evidence_reader_new(path, (struct evidence_demands){&trust, &any}, NULL);

	REQUIRE(reader && (model || !folder) && trust_add(&trust, RECORDINGS "/signer.pub", &err));
	buffer_append(&out, take(&file, sizeof(struct evidence_header)).data, sizeof(struct evidence_header));
	for (size_t count; evidence_read(reader, &frames, &count, &err) == EVIDENCE_FRAMES;)
		for (size_t i = 0; i < count; i++)
			unpack_frame(frames[i], model);
	evidence_reader_free(reader);
	trust_free(&trust);
	model_free(model);
}

static void add_step(enum step_kind kind, uint8_t choice, const void *bytes, size_t size)
{
	buffer_append(&out, &(struct step_head){(uint8_t)kind, choice, (uint16_t)size},
	              sizeof(struct step_head));
	buffer_append(&out, bytes, size);
}

static void ask(struct request request, const char *text, enum attached attached)
{
	struct buffer message = {0};
	uint32_t length = (uint32_t)strlen(text);

	request.version = WIRE_VERSION;
	request.session = 1;
	buffer_append(&message, &length, sizeof(length));
	buffer_append(&message, &request, sizeof(request));
	buffer_append(&message, text, length);
	add_step(STEP_SEND, (uint8_t)attached, message.data, message.size);
	buffer_free(&message);
}

static void add_host_steps(void)
{
	const struct host_request host = {0x10000000, 0x10001100, {.distance = 1 << 20}, 1, .thread = 5};
	const uint32_t words[] = {
		(uint32_t)HOST_ENTER << HOST_KIND_SHIFT | 0x100, 99, 0x7000, 0, MARK_SIGNAL, 90};

	ask((struct request){.kind = REQUEST_HOST_HELLO}, "", ATTACHED_NOTHING);
	ask((struct request){.kind = REQUEST_HOST_MODULE, .host = host}, "ab/app//app", ATTACHED_LIBRARY);
	ask((struct request){.kind = REQUEST_HOST_TWIN, .module = 1, .host = host}, "", ATTACHED_NOTHING);
	ask((struct request){.kind = REQUEST_HOST_THREAD, .host = host}, "", ATTACHED_NOTHING);
	ask((struct request){.kind = REQUEST_HOST_TARGET, .host = host}, "", ATTACHED_NOTHING);
	add_step(STEP_LOG, 0, words, sizeof(words));
	add_step(STEP_WRITE, MEMORY_LOG, (uint32_t[]){HOST_BUFFER_START, MARK_RESUME, 90},
	         3 * sizeof(uint32_t));
}

/* A process loads a cubin and launches its kernel, which goes astray. */
static void add_steps(uint8_t choices)
{
	static const char ptx[] = ".version 8.0\n.target sm_90\n.entry k() {}\n";
	const struct load_target target = {0x7f0000000000, 0x7f1000000000, 0x7f2000000000, .sm_count = 1,
	                                   .sms = {90}};
	const struct shape shape = {{1, 1, 1, 32, 1, 1, 1, 1, 1, 0}};
	const struct trace_record records[] = {
		{TRACE_LAP_BIT | TRACE_GRID << TRACE_KIND_SHIFT, 1, 0x10001, 7},
		{TRACE_LAP_BIT | TRACE_BLOCK << TRACE_KIND_SHIFT, 32, 0x10001, 0},
		{TRACE_LAP_BIT | TRACE_ENTER << TRACE_KIND_SHIFT, 0, UINT32_MAX, 7},
		{TRACE_LAP_BIT | TRACE_EXIT << TRACE_KIND_SHIFT | 200, 2, UINT32_MAX, 0}};
	const struct launch launches[] = {{.shape = shape},
	                                  {.kind = LAUNCH_MARKED, .checkpoint.word = 1},
	                                  {.subject = 2, .kind = LAUNCH_SETTLED}};

	buffer_append(&out, &choices, 1);
	if (choices & WITH_HOST)
		add_host_steps();
	ask((struct request){.kind = REQUEST_HELLO}, "", ATTACHED_NOTHING);
	ask((struct request){.kind = REQUEST_MODULE}, "ab/app//app", ATTACHED_NOTHING);
	ask((struct request){.kind = REQUEST_LOAD, .target = target}, "", ATTACHED_CUBIN);
	ask((struct request){.kind = REQUEST_IDENTIFY, .load = 1}, "released", ATTACHED_NOTHING);
	ask((struct request){.kind = REQUEST_SITE, .chain = {{1}, {0x1000}}}, "", ATTACHED_NOTHING);
	if (choices == WITH_MODEL)
		ask((struct request){.kind = REQUEST_JUDGE, .shape = shape}, "", ATTACHED_NOTHING);
	if (choices & WITH_DETECT)
		ask((struct request){.kind = REQUEST_LOAD, .target = target}, ptx, ATTACHED_TEXT);
	for (uint8_t i = 0; !(choices & (WITH_TRACES | WITH_HOST)) && i < 3; i++)
		add_step(STEP_VIOLATION, i, &(struct violation_record){i + 1U, 1, 1, .observed = 0x100},
		         sizeof(struct violation_record));
	for (size_t i = 0; choices & (WITH_TRACES | WITH_HOST) && i < COUNT_OF(launches); i++) {
		add_step(STEP_LAUNCH, 0, &launches[i], sizeof(*launches));
		add_step(STEP_TRACE, 0, records, i ? 0 : sizeof(records));
	}
	ask((struct request){.kind = REQUEST_UNLOAD, .load = 1}, "", ATTACHED_NOTHING);
}

int main(int argc, char **argv)
{
	struct slice file = {0};

	REQUIRE(argc >= 3);
	if (strcmp(argv[1], "steps") == 0)
		add_steps((uint8_t)strtoul(argv[2], NULL, 0));
	else if (!file_map(argv[2], &file, &err))
		return 2;
	else if (strcmp(argv[1], "unpacked") == 0 || strcmp(argv[1], "generated") == 0)
		unpack_evidence(file, argv[2], argv[3]);
	else if (strcmp(argv[1], "twin") == 0 || strcmp(argv[1], "host-graph") == 0)
		save_module(file, strcmp(argv[1], "twin") == 0);
	else
		save_rewrite(file, argv[1]);
	REQUIRE(!out.failed && fwrite(out.data, out.size, 1, stdout) == 1);
	file_unmap(&file);
	buffer_free(&out);
	return 0;
}

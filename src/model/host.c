/* A host graph's file is named by its own digest. A stripped copy of a module has other names in its graph,
 * so two `learn` runs could not share a file that was named for the module. */
#include "model/host.h"

#include "host/module.h"
#include "model/state.h"

struct stored_name model_host_graph_name(const struct model *model, const json_t *module)
{
	return (struct stored_name){model->folder, STORED_HOST, policy_digest_in(module, "graph")};
}

/* False if the model has no such digest. */
static bool find_graph(const struct model *model, const struct sha256 *digest, struct stored_name *name)
{
	model_lock_to_read(model);
	const json_t *module = json_array_get(policy_find_digest(model->policy.host_digests, digest), 0);
	*name = model_host_graph_name(model, module);
	model_unlock(model);
	return module;
}

static enum host_addition write_graph(struct model *model, struct slice file, struct stored_name *name,
                                      struct error *err)
{
	struct analysed_module module;
	struct buffer graph = {0};

	if (!module_analyse(&module, file, err))
		return ADDITION_LEFT_OUT;
	host_graph_encode(&module.graph, &graph);
	module_free(&module);
	name->subject = sha256_of(buffer_slice(&graph));
	(void)pthread_rwlock_wrlock(&model->lock);
	bool written = graph.failed ? FAIL_NO_MEMORY(err) : model_make_folder(model, err);
	model_unlock(model);
	written = written && stored_write(name, buffer_slice(&graph), err);
	buffer_free(&graph);
	return written ? ADDITION_MADE : ADDITION_FAILED;
}

/* Takes over the lesson. */
static bool keep_lesson(struct model *model, json_t *lesson, struct error *err)
{
	(void)pthread_rwlock_wrlock(&model->lock);
	bool kept =
		json_array_append_new(model->host_lessons, lesson) == 0 && teach_host(&model->policy, lesson);
	model_unlock(model);
	return kept || FAIL_NO_MEMORY(err);
}

static bool can_be_added(struct slice file, enum host_use use, struct error *err)
{
	struct module_sketch sketch;

	return module_sketch(file, &sketch, err) &&
	       (use != USE_IF_SMALL || sketch.code_size <= SMALL_CODE_SIZE ||
	        FAIL(err, "it has more than %d MiB of code", SMALL_CODE_SIZE >> 20));
}

enum host_addition model_add_host(struct model *model, const char *name, const char *path, struct slice file,
                                  enum host_use use, struct error *err)
{
	enum host_addition addition = ADDITION_MADE;
	struct stored_name stored;
	struct sha256 digest;

	if (!can_be_added(file, use, err) || !module_digest(file, &digest, err))
		return ADDITION_LEFT_OUT;
	if (!find_graph(model, &digest, &stored) || !stored_is_sound(&stored, &stored.subject))
		addition = write_graph(model, file, &stored, err);
	if (addition != ADDITION_MADE)
		return addition;
	json_t *lesson = json_pack("{sososo*soso}", "name", policy_text(name), "path", policy_text(path),
	                           "program", use == USE_AS_PROGRAM ? json_true() : NULL, "sha256",
	                           policy_digest_text(&digest), "graph", policy_digest_text(&stored.subject));
	return keep_lesson(model, lesson, err) ? ADDITION_MADE : ADDITION_FAILED;
}

bool model_list_untraced(struct model *model, const char *name, struct error *err)
{
	return keep_lesson(model, json_pack("{so}", "name", policy_text(name)), err);
}

static enum host_standing find_standing(const struct policy *policy, const char *name,
                                        const struct sha256 *digest, bool is_program)
{
	const json_t *same = digest ? policy_find_digest(policy->host_digests, digest) : NULL;
	const json_t *named = policy_find_text(policy->host_names, name);

	if (!is_program && same)
		return STANDING_KNOWN;
	if (!is_program)
		return named ? STANDING_OTHER_BUILD : STANDING_UNKNOWN;
	if (policy_marks_program(same, true))
		return STANDING_KNOWN;
	if (policy_marks_program(named, true) && !policy_marks_program(same, false))
		return STANDING_OTHER_BUILD;
	return same || policy_lets_run_untraced(policy, name) ? STANDING_UNTRACED : STANDING_UNKNOWN;
}

enum host_standing model_find_host(const struct model *model, const char *name, const struct sha256 *digest,
                                   bool is_program)
{
	model_lock_to_read(model);
	enum host_standing standing = find_standing(&model->policy, name, digest, is_program);
	model_unlock(model);
	return standing;
}

bool model_host_digest(const struct model *model, const char *name, struct sha256 *digest)
{
	model_lock_to_read(model);
	const json_t *module = json_array_get(policy_find_text(model->policy.host_names, name), 0);
	*digest = policy_digest_in(module, "sha256");
	model_unlock(model);
	return module;
}

bool model_has_host_program(const struct model *model)
{
	model_lock_to_read(model);
	bool has = policy_marks_program(json_object_get(model->policy.root, "host_modules"), true);
	model_unlock(model);
	return has;
}

bool model_has_host_like(const struct model *model,
                         bool (*is_like)(const char *name, const char *path, const void *context),
                         const void *context)
{
	bool found = false;
	json_t *module;
	size_t i;

	model_lock_to_read(model);
	json_array_foreach (json_object_get(model->policy.root, "host_modules"), i, module)
		found = found || is_like(text_of(module, "name"), text_of(module, "path"), context);
	model_unlock(model);
	return found;
}

bool model_read_host_graph(const struct model *model, const struct sha256 *digest, struct buffer *graph,
                           struct error *err)
{
	char hex[SHA256_HEX_SIZE];
	struct stored_name name;

	if (find_graph(model, digest, &name))
		return stored_read(&name, &name.subject, graph, err);
	sha256_hex(digest, hex);
	return FAIL(err, "%s: the model has no host module with the digest %s", model->folder, hex);
}

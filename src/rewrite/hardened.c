/* A cubin is confirmed by undoing its hardening, hardening the result again with the same recipe, and
 * comparing every byte. So a claim that is copied to other code, or code that is changed under its claim,
 * confirms nothing. It follows that what a recipe's version makes of a cubin must never change. */
#include "rewrite/hardened.h"

#include "image/code.h"
#include "rewrite/undo.h"

/* `patched` stays empty if there is nothing to check. */
static struct rewrite *follow(const struct recipe *recipe, struct slice original, struct buffer *patched,
                              struct error *err)
{
	const struct rewrite_options options = {.profile = (enum profile)recipe->profile, .mode = MODE_TRAP};
	struct rewrite *rewrite = rewrite_as_it_is(original, HARDENING_NONE, &options, err);
	struct binding binding = {0};

	if (!rewrite || !rewrite_size(rewrite))
		return rewrite;
	if (!buffer_extend(patched, rewrite_size(rewrite))) {
		(void)FAIL_NO_MEMORY(err);
		rewrite_free(rewrite);
		return NULL;
	}
	memcpy(binding.key, recipe->key, sizeof(binding.key));
	rewrite_bind(rewrite, &binding, patched->data);
	return rewrite;
}

static struct rewrite *confirm(const struct elf *elf, struct buffer *original)
{
	struct buffer patched = {0};
	struct buffer again = {0};
	struct error ignored;
	struct recipe recipe;
	struct rewrite *checks = NULL;

	if (undo_apply(elf, &recipe, original))
		checks = follow(&recipe, buffer_slice(original), &patched, &ignored);
	if (!patched.size || !undo_add(buffer_slice(&patched), undo_find(elf)->bytes, &again, &ignored) ||
	    !slice_equal(buffer_slice(&again), (struct slice){elf->bytes.data, elf->extent})) {
		rewrite_free(checks);
		checks = NULL;
	}
	buffer_free(&again);
	buffer_free(&patched);
	return checks;
}

struct recognition hardened_recognise(struct slice cubin)
{
	struct recognition seen = {.original = cubin};
	struct error ignored;
	struct elf elf;

	if (!code_is_cubin(cubin) || !elf_open(&elf, cubin, &ignored))
		return seen;
	if (undo_find(&elf)) {
		seen.checks = confirm(&elf, &seen.storage);
		seen.hardened = seen.checks ? HARDENING_CONFIRMED : HARDENING_CHANGED;
		seen.original = seen.checks ? buffer_slice(&seen.storage) : cubin;
	}
	elf_close(&elf);
	return seen;
}

void recognition_free(struct recognition *recognition)
{
	rewrite_free(recognition->checks);
	buffer_free(&recognition->storage);
	*recognition = (struct recognition){0};
}

bool hardened_kernels(struct slice cubin, struct kernel_list *list, struct error *err)
{
	struct recognition seen = hardened_recognise(cubin);
	bool made = kernels_of_cubin(seen.original, list, err);

	recognition_free(&seen);
	return made;
}

struct rewrite *hardened_make(struct slice cubin, enum profile profile, const uint32_t key[4],
                              struct buffer *hardened, struct error *err)
{
	struct recognition seen = hardened_recognise(cubin);
	struct recipe recipe = {.version = RECIPE_VERSION, .profile = profile};
	struct rewrite *rewrite = NULL;
	struct buffer patched = {0};
	bool done = true;

	memcpy(recipe.key, key, sizeof(recipe.key));
	if (seen.hardened == HARDENING_CHANGED)
		error_set(err, "it was hardened, and its code has changed since; harden the original");
	else
		rewrite = follow(&recipe, seen.original, &patched, err);
	if (patched.size) {
		done = undo_add_new(buffer_slice(&patched), &recipe, seen.original, hardened, err);
	} else if (rewrite && seen.checks) {
		buffer_append(hardened, seen.original.data, seen.original.size);
		done = !hardened->failed || FAIL_NO_MEMORY(err);
	}
	buffer_free(&patched);
	recognition_free(&seen);
	if (done)
		return rewrite;
	rewrite_free(rewrite);
	return NULL;
}

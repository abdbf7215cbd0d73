#include "evidence/launches.h"

/* A form's words. Those that vary most come first, so that their mask takes one byte. */
enum { SUBJECT_LOW, HINT, SHARED, SIZES, KIND = SIZES + SHAPE_SHARED, SITE, KERNEL, THREAD, SUBJECT_HIGH };
enum { MOST_NUMBER_BYTES = 5 };

_Static_assert(SUBJECT_HIGH + 1 == FORM_WORDS && HISTORY_FORMS <= UINT16_MAX, "a form and a place fit");

/* Some kinds name an earlier record, and how far back that lies is what repeats. The function is its own
 * inverse. */
static uint64_t relate(uint32_t kind, uint64_t number, uint64_t subject)
{
	bool names_record = kind == LAUNCH_CANCELLED || kind == LAUNCH_SETTLED || kind == LAUNCH_SYNCHRONISED;

	return names_record ? number - subject : subject;
}

static struct launch_form form_of(const struct launch *launch)
{
	uint64_t subject = relate(launch->kind, launch->number, launch->subject);
	struct launch_form form = {{[SUBJECT_LOW] = (uint32_t)subject,
	                            [HINT] = launch->hint,
	                            [SHARED] = launch->shape.of[SHAPE_SHARED],
	                            [KIND] = launch->kind,
	                            [SITE] = launch->site,
	                            [KERNEL] = launch->kernel,
	                            [THREAD] = launch->thread,
	                            [SUBJECT_HIGH] = (uint32_t)(subject >> 32)}};

	memcpy(form.words + SIZES, launch->shape.of, SHAPE_SHARED * sizeof(uint32_t));
	return form;
}

static void fill_launch(struct launch *launch, const struct launch_form *form, uint64_t number)
{
	const uint32_t *words = form->words;

	launch->number = number;
	launch->subject =
		relate(words[KIND], number, (uint64_t)words[SUBJECT_HIGH] << 32 | words[SUBJECT_LOW]);
	launch->kind = words[KIND];
	launch->thread = words[THREAD];
	launch->site = words[SITE];
	launch->kernel = words[KERNEL];
	launch->hint = words[HINT];
	memcpy(launch->shape.of, words + SIZES, SHAPE_SHARED * sizeof(uint32_t));
	launch->shape.of[SHAPE_SHARED] = words[SHARED];
}

/* A place that has not been filled holds zeros. */
static const struct launch_form *form_at(const struct launch_history *history, size_t place)
{
	static const struct launch_form blank;

	return place < history->forms.count ? &history->forms.items[place] : &blank;
}

/* Once the history is full, the form replaces the oldest. */
static bool remember(struct launch_history *history, const struct launch_form *form)
{
	if (history->forms.count == HISTORY_FORMS)
		history->forms.items[history->added % HISTORY_FORMS] = *form;
	else if (!ARRAY_PUSH(&history->forms, *form))
		return false;
	history->added++;
	return true;
}

static size_t bucket_of(const uint32_t *words, size_t count)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < count; i++)
		hash = (hash + words[i]) * UINT64_C(0x9e3779b97f4a7c15);
	return (hash >> 48) % PACKER_BUCKETS;
}

static void pack_changes(const struct launch_form *form, const struct launch_form *base, struct buffer *out)
{
	uint32_t changed = 0;

	for (unsigned i = 0; i < FORM_WORDS; i++)
		changed |= (uint32_t)(form->words[i] != base->words[i]) << i;
	buffer_append_leb128(out, changed);
	for (unsigned i = 0; i < FORM_WORDS; i++)
		if (changed >> i & 1)
			buffer_append_leb128(out, form->words[i]);
}

static bool is_at(const struct launch_history *history, size_t place, const struct launch_form *form)
{
	return memcmp(form_at(history, place), form, sizeof(*form)) == 0;
}

void launch_pack(struct launch_packer *packer, const struct launch *launch, struct buffer *out)
{
	enum { ORIGIN_WORDS = THREAD - KIND };
	struct launch_history *history = &packer->history;
	struct launch_form form = form_of(launch);
	uint16_t *same = &packer->by_form[bucket_of(form.words, FORM_WORDS)];
	uint16_t *kin = &packer->by_origin[bucket_of(form.words + KIND, ORIGIN_WORDS)];
	uint16_t base = *kin;

	if (out->failed)
		return;
	if (!is_at(history, *same, &form) && is_at(history, base, &form))
		*same = base;
	if (is_at(history, *same, &form)) {
		buffer_append_leb128(out, 2 * (uint64_t)*same);
	} else {
		if (memcmp(form_at(history, base)->words + KIND, form.words + KIND,
		           ORIGIN_WORDS * sizeof(uint32_t)) != 0)
			base = packer->last;
		buffer_append_leb128(out, 2 * (uint64_t)base + 1);
		pack_changes(&form, form_at(history, base), out);
		*same = (uint16_t)(history->added % HISTORY_FORMS);
		out->failed |= !remember(history, &form);
	}
	packer->last = *kin = *same;
}

static uint32_t take_number(struct cursor *in, uint64_t most)
{
	uint64_t number = cursor_leb128(in, MOST_NUMBER_BYTES);

	in->failed |= number > most;
	return (uint32_t)number;
}

bool launch_unpack(struct launch_history *history, struct cursor *in, uint64_t number, struct launch *launch)
{
	uint32_t head = take_number(in, 2 * HISTORY_FORMS - 1);
	const struct launch_form *known = form_at(history, head / 2);

	if (head % 2 == 0) {
		fill_launch(launch, known, number);
		return !in->failed;
	}
	uint32_t changed = take_number(in, (1 << FORM_WORDS) - 1);
	struct launch_form form = *known;

	for (unsigned i = 0; i < FORM_WORDS && changed >> i; i++)
		if (changed >> i & 1)
			form.words[i] = take_number(in, UINT32_MAX);
	fill_launch(launch, &form, number);
	return !in->failed && remember(history, &form);
}

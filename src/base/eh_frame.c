#include "base/eh_frame.h"

#include "base/eh_cursor.h"

enum {
	FORM_MASK = 0x0f,
	FORM_POINTER = 0x00,
	FORM_ULEB = 0x01,
	FORM_U16 = 0x02,
	FORM_U32 = 0x03,
	FORM_U64 = 0x04,
	FORM_SLEB = 0x09,
	FORM_S16 = 0x0a,
	FORM_S32 = 0x0b,
	FORM_S64 = 0x0c,
	FROM_HERE = 0x10,
	FROM_HEADER = 0x30,
};

enum { HEADER_VERSION = 1, TABLE_ROW = 8 };

static uint64_t read_number(struct eh_cursor *cursor, uint64_t encoding)
{
	switch (encoding & FORM_MASK) {
	case FORM_POINTER:
	case FORM_U64:
	case FORM_S64:
		return eh_fixed(cursor, 8);
	case FORM_ULEB:
	case FORM_SLEB:
		return eh_leb128(cursor, (encoding & FORM_MASK) == FORM_SLEB);
	case FORM_U16:
		return eh_fixed(cursor, 2);
	case FORM_U32:
		return eh_fixed(cursor, 4);
	case FORM_S16:
		return (uint64_t)(int16_t)eh_fixed(cursor, 2);
	case FORM_S32:
		return (uint64_t)(int32_t)eh_fixed(cursor, 4);
	default:
		cursor->failed = true;
		return 0;
	}
}

static uint64_t read_address(struct eh_cursor *cursor, uint64_t encoding)
{
	uint64_t origin = encoding & ~(uint64_t)FORM_MASK;
	uint64_t here = cursor->address;

	cursor->failed |= origin && origin != FROM_HERE;
	return (origin ? here : 0) + read_number(cursor, encoding);
}

static uint64_t table_address(struct eh_region header, struct slice table, uint64_t row, uint64_t column)
{
	return header.address + (uint64_t)(int32_t)slice_u32(table, row * TABLE_ROW + column * 4);
}

bool eh_frame_search(struct eh_region header, uint64_t pc, uint64_t *entry)
{
	struct eh_cursor cursor = {header.bytes, header.address, false};
	struct slice encodings = eh_take(&cursor, 4).bytes;
	uint64_t low = 0;
	uint64_t count;

	(void)read_number(&cursor, slice_u8(encodings, 1));
	count = read_number(&cursor, slice_u8(encodings, 2));
	if (cursor.failed || slice_u8(encodings, 0) != HEADER_VERSION ||
	    slice_u8(encodings, 3) != (FROM_HEADER | FORM_S32) || count > cursor.bytes.size / TABLE_ROW)
		return false;
	while (low < count) {
		uint64_t middle = low + (count - low) / 2;

		if (table_address(header, cursor.bytes, middle, 0) <= pc)
			low = middle + 1;
		else
			count = middle;
	}
	*entry = low ? table_address(header, cursor.bytes, low - 1, 1) : 0;
	return low != 0;
}

/* What follows the length of a CIE or an FDE. */
static struct eh_cursor open_entry(struct eh_region frames, uint64_t address)
{
	struct eh_cursor cursor = {frames.bytes, frames.address, false};

	(void)eh_take(&cursor, address - frames.address);
	return eh_take(&cursor, eh_fixed(&cursor, 4));
}

static bool read_augmentation(struct eh_cursor data, const char *letters, uint64_t *encoding)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			*encoding = eh_fixed(&data, 1);
		else if (*letters == 'P')
			(void)read_number(&data, eh_fixed(&data, 1));
		else if (*letters == 'L')
			(void)eh_fixed(&data, 1);
		else if (!strchr("SBG", *letters))
			return false;
	}
	return !data.failed;
}

static bool read_cie(struct eh_cursor cie, struct eh_function *function, uint64_t *encoding, bool *augmented)
{
	uint64_t id = eh_fixed(&cie, 4);
	uint64_t version = eh_fixed(&cie, 1);
	const char *letters = slice_string(cie.bytes, 0);

	if (id || (version != 1 && version != 3) || !letters || (letters[0] && letters[0] != 'z'))
		return false;
	(void)eh_take(&cie, strlen(letters) + 1);
	function->code_factor = eh_leb128(&cie, false);
	function->data_factor = eh_leb128(&cie, true);
	function->return_column = version == 1 ? eh_fixed(&cie, 1) : eh_leb128(&cie, false);
	*augmented = letters[0] != 0;
	if (*augmented && !read_augmentation(eh_take(&cie, eh_leb128(&cie, false)), letters + 1, encoding))
		return false;
	function->programs[0] = cie.bytes;
	return !cie.failed;
}

bool eh_frame_read(struct eh_region frames, uint64_t entry, struct eh_function *function)
{
	struct eh_cursor fde = open_entry(frames, entry);
	uint64_t here = fde.address;
	uint64_t back = eh_fixed(&fde, 4);
	uint64_t encoding = FORM_POINTER;
	bool augmented;

	if (!back || !read_cie(open_entry(frames, here - back), function, &encoding, &augmented))
		return false;
	function->begin = read_address(&fde, encoding);
	function->size = read_number(&fde, encoding);
	if (augmented)
		(void)eh_take(&fde, eh_leb128(&fde, false));
	function->programs[1] = fde.bytes;
	return !fde.failed;
}

#include "image/archive.h"

#include <ar.h>
#include <ctype.h>
#include <endian.h>
#include <inttypes.h>

struct archive archive_open(struct slice bytes)
{
	return (struct archive){.bytes = bytes, .next = SARMAG};
}

bool archive_at_end(const struct archive *archive)
{
	return archive->next >= archive->bytes.size;
}

/* Decimal digits, then spaces. No field is long enough to overflow. */
static bool read_number(const char *field, size_t size, uint64_t *number)
{
	size_t at = 0;

	for (*number = 0; at < size && isdigit((unsigned char)field[at]); at++)
		*number = *number * 10 + (uint64_t)(field[at] - '0');
	if (at == 0)
		return false;
	while (at < size && field[at] == ' ')
		at++;
	return at == size;
}

static void set_name(struct archive_member *member, struct slice text)
{
	size_t length = 0;

	for (; length < text.size && length < sizeof(member->name) - 1 && text.data[length] != '\n'; length++)
		member->name[length] = (char)text.data[length];
	while (length && (member->name[length - 1] == ' ' || member->name[length - 1] == '/'))
		length--;
	member->name[length] = '\0';
}

static uint64_t big_endian(struct slice bytes, uint64_t at, size_t width)
{
	return width == sizeof(uint32_t) ? be32toh(slice_u32(bytes, at)) : be64toh(slice_u64(bytes, at));
}

/* Only the index shows that an archive was cut between two members. */
static bool check_index(const struct archive *archive, struct slice index, size_t width, struct error *err)
{
	uint64_t count = big_endian(index, 0, width);

	for (uint64_t i = 1; i <= count && slice_holds(index, i * width, width); i++) {
		uint64_t member = big_endian(index, i * width, width);

		if (member >= archive->bytes.size)
			return FAIL_AT(err, archive->bytes.size,
			               "the archive's index lists a member at 0x%" PRIx64
			               ", past the end (cut short or damaged)",
			               member);
	}
	return true;
}

static bool read_table(struct archive *archive, const char *name, struct archive_member *member,
                       struct error *err)
{
	bool sound = true;

	if (memcmp(name, "//", 2) == 0)
		archive->long_names = member->bytes;
	else if (memcmp(name, "/ ", 2) == 0)
		sound = check_index(archive, member->bytes, sizeof(uint32_t), err);
	else if (memcmp(name, "/SYM64/", strlen("/SYM64/")) == 0)
		sound = check_index(archive, member->bytes, sizeof(uint64_t), err);
	else
		return true;
	/* A table that holds an object is a member whose name was damaged. */
	if (slice_u8(member->bytes, 0) != 0x7f)
		member->bytes = (struct slice){0};
	return sound;
}

static void read_name(const struct archive *archive, const struct ar_hdr *header,
                      struct archive_member *member)
{
	const char *field = header->ar_name;
	struct slice name = {(const uint8_t *)field, sizeof(header->ar_name)};
	uint64_t number;

	if (field[0] == '/' && read_number(field + 1, name.size - 1, &number)) {
		(void)slice_part(archive->long_names, number, archive->long_names.size - number, &name);
	} else if (memcmp(field, "#1/", 3) == 0 && read_number(field + 3, name.size - 3, &number) &&
	           slice_part(member->bytes, 0, number, &name)) {
		(void)slice_part(member->bytes, number, member->bytes.size - number, &member->bytes);
		member->offset += number;
	}
	set_name(member, name);
}

bool archive_next(struct archive *archive, struct archive_member *member, struct error *err)
{
	uint64_t at = archive->next;
	struct ar_hdr header;
	uint64_t size;

	if (!slice_read(archive->bytes, at, &header, sizeof(header)))
		return FAIL_AT(err, at, "the header of an archive member is cut short");
	if (memcmp(header.ar_fmag, ARFMAG, sizeof(header.ar_fmag)) != 0 ||
	    !read_number(header.ar_size, sizeof(header.ar_size), &size))
		return FAIL_AT(err, at, "the header of an archive member is damaged");
	member->offset = at + sizeof(header);
	if (!slice_part(archive->bytes, member->offset, size, &member->bytes))
		return FAIL_AT(err, at,
		               "an archive member of %" PRIu64
		               " bytes runs past the end (cut short or damaged)",
		               size);
	archive->next = member->offset + size + size % 2;
	read_name(archive, &header, member);
	return read_table(archive, header.ar_name, member, err);
}

/* Most of a host library is not GPU code, so the search sets the pace of a scan. It tests 16 places at a
 * time for either half of each magic number: one damaged byte spoils only one half. */
#include "image/sniff.h"

#include <ar.h>
#include <zstd.h>

#include "base/array.h"
#include "image/fatbin.h"

#define ELF_MAGIC UINT32_C(0x464c457f)
#define PTX_MAGIC UINT32_C(0x7265762e) /* ".ver" */
#define LZ4_MAGIC UINT32_C(0x184d2204)
#define ZIP_MAGIC UINT32_C(0x04034b50)
#define EMPTY_ZIP_MAGIC UINT32_C(0x06054b50)

enum { LANES = 16, MAGIC_SIZE = 4, PTX_HEADER_LIMIT = 1024, SMALLEST_IMAGE = 64 };
enum { OSABI_CUDA_OLD = 0x33, OSABI_CUDA = 0x41 };

typedef int8_t lanes __attribute__((vector_size(LANES)));

static bool nearly(uint32_t word, uint32_t magic)
{
	int wrong = 0;

	for (uint32_t difference = word ^ magic; difference; difference >>= 8)
		wrong += (difference & 0xff) != 0;
	return wrong <= 1;
}

static bool cubin_is_likely(struct slice bytes)
{
	uint8_t os = slice_u8(bytes, EI_OSABI);
	bool cuda_os = os == OSABI_CUDA || os == OSABI_CUDA_OLD;
	bool cuda_machine = slice_u16(bytes, offsetof(Elf64_Ehdr, e_machine)) == EM_CUDA;
	bool identity = slice_u8(bytes, EI_CLASS) == ELFCLASS64 && slice_u8(bytes, EI_DATA) == ELFDATA2LSB &&
	                slice_u8(bytes, EI_VERSION) == EV_CURRENT;
	bool header_size = slice_u16(bytes, offsetof(Elf64_Ehdr, e_ehsize)) == sizeof(Elf64_Ehdr);

	if (!nearly(slice_u32(bytes, 0), ELF_MAGIC))
		return false;
	if (cuda_os && cuda_machine)
		return true;
	return (cuda_os || cuda_machine) && elf_has_magic(bytes) && identity && header_size;
}

static bool starts_with(struct slice bytes, const char *text)
{
	return bytes.size >= strlen(text) && memcmp(bytes.data, text, strlen(text)) == 0;
}

enum format sniff_file(struct slice bytes)
{
	struct arch arch;

	if (fatbin_has_magic(bytes) || fatbin_is_likely(bytes))
		return FORMAT_FATBIN;
	if (code_is_cubin(bytes) || cubin_is_likely(bytes))
		return FORMAT_CUBIN;
	if (starts_with(bytes, ARMAG))
		return FORMAT_ARCHIVE;
	if (starts_with(bytes, "!<thin>\n"))
		return FORMAT_THIN_ARCHIVE;
	switch (slice_u32(bytes, 0)) {
	case ELF_MAGIC:
		return FORMAT_HOST_ELF;
	case ZSTD_MAGICNUMBER:
		return FORMAT_ZSTD;
	case LZ4_MAGIC:
		return FORMAT_LZ4;
	case ZIP_MAGIC:
	case EMPTY_ZIP_MAGIC:
		return FORMAT_ZIP;
	default:
		return code_is_ptx(bytes, &arch) ? FORMAT_PTX : FORMAT_UNKNOWN;
	}
}

bool sniff_name_promises_format(const char *name)
{
	static const char *const endings[] = {".cubin", ".fatbin", ".whl", ".zip"};
	const char *ending = strrchr(name, '.');

	for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
		if (strcmp(ending, endings[i]) == 0)
			return true;
	return false;
}

static enum format sniff_embedded(struct slice bytes)
{
	uint32_t word = slice_u32(bytes, 0);
	struct arch arch;

	if (nearly(word, FATBIN_MAGIC))
		return fatbin_is_likely(bytes) ? FORMAT_FATBIN : FORMAT_UNKNOWN;
	if (nearly(word, ELF_MAGIC))
		return cubin_is_likely(bytes) ? FORMAT_CUBIN : FORMAT_UNKNOWN;
	if (nearly(word, ZSTD_MAGICNUMBER))
		return FORMAT_ZSTD;
	(void)slice_part(bytes, 0, PTX_HEADER_LIMIT, &bytes);
	return word == PTX_MAGIC && code_is_ptx(bytes, &arch) ? FORMAT_PTX : FORMAT_UNKNOWN;
}

static inline lanes load(const uint8_t *data)
{
	lanes loaded;

	memcpy(&loaded, data, sizeof(loaded));
	return loaded;
}

static inline lanes has_half(const uint8_t *data, uint32_t half)
{
	return (load(data) == (int8_t)half) & (load(data + 1) == (int8_t)(half >> 8));
}

static inline lanes has_either_half(const uint8_t *data, uint32_t magic)
{
	return has_half(data, magic) | has_half(data + 2, magic >> 16);
}

static inline bool may_hold_magic(const uint8_t *data)
{
	lanes hits = has_either_half(data, FATBIN_MAGIC) | has_either_half(data, ELF_MAGIC) |
	             has_either_half(data, ZSTD_MAGICNUMBER) | has_half(data, PTX_MAGIC);
	uint64_t halves[2];

	memcpy(halves, &hits, sizeof(halves));
	return (halves[0] | halves[1]) != 0;
}

enum format sniff_next(struct slice bytes, size_t *at, size_t end)
{
	for (size_t block = *at; block < end; block += LANES) {
		if (slice_holds(bytes, block, LANES + MAGIC_SIZE) && !may_hold_magic(bytes.data + block))
			continue;
		for (size_t i = block; i < block + LANES && i < end; i++) {
			enum format format = sniff_embedded((struct slice){bytes.data + i, bytes.size - i});

			if (format != FORMAT_UNKNOWN) {
				*at = i;
				return format;
			}
		}
	}
	return FORMAT_UNKNOWN;
}

size_t sniff_zeros(struct slice bytes)
{
	size_t count = 0;

	while (count < bytes.size && bytes.data[count] == 0)
		count++;
	return count;
}

bool sniff_is_padding(struct slice bytes)
{
	return bytes.size < SMALLEST_IMAGE || sniff_zeros(bytes) == bytes.size;
}

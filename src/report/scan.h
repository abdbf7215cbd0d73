/* What a scan finds, and the writers that it streams its findings to, in the order of the input. */
#ifndef WARPGUARD_REPORT_SCAN_H
#define WARPGUARD_REPORT_SCAN_H

#include <stdio.h>

#include "analysis/coverage.h"
#include "base/sha256.h"
#include "image/code.h"

struct scan_place {
	const char *file;
	const char *within; /* archive member, section; may be empty */
	uint64_t offset;    /* in the file */
};

struct scan_image {
	struct arch arch;
	uint64_t size;
	struct sha256 sha256;
	struct coverage coverage;
};

/* Why code that may run was not judged. */
enum gap { GAP_PTX, GAP_LTO, GAP_UNKNOWN_KIND, GAP_UNKNOWN_SM, GAP_OLDER_CUBIN, GAP_COUNT };

struct scan_tally {
	uint64_t files;
	uint64_t images;
	uint64_t functions;
	uint64_t no_surface; /* functions */
	uint64_t sites[OUTCOME_COUNT];
	uint64_t kernels[OUTCOME_COUNT];
	uint64_t gaps[GAP_COUNT];
	uint64_t companions; /* PTX and LTO code beside a cubin */
	uint64_t skipped;    /* by --arch */
	uint64_t errors;
};

/* From best to worst. */
enum scan_verdict { SCAN_PASS, SCAN_INCOMPLETE, SCAN_FAIL, SCAN_ERROR };

enum scan_detail { DETAIL_FILES, DETAIL_IMAGES, DETAIL_FUNCTIONS, DETAIL_SITES };

struct scan_writer {
	void (*image)(struct scan_writer *writer, const struct scan_place *place,
	              const struct scan_image *image);
	/* `arch.sm` is 0 where it is not known. */
	void (*gap)(struct scan_writer *writer, const struct scan_place *place, struct arch arch,
	            enum gap gap);
	void (*error)(struct scan_writer *writer, const struct scan_place *place, const struct error *error);
	void (*file)(struct scan_writer *writer, const char *file, const struct scan_tally *tally);
	/* Ends the report and frees the writer. False if memory ran out, and the report is not whole. */
	bool (*finish)(struct scan_writer *writer, const struct scan_tally *total, enum scan_verdict verdict);
};

/* NULL when memory ran out. */
struct scan_writer *scan_text_new(FILE *out, enum scan_detail detail);
struct scan_writer *scan_json_new(FILE *out);

/* The stable name, such as "ptx-only", and a phrase for people. */
const char *gap_name(enum gap gap);
const char *gap_reason(enum gap gap);
const char *scan_verdict_name(enum scan_verdict verdict);

void scan_tally_image(struct scan_tally *tally, const struct coverage *coverage);
void scan_tally_add(struct scan_tally *total, const struct scan_tally *part);
uint64_t scan_tally_gaps(const struct scan_tally *tally);
/* Sites with this outcome; for no-surface, functions. An uncovered kernel counts even if no site says so. */
uint64_t scan_tally_outcome(const struct scan_tally *tally, enum outcome outcome);
/* `fail_on` has one bit for each outcome. */
enum scan_verdict scan_verdict(const struct scan_tally *total, unsigned fail_on);

/* "FILE (WITHIN), offset 0x40", escaped for a terminal. */
void scan_place_print(FILE *out, const struct scan_place *place, bool with_offset);

#endif

/* How loaded code is found and read back. docs/internals/loaded-code.md tells the whole of it.
 *
 * The driver does not say where it loads code. So a rewritten image has a variable, the table of places, with
 * an entry for each section that is to be read. The map says what the runtime must find at each place. */
#ifndef WARPGUARD_WIRE_CODE_MAP_H
#define WARPGUARD_WIRE_CODE_MAP_H

#include <stdint.h>

#define CODE_PLACES_NAME "__warpguard_places"

/* An entry of the table is a section's address, and then zeros. */
enum { CODE_PLACE_SIZE = 16, CODE_SECTION_ALIGNMENT = 128 };

/* The limit on a piece bounds the time that one warp reads, and the degree of its sum. */
enum { CODE_PIECE_LIMIT = 16 << 10 };

/* A part of one function, or of a section's stubs. */
struct code_piece {
	uint64_t at; /* in the image */
	uint32_t place;
	uint32_t offset; /* in the section */
	uint32_t size;
	uint32_t function; /* it indexes the coverage; for stubs, it is the section's first */
	uint16_t begins_function;
	uint16_t begins_kernel;
	uint32_t is_stubs;
	uint32_t first_hole;
	uint32_t hole_count;
};

/* Bits of an instruction that the driver may set as it loads the code. */
struct code_hole {
	uint64_t offset; /* in the section */
	uint64_t mask[2];
};

/* The pieces follow, and then the holes. */
struct code_map {
	uint64_t places; /* entries of the table */
	uint64_t pieces;
	uint64_t holes;
};

/* What a process has read so far. */
struct code_tally {
	uint64_t kernels;
	uint64_t functions; /* the kernels included */
	uint64_t bytes;
	uint64_t readings;
};

#endif

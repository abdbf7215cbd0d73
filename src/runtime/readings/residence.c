/* A piece's first reading must match the bytes that the driver was given, but for the holes, which are read
 * one by one. Each later reading must match the one before it, holes and all. */
#include "runtime/readings/residence.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/quiet.h"
#include "runtime/session.h"
#include "runtime/way/parcel.h"

/* No sum is as large as the first, and no section lies at the second. */
#define NEVER_READ UINT64_MAX
#define MISPLACED UINT64_MAX

enum { ADDRESS_BITS = 57 };

static const struct code_piece *pieces_of(const struct code_map *map)
{
	return (const void *)(map + 1);
}

static const struct code_hole *holes_of(const struct code_map *map, const struct code_piece *piece)
{
	return (const struct code_hole *)(const void *)(pieces_of(map) + map->pieces) + piece->first_hole;
}

/* Once the run is over, no map comes. */
static void fetch_map(struct residence *residence)
{
	struct attachments received;
	struct reply reply = session_call((struct request){.kind = REQUEST_CODE_MAP,
	                                                   .takes_no_descriptor = true,
	                                                   .load = residence->image->load},
	                                  NULL, &received);

	if (parcel_is_in(&received)) {
		residence->map_size = reply.image_size;
		residence->map = parcel_copy(&received, NULL, reply.image_size, PROT_READ, 0);
		if (!residence->map)
			session_fail("cannot map the map of an image's code: %s", strerror(errno));
		residence->sections = session_must_have(array_new(residence->map->places, sizeof(uint64_t)));
		residence->sums = session_must_have(array_new(residence->map->pieces, sizeof(uint64_t)));
		for (size_t i = 0; i < residence->map->pieces; i++)
			residence->sums[i] = NEVER_READ;
	}
	attachments_free(&received);
}

static void add_job(read_jobs *jobs, uint64_t address, uint64_t size)
{
	if (!ARRAY_PUSH(jobs, (struct read_job){address, size, {0, 0}}))
		(void)session_must_have(NULL);
}

/* Gives 0 for a piece that cannot be read. */
static uint64_t section_of(const struct residence *residence, const struct code_piece *piece)
{
	return residence->sections[piece->place] == MISPLACED ? 0 : residence->sections[piece->place];
}

void residence_ask(struct residence *residence, enum reading_step step, read_jobs *jobs)
{
	if (!residence->map && residence->table && step == STEP_FIND)
		fetch_map(residence);
	const struct code_map *map = residence->map;

	for (size_t i = 0; map && step == STEP_FIND && i < map->places; i++)
		if (!residence->sections[i])
			add_job(jobs, residence->table + i * CODE_PLACE_SIZE, 0);
	for (size_t i = 0; map && step == STEP_SUM && i < map->pieces; i++) {
		const struct code_piece *piece = &pieces_of(map)[i];
		uint64_t section = section_of(residence, piece);

		if (!section)
			continue;
		for (size_t h = 0; residence->sums[i] == NEVER_READ && h < piece->hole_count; h++)
			add_job(jobs, section + holes_of(map, piece)[h].offset, 0);
		add_job(jobs, section + piece->offset, piece->size);
	}
}

/* The program can write to the table, and a read at a wrong address would crash its context. So an address is
 * taken only once, and only if it can be a section's. A write that hides code in that way must not pass. */
static void take_place(struct residence *residence, size_t index, const struct read_job *job)
{
	uint64_t section = job->result[0];

	if (job->result[1] || section % CODE_SECTION_ALIGNMENT || section >> ADDRESS_BITS ||
	    section <= UINT32_MAX) {
		section = MISPLACED;
		session_tell(REQUEST_GAP,
		             "some loaded code cannot be read back: its address in %s was overwritten",
		             CODE_PLACES_NAME);
	}
	residence->sections[index] = section;
}

/* Gives the sum that the piece's first reading must have. `jobs` are those of its holes. */
static uint64_t first_sum(const struct residence *residence, const struct code_piece *piece,
                          const struct sum_key *key, const struct read_job *jobs)
{
	uint64_t *words = session_must_have(malloc(piece->size));
	uint64_t sum;

	memcpy(words, (const char *)residence->image->bytes + piece->at, piece->size);
	for (size_t h = 0; h < piece->hole_count; h++) {
		const struct code_hole *hole = &holes_of(residence->map, piece)[h];
		uint64_t *word = &words[(hole->offset - piece->offset) / sizeof(*words)];

		for (size_t half = 0; half < 2; half++)
			word[half] ^= (word[half] ^ jobs[h].result[half]) & hole->mask[half];
	}
	sum = sum_of(key, words, piece->size);
	free(words);
	return sum;
}

static const struct read_job *take_piece(struct residence *residence, size_t index, const struct sum_key *key,
                                         const struct read_job *jobs)
{
	const struct code_piece *piece = &pieces_of(residence->map)[index];
	uint64_t *sum = &residence->sums[index];

	if (*sum == NEVER_READ) {
		*sum = first_sum(residence, piece, key, jobs);
		jobs += piece->hole_count;
		session_memory()->code.kernels += piece->begins_kernel;
		session_memory()->code.functions += piece->begins_function;
		session_memory()->code.bytes += piece->size;
	}
	if (jobs->result[0] != *sum)
		(void)session_call((struct request){.kind = REQUEST_CODE_CHANGED,
		                                    .load = residence->image->load,
		                                    .piece = *piece},
		                   NULL, NULL);
	*sum = jobs->result[0];
	return jobs + 1;
}

const struct read_job *residence_take(struct residence *residence, enum reading_step step,
                                      const struct sum_key *key, const struct read_job *jobs)
{
	const struct code_map *map = residence->map;

	for (size_t i = 0; map && step == STEP_FIND && i < map->places; i++)
		if (!residence->sections[i])
			take_place(residence, i, jobs++);
	for (size_t i = 0; map && step == STEP_SUM && i < map->pieces; i++)
		if (section_of(residence, &pieces_of(map)[i]))
			jobs = take_piece(residence, i, key, jobs);
	residence->was_read |= step == STEP_SUM;
	return jobs;
}

void residence_free(struct residence *residence)
{
	if (residence->map)
		quiet_unmap(residence->map, residence->map_size);
	free(residence->sections);
	free(residence->sums);
	free(residence);
}

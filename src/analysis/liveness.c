/* Backward data flow over basic blocks, joined across calls until nothing changes.
 *
 * A call passes on all that is live after it, and a return all that is live after any call of its
 * function. One spare bit, SITE_AHEAD, flows with the registers: it says that a site can still follow. */
#include "analysis/liveness.h"

#include <stdlib.h>

#include "sass/operands.h"

enum { SITE_AHEAD = 1 << PT, SWEEP_LIMIT = 256, OPERATION_COUNT = 512 };

struct block {
	uint32_t begin;
	uint32_t end;
	struct run edges_in;
	bool falls_through;
	const struct site *site; /* its last instruction, if that is one */
	struct registers reads;  /* before any write */
	struct registers kills;
	struct registers unguarded;
	struct registers live_out;
};

struct solver {
	const struct program *program;
	struct liveness *liveness;
	ARRAY_OF(struct block) blocks;
	struct run *function_blocks;
	bool *stale;
	uint32_t waited[OPERATION_COUNT]; /* the last block in which an instruction of this kind set a barrier
	                                   */
	uint32_t finished[OPERATION_COUNT]; /* the same, for write barriers alone */
};

/* Queued instructions of one kind finish in order, so a barrier on a later one covers the earlier. */
static void note_unguarded(struct solver *solver, struct instruction word, const struct operands *operands,
                           struct block *block)
{
	uint32_t stamp = (uint32_t)solver->blocks.count + 1;
	uint32_t operation = get_field(word, FIELD_OPERATION);

	if (operands->timing == TIMING_QUEUED && get_field(word, FIELD_WRITE_BARRIER) != NO_BARRIER)
		solver->finished[operation] = solver->waited[operation] = stamp;
	if (operands->timing == TIMING_QUEUED && get_field(word, FIELD_READ_BARRIER) != NO_BARRIER)
		solver->waited[operation] = stamp;
	if (solver->waited[operation] != stamp)
		registers_merge(&block->unguarded, &operands->reads);
	if (solver->finished[operation] != stamp)
		registers_merge(&block->unguarded, &operands->writes);
}

static void summarise_block(struct solver *solver, const struct function *function, struct function_use *use,
                            struct block *block)
{
	struct operands operands;

	for (uint32_t i = block->end; i-- > block->begin;) {
		struct instruction word = program_word(solver->program, function, i);

		operands_decode(solver->program->generation, word, &operands);
		registers_remove(&block->reads, &operands.kills);
		registers_merge(&block->reads, &operands.reads);
		registers_merge(&block->kills, &operands.kills);
		registers_merge(&use->touched, &operands.reads);
		registers_merge(&use->touched, &operands.writes);
		use->resizes_registers |= operands.resizes_registers;
		if (operands.timing != TIMING_FIXED)
			note_unguarded(solver, word, &operands, block);
	}
	block->unguarded.words[PREDICATE_WORD] = 0;
}

static bool split_function(struct solver *solver, uint32_t index)
{
	const struct program *program = solver->program;
	const struct function *function = &program->functions.items[index];
	uint32_t edge = function->edges.first;
	uint32_t edges_end = edge + function->edges.count;

	solver->function_blocks[index].first = (uint32_t)solver->blocks.count;
	for (uint32_t at = function->begin; at < function->end;) {
		struct block block = {.begin = at, .edges_in.first = edge};

		while (edge < edges_end && program->edges.items[edge].to == at)
			edge++;
		block.edges_in.count = edge - block.edges_in.first;
		uint32_t limit = edge < edges_end ? program->edges.items[edge].to : function->end;
		while (at < limit && !may_transfer(program_word(program, function, at++)))
			;
		block.end = at;
		block.site = program_site_at(program, function, at - 1);
		block.falls_through = program_falls_through(program, function, at - 1);
		summarise_block(solver, function, &solver->liveness->functions[index], &block);
		if (!ARRAY_PUSH(&solver->blocks, block))
			return false;
		solver->function_blocks[index].count++;
	}
	return true;
}

static void cross_site(struct solver *solver, const struct site *site, struct registers *live)
{
	const struct program *program = solver->program;
	struct function_use *uses = solver->liveness->functions;
	struct registers after = *live;
	struct operands operands;

	if (site->kind == SITE_RETURN)
		registers_merge(live, &uses[site->function].at_return);
	if (site_is_blind_call(site))
		*live = registers_all();
	FOR_RUN (i, site_callees(site)) {
		uint32_t callee = program->targets.items[i];

		solver->stale[callee] |= registers_merge(&uses[callee].at_return, &after);
		registers_merge(live, &uses[callee].at_entry);
	}
	operands_decode(program->generation,
	                program_word(program, &program->functions.items[site->function], site->index),
	                &operands);
	registers_merge(live, &operands.reads);
	live->words[PREDICATE_WORD] |= SITE_AHEAD;
	solver->liveness->before_site[site - program->sites.items] = *live;
}

static int compare_block_end(const void *block, const void *index)
{
	return ((const struct block *)block)->end <= *(const uint32_t *)index ? -1 : 1;
}

/* One pass from the function's end to its start. Marks whatever must be passed over again. */
static void sweep(struct solver *solver, uint32_t index)
{
	const struct program *program = solver->program;
	struct run run = solver->function_blocks[index];
	struct block *blocks = &solver->blocks.items[run.first];
	struct registers live = {0};

	solver->stale[index] = false;
	for (uint32_t b = run.count; b-- > 0;) {
		struct block *block = &blocks[b];

		if (block->falls_through)
			registers_merge(&block->live_out, &live);
		live = block->live_out;
		if (block->site)
			cross_site(solver, block->site, &live);
		registers_remove(&live, &block->kills);
		registers_merge(&live, &block->reads);
		FOR_RUN (e, block->edges_in) {
			size_t from = array_lower_bound(blocks, run.count, sizeof(*blocks),
			                                &program->edges.items[e].from, compare_block_end);

			solver->stale[index] |= registers_merge(&blocks[from].live_out, &live) && from >= b;
		}
	}
	if (registers_merge(&solver->liveness->functions[index].at_entry, &live))
		FOR_RUN (c, program->functions.items[index].callers)
			solver->stale[program->sites.items[program->callers[c]].function] = true;
}

static bool solve(struct solver *solver)
{
	const struct program *program = solver->program;

	for (unsigned round = 0; round < SWEEP_LIMIT; round++) {
		bool swept = false;

		/* Callees first on even rounds, callers first on odd ones. */
		for (size_t i = 0; i < program->functions.count; i++) {
			uint32_t index = program->members[round % 2 ? program->functions.count - 1 - i : i];

			if (solver->stale[index] && solver->function_blocks[index].count) {
				sweep(solver, index);
				swept = true;
			}
		}
		if (!swept)
			return true;
	}
	return false;
}

static void assume_all_live(struct solver *solver)
{
	for (size_t i = 0; i < solver->program->sites.count; i++)
		solver->liveness->before_site[i] = registers_all();
	for (size_t i = 0; i < solver->program->functions.count; i++)
		solver->liveness->functions[i].at_entry = registers_all();
	for (size_t i = 0; i < solver->blocks.count; i++)
		solver->blocks.items[i].live_out.words[PREDICATE_WORD] |= SITE_AHEAD;
}

/* Between sections the calling convention has the compiler finish with every register. */
static void collect_in_flight(struct solver *solver)
{
	const struct program *program = solver->program;
	const struct function *functions = program->functions.items;

	for (uint32_t first = 0, end = 0; first < program->own_function_count; first = end) {
		struct registers in_flight = {0};

		for (;
		     end < program->own_function_count && functions[end].section == functions[first].section;
		     end++) {
			FOR_RUN (b, solver->function_blocks[end]) {
				const struct block *block = &solver->blocks.items[b];

				if (block->site || block->live_out.words[PREDICATE_WORD] & SITE_AHEAD)
					registers_merge(&in_flight, &block->unguarded);
			}
		}
		for (uint32_t i = first; i < end; i++)
			solver->liveness->functions[i].in_flight = in_flight;
	}
}

bool liveness_analyse(struct liveness *liveness, const struct program *program, const bool *wanted)
{
	size_t count = program->functions.count;
	struct solver solver = {.program = program,
	                        .liveness = liveness,
	                        .function_blocks = array_new(count, sizeof(struct run)),
	                        .stale = array_new(count, sizeof(bool))};

	liveness->before_site = array_new(program->sites.count, sizeof(*liveness->before_site));
	liveness->functions = array_new(count, sizeof(*liveness->functions));
	bool done = solver.function_blocks && solver.stale && liveness->before_site && liveness->functions;
	for (uint32_t i = 0; done && i < count; i++) {
		const struct function *function = &program->functions.items[i];
		struct function_use *use = &liveness->functions[i];

		if (!function->section)
			*use = (struct function_use){.at_entry = driver_function_reads(),
			                             .touched = driver_function_writes()};
		else if (wanted[i])
			done = split_function(&solver, i);
		if (function->escapes)
			use->at_return = registers_all();
		if (function->irregular)
			use->at_entry = use->at_return = use->touched = registers_all();
		solver.stale[i] = true;
	}
	if (done && !solve(&solver))
		assume_all_live(&solver);
	if (done)
		collect_in_flight(&solver);
	else
		liveness_free(liveness);
	free(solver.blocks.items);
	free(solver.function_blocks);
	free(solver.stale);
	return done;
}

void liveness_free(struct liveness *liveness)
{
	free(liveness->before_site);
	free(liveness->functions);
	*liveness = (struct liveness){0};
}

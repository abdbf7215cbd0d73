#include "gpu/rewrite/probes/grid.h"

#include "gpu/analysis/program.h"
#include "gpu/sass/emit.h"
#include "wire/trace.h"

enum { WORD = 4, WARP_SHIFT = 5, WARP_SIZE = 32 };

/* The id's sign tells a child from a grid that the host launched, however many of those there were. */
void emit_grid_id(struct assembler *as, unsigned to, unsigned work)
{
	emit_read_constant(as, to, BANK_LAUNCH, as->generation->grid_id);
	emit_read_constant(as, work, BANK_LAUNCH, as->generation->grid_id + WORD);
	emit_logic(as, to, LOGIC_SELECT, to, NUMBER(INT32_MAX), work);
}

/* to = x + size.x * (y + size.y * z). All five are asked for before any is awaited. */
static void emit_linear(struct assembler *as, const struct scratch *scratch, unsigned to,
                        enum special_register x, unsigned sizes)
{
	emit_read_special(as, to, x + 2);
	for (unsigned i = 2; i-- > 0;) {
		emit_read_special(as, scratch->pairs[i], x + i);
		emit_read_constant(as, scratch->pairs[i] + 1, BANK_LAUNCH, sizes + WORD * i);
	}
	for (unsigned i = 2; i-- > 0;)
		emit_multiply_add(as, to, to, REGISTER(scratch->pairs[i] + 1), scratch->pairs[i]);
}

void emit_ring(struct assembler *as, const struct scratch *scratch)
{
	emit_linear(as, scratch, scratch->quad, SPECIAL_BLOCK_X, as->generation->grid_size);
	emit_logic(as, scratch->quad, LOGIC_AND, scratch->quad, NUMBER(TRACE_RINGS - 1), RZ);
}

void emit_ring_and_warp(struct assembler *as, const struct scratch *scratch)
{
	unsigned block = scratch->quad;
	unsigned warp = block + 1;

	emit_linear(as, scratch, warp, SPECIAL_THREAD_X, as->generation->block_size);
	emit_linear(as, scratch, block, SPECIAL_BLOCK_X, as->generation->grid_size);
	emit_shift_right(as, warp, warp, WARP_SHIFT);
	emit_multiply_add(as, warp, block, NUMBER(WARP_SIZE), warp);
	emit_logic(as, block, LOGIC_AND, block, NUMBER(TRACE_RINGS - 1), RZ);
}

/* Multiplies three sizes. Uses the pair `work`. */
static void emit_volume(struct assembler *as, unsigned to, unsigned work, unsigned sizes)
{
	emit_read_constant(as, to, BANK_LAUNCH, sizes);
	for (unsigned i = 0; i < 2; i++)
		emit_read_constant(as, work + i, BANK_LAUNCH, sizes + WORD * (i + 1));
	for (unsigned i = 0; i < 2; i++)
		emit_multiply_add(as, to, to, REGISTER(work + i), RZ);
}

void emit_ring_share(struct assembler *as, const struct scratch *scratch, unsigned to)
{
	unsigned blocks = scratch->pairs[1];

	emit_volume(as, to, scratch->pairs[0], as->generation->block_size);
	emit_volume(as, blocks, scratch->pairs[0], as->generation->grid_size);
	emit_subtract(as, blocks, blocks, scratch->quad);
	emit_add(as, blocks, blocks, TRACE_RINGS - 1);
	emit_shift_right(as, blocks, blocks, trace_bits_for(TRACE_RINGS));
	emit_multiply_add(as, to, to, REGISTER(blocks), RZ);
}

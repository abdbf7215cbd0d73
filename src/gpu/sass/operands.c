/* One table row for each opcode says which fields are registers that it reads and writes, and how its result
 * is timed. An opcode with no row is taken to read and write every register, which is safe but costs proofs
 * and scratch registers. */
#include "gpu/sass/operands.h"

/* A number of registers, or one of these rules for it. */
enum {
	SIZED = 200, /* a load's or store's data, by bits 73-75 */
	PAIR_IF_73,  /* from here: 2 in the 64-bit form of sm_110 on, else 1 */
	PAIR_IF_74,
	PAIR_IF_80,
	CLOCK,      /* CS2R */
	MATRICES,   /* LDSM and STSM */
	WARPGROUP,  /* a wgmma accumulator */
	FRAGMENT,   /* its first operand, which may lie in shared memory instead */
	TENSOR_ROW, /* LDTM and STTM */
};

enum {
	KNOWN = 1 << 0,
	FORMS = 1 << 1, /* the operand form says where b and c are */
	EXACT = 1 << 2, /* it writes all of `out`, not just its first register */
	QUEUED = 1 << 3,
	BACKGROUND = 1 << 4,
	COMPARES = 1 << 5,    /* it writes the predicate in bits 81-83 */
	CARRIES = 1 << 6,     /* it may read predicates in bits 77-79 */
	CHAINS = 1 << 7,      /* it may read a predicate in bits 68-70 */
	UNIFORM_OUT = 1 << 8, /* `out` counts uniform registers */
	SECOND_OUT = 1 << 9,  /* c is written */
	NO_KILL = 1 << 10,    /* some forms leave `out` alone, or read it */
	PREDICATES = 1 << 11, /* it may read any predicate */
	GATED = 1 << 12,      /* bits 64-66 hold a predicate, inverted */
	RESIZES = 1 << 13,
	UNIFORM_GUARD = 1 << 14,
	TENSOR = 1 << 15,
};

struct row {
	uint8_t out, a, b, c;
	uint16_t flags;
};

#define ALU (KNOWN | FORMS | EXACT)
#define SLOW (KNOWN | FORMS | QUEUED)
#define MEMORY (KNOWN | QUEUED)
#define MATRIX (KNOWN | TENSOR | PREDICATES)
#define TEXTURE (KNOWN | QUEUED | SECOND_OUT | NO_KILL)
#define ATOMIC (KNOWN | QUEUED | NO_KILL)
#define UNIFORM (KNOWN | UNIFORM_OUT | UNIFORM_GUARD)
#define TO_UNIFORM (KNOWN | UNIFORM_OUT | QUEUED)

/* Where double precision is queued, its instructions set a barrier before their block ends. */
/* clang-format off */
static const struct row rows[512] = {
	[0x001] = {0, 0, 0, 0, KNOWN},                                    /* PMTRIG */
	[0x002] = {PAIR_IF_80, 0, PAIR_IF_80, 0, ALU},                    /* MOV */
	[0x003] = {1, 1, 1, 0, ALU | PREDICATES},                         /* P2R */
	[0x004] = {0, 1, 1, 0, ALU},                                      /* R2P */
	[0x005] = {CLOCK, 0, 0, 0, KNOWN | EXACT},                        /* CS2R */
	[0x006] = {1, 0, 0, 0, KNOWN},                                    /* VOTE */
	[0x007] = {PAIR_IF_80, PAIR_IF_80, PAIR_IF_80, 0, ALU},           /* SEL */
	[0x008] = {1, 1, 1, 0, ALU},                                      /* FSEL */
	[0x009] = {1, 1, 1, 0, ALU},                                      /* FMNMX */
	[0x00a] = {1, 1, 1, 0, ALU},                                      /* FSET */
	[0x00b] = {0, 1, 1, 0, ALU | COMPARES},                           /* FSETP */
	[0x00c] = {0, PAIR_IF_80, PAIR_IF_80, 0, ALU | COMPARES | CHAINS}, /* ISETP */
	[0x00f] = {1, 1, 1, 1, ALU},                                      /* VIMNMX3 */
	[0x010] = {1, 1, 1, 1, ALU | CARRIES},                            /* IADD3 */
	[0x011] = {1, 1, 1, 1, ALU},                                      /* LEA */
	[0x012] = {1, 1, 1, 1, ALU | COMPARES},                           /* LOP3 */
	[0x013] = {1, 0, 1, 0, ALU},                                      /* IABS */
	[0x014] = {1, 1, 1, 1, ALU},                                      /* VABSDIFF */
	[0x015] = {1, 1, 1, 1, ALU},                                      /* VABSDIFF4 */
	[0x016] = {1, 1, 1, 1, ALU},                                      /* PRMT */
	[0x017] = {PAIR_IF_74, PAIR_IF_74, PAIR_IF_74, 0, ALU | CARRIES}, /* IMNMX */
	[0x019] = {1, 1, 1, 1, ALU},                                      /* SHF */
	[0x01a] = {1, 1, 1, 0, ALU},                                      /* SGXT */
	[0x01b] = {1, 1, 1, 0, ALU},                                      /* BMSK */
	[0x01c] = {0, 0, 0, 0, KNOWN | COMPARES | CARRIES | CHAINS},      /* PLOP3 */
	[0x01d] = {0, 1, 1, 1, ALU | CARRIES | CHAINS},                   /* PLOP3 of sign bits */
	[0x01e] = {0, 1, 1, 1, ALU | CARRIES | CHAINS},
	[0x01f] = {0, 1, 1, 1, ALU | CARRIES | CHAINS},
	[0x020] = {1, 1, 1, 0, ALU},                                      /* FMUL */
	[0x021] = {1, 1, 1, 0, ALU},                                      /* FADD */
	[0x022] = {1, 1, 0, 1, KNOWN},                                    /* FSWZADD */
	[0x023] = {1, 1, 1, 1, ALU},                                      /* FFMA */
	[0x024] = {1, 1, 1, 1, ALU},                                      /* IMAD */
	[0x025] = {2, 1, 1, 2, ALU},                                      /* IMAD.WIDE */
	[0x026] = {1, 1, 1, 1, ALU},                                      /* IDP */
	[0x027] = {1, 1, 1, 2, ALU},                                      /* IMAD.HI */
	[0x028] = {2, 2, 2, 0, ALU},                                      /* DMUL */
	[0x029] = {2, 2, 0, 2, ALU},                                      /* DADD */
	[0x02a] = {0, 2, 2, 0, ALU | COMPARES},                           /* DSETP */
	[0x02b] = {2, 2, 2, 2, ALU},                                      /* DFMA */
	[0x02d] = {0, 0, 0, 0, KNOWN},                                    /* PREEXIT */
	[0x02e] = {0, 0, 0, 0, KNOWN},                                    /* ACQBULK */
	[0x02f] = {1, 0, 0, 0, KNOWN | UNIFORM_OUT},                      /* ELECT */
	[0x030] = {1, 1, 1, 0, ALU},                                      /* HADD2 */
	[0x031] = {1, 1, 1, 1, ALU},                                      /* HFMA2 */
	[0x032] = {1, 1, 1, 0, ALU},                                      /* HMUL2 */
	[0x033] = {1, 1, 1, 0, ALU},                                      /* HSET2 */
	[0x034] = {0, 1, 1, 0, ALU | COMPARES},                           /* HSETP2 */
	[0x035] = {PAIR_IF_73, PAIR_IF_73, PAIR_IF_73, 1, ALU},           /* HFMA2.MMA, IADD */
	[0x036] = {1, 1, 1, 0, ALU},                                      /* VIADD */
	[0x037] = {4, 4, 4, 4, MATRIX},                                   /* IMMA */
	[0x038] = {1, 0, 1, 0, ALU},                                      /* I2I */
	[0x039] = {1, 1, 1, 1, ALU},                                      /* I2IP */
	[0x03a] = {2, 2, 0, 0, MEMORY},                                   /* MOVM */
	[0x03b] = {MATRICES, 1, 0, 0, MEMORY | EXACT},                    /* LDSM */
	[0x03c] = {4, 4, 4, 4, MATRIX},                                   /* HMMA */
	[0x03d] = {4, 4, 4, 4, MATRIX},                                   /* BMMA */
	[0x03e] = {1, 1, 1, 1, ALU},                                      /* F2FP */
	[0x03f] = {8, 16, 8, 8, MATRIX},                                  /* DMMA */
	[0x040] = {1, 1, 1, 0, ALU},                                      /* HMNMX2 */
	[0x043] = {1, 1, 1, 1, ALU},                                      /* F2IP */
	[0x044] = {0, 1, MATRICES, 0, MEMORY},                            /* STSM */
	[0x045] = {1, 0, 1, 0, ALU},                                      /* I2FP */
	[0x046] = {1, 1, 1, 1, ALU},                                      /* VIADDMNMX */
	[0x047] = {1, 1, 1, 1, ALU},                                      /* VHMNMX */
	[0x048] = {1, 1, 1, 0, ALU},                                      /* VIMNMX */
	[0x049] = {2, 2, 2, 2, ALU},                                      /* FFMA2 */
	[0x04a] = {2, 2, 2, 0, ALU},                                      /* FMUL2 */
	[0x04b] = {2, 2, 2, 0, ALU},                                      /* FADD2 */
	[0x076] = {1, 1, 1, 1, ALU},                                      /* FMNMX3 */
	[0x077] = {0, 0, 0, 0, KNOWN},                                    /* ACQSHMINIT */
	[0x086] = {1, 0, 0, 0, KNOWN | UNIFORM_OUT},                      /* VOTEU */
	[0x0ca] = {1, 1, 0, 0, KNOWN | UNIFORM_OUT},                      /* R2UR of fixed latency */
	[0x0cb] = {2, 0, 0, 0, UNIFORM},                                  /* CS2UR */
	[0x0cc] = {1, 1, 0, 0, TO_UNIFORM},                               /* CREDUX */
	[0x100] = {1, 0, 1, 0, SLOW},                                     /* FLO */
	[0x101] = {1, 0, 1, 0, SLOW},                                     /* BREV */
	[0x102] = {0, 1, 1, 0, SLOW | COMPARES},                          /* FCHK */
	[0x104] = {1, 0, 1, 0, SLOW},                                     /* F2F */
	[0x105] = {1, 0, 1, 0, SLOW},                                     /* F2I */
	[0x106] = {1, 0, 1, 0, SLOW},                                     /* I2F */
	[0x107] = {1, 0, 1, 0, SLOW},                                     /* FRND */
	[0x108] = {1, 0, 1, 0, SLOW},                                     /* MUFU */
	[0x109] = {1, 0, 1, 0, SLOW},                                     /* POPC */
	[0x110] = {2, 0, 2, 0, SLOW},                                     /* F2F, 64 bits */
	[0x111] = {2, 0, 2, 0, SLOW},                                     /* F2I, 64 bits */
	[0x112] = {2, 0, 2, 0, SLOW},                                     /* I2F, 64 bits */
	[0x113] = {2, 0, 2, 0, SLOW},                                     /* FRND, 64 bits */
	[0x118] = {0, 0, 0, 0, KNOWN},                                    /* NOP */
	[0x119] = {1, 0, 0, 0, MEMORY},                                   /* S2R */
	[0x11a] = {0, 0, 0, 0, KNOWN},                                    /* DEPBAR */
	[0x11b] = {0, 0, 0, 0, KNOWN},                                    /* ENDCOLLECTIVE */
	[0x11c] = {1, 0, 0, 0, ATOMIC},                                   /* B2R */
	[0x11d] = {0, 0, 1, 0, KNOWN},                                    /* BAR */
	[0x13f] = {0, 0, 0, 0, KNOWN},                                    /* CCTL */
	[0x140] = {0, 0, 0, 0, KNOWN},
	[0x141] = {0, 0, 0, 0, KNOWN},                                    /* BSYNC */
	[0x142] = {0, 0, 0, 0, KNOWN},                                    /* BREAK */
	[0x143] = {0, 2, 0, 0, KNOWN},                                    /* CALL.ABS */
	[0x144] = {0, 2, 0, 0, KNOWN},                                    /* CALL.REL */
	[0x145] = {0, 0, 0, 0, KNOWN},                                    /* BSSY */
	[0x146] = {0, 0, 0, 0, KNOWN},                                    /* YIELD */
	[0x147] = {0, 0, 0, 0, KNOWN},                                    /* BRA */
	[0x148] = {0, 1, 1, 0, KNOWN},                                    /* WARPSYNC */
	[0x149] = {0, 2, 0, 0, KNOWN},                                    /* BRX */
	[0x14a] = {0, 0, 0, 0, KNOWN},                                    /* JMP */
	[0x14c] = {0, 2, 0, 0, KNOWN},                                    /* JMX */
	[0x14d] = {0, 0, 0, 0, KNOWN},                                    /* EXIT */
	[0x14e] = {2, 0, 0, 0, KNOWN | EXACT},                            /* LEPC */
	[0x150] = {0, 2, 0, 0, KNOWN},                                    /* RET */
	[0x152] = {0, 0, 1, 0, KNOWN | FORMS},                            /* RPCMOV to the PC store */
	[0x153] = {1, 0, 0, 0, KNOWN},                                    /* RPCMOV from it */
	[0x155] = {1, 0, 0, 0, ATOMIC},                                   /* BMOV from a barrier */
	[0x156] = {0, 0, 1, 0, SLOW},                                     /* BMOV to a barrier */
	[0x157] = {0, 0, 2, 0, SLOW},
	[0x158] = {0, 0, 0, 0, KNOWN},                                    /* BRXU */
	[0x159] = {0, 0, 0, 0, KNOWN},                                    /* JMXU */
	[0x15b] = {0, 0, 0, 0, KNOWN},                                    /* KILL */
	[0x15c] = {0, 0, 0, 0, KNOWN},                                    /* BPT */
	[0x15d] = {0, 0, 1, 0, KNOWN | FORMS},                            /* NANOSLEEP */
	[0x17e] = {4, 2, 0, 4, TEXTURE | PREDICATES},                     /* LDG, 256 bits */
	[0x180] = {SIZED, 2, 0, 0, MEMORY | EXACT | GATED},               /* LD */
	[0x181] = {SIZED, 2, 0, 0, MEMORY | EXACT | GATED},               /* LDG */
	[0x182] = {SIZED, 1, 0, 0, MEMORY | EXACT},                       /* LDC */
	[0x183] = {SIZED, 1, 0, 0, MEMORY | EXACT},                       /* LDL */
	[0x184] = {SIZED, 1, 0, 0, MEMORY | EXACT},                       /* LDS */
	[0x185] = {0, 2, SIZED, SIZED, MEMORY},                           /* ST */
	[0x186] = {0, 2, SIZED, 0, MEMORY},                               /* STG */
	[0x187] = {0, 1, SIZED, 0, MEMORY},                               /* STL */
	[0x188] = {0, 1, SIZED, 0, MEMORY},                               /* STS */
	[0x189] = {1, 1, 1, 1, MEMORY},                                   /* SHFL */
	[0x18a] = {4, 2, 4, 0, ATOMIC},                                   /* ATOM */
	[0x18b] = {4, 2, 4, 4, ATOMIC},                                   /* ATOM.CAS */
	[0x18c] = {4, 1, 4, 0, ATOMIC},                                   /* ATOMS */
	[0x18d] = {4, 1, 4, 4, ATOMIC},                                   /* ATOMS.CAS */
	[0x18e] = {0, 2, 4, 0, MEMORY},                                   /* RED */
	[0x18f] = {0, 2, 0, 0, MEMORY},                                   /* CCTL */
	[0x190] = {0, 1, 0, 0, MEMORY},                                   /* CCTLL */
	[0x192] = {0, 0, 0, 0, KNOWN},                                    /* MEMBAR */
	[0x1a1] = {1, 2, 0, 0, MEMORY},                                   /* MATCH */
	[0x1a2] = {4, 2, 4, 0, ATOMIC},                                   /* ATOM, floats */
	[0x1a3] = {4, 2, 4, 0, ATOMIC},                                   /* ATOMG, floats */
	[0x1a4] = {4, 2, 0, 0, ATOMIC | GATED},                           /* LDGMC */
	[0x1a5] = {4, 2, 0, 0, ATOMIC | GATED},
	[0x1a6] = {0, 2, 4, 0, MEMORY},                                   /* RED, floats */
	[0x1a7] = {2, 2, 2, 0, ATOMIC},                                   /* SYNCS */
	[0x1a8] = {4, 2, 4, 0, ATOMIC},                                   /* ATOMG */
	[0x1a9] = {4, 2, 4, 4, ATOMIC},                                   /* ATOMG.CAS */
	[0x1aa] = {1, 2, 0, 0, ATOMIC},                                   /* QSPC */
	[0x1ab] = {0, 0, 0, 0, KNOWN},                                    /* ERRBAR */
	[0x1ac] = {SIZED, 0, 0, 0, UNIFORM},                              /* LDCU */
	[0x1af] = {0, 0, 0, 0, KNOWN},                                    /* LDGDEPBAR */
	[0x1b0] = {0, 1, 0, 0, MEMORY},                                   /* ARRIVES */
	[0x1b1] = {0, 1, 0, 0, MEMORY},                                   /* SYNCS.CCTL */
	[0x1b2] = {2, 0, 0, 0, UNIFORM},                                  /* SYNCS, uniform */
	[0x1bd] = {0, 2, 4, 0, MEMORY},                                   /* STAS */
	[0x1be] = {0, 2, 4, 0, MEMORY},                                   /* REDAS */
	[0x1c2] = {1, 1, 0, 0, TO_UNIFORM},                               /* R2UR */
	[0x1c3] = {1, 0, 0, 0, UNIFORM},                                  /* S2UR */
	[0x1c4] = {1, 1, 0, 0, TO_UNIFORM},                               /* REDUX */
	[0x1c5] = {0, 0, 0, 0, KNOWN},                                    /* WARPGROUP */
	[0x1c6] = {0, 0, 0, 0, KNOWN},                                    /* FENCE */
	[0x1c8] = {0, 0, 0, 0, UNIFORM | RESIZES},                        /* USETMAXREG */
	[0x1ed] = {0, 0, TENSOR_ROW, 0, KNOWN | BACKGROUND | UNIFORM_GUARD},           /* STTM */
	[0x1ee] = {TENSOR_ROW, 0, 0, 0, KNOWN | BACKGROUND | UNIFORM_GUARD | NO_KILL}, /* LDTM */
};

/* Opcodes that share a row, or whose meaning depends on the SM. The first match holds. */
static const struct operand_span {
	uint16_t first, last;
	uint8_t first_sm, last_sm;
	struct row row;
} spans[] = {
	{0x036, 0x036, 75, 75, {4, 4, 4, 4, MATRIX}},                             /* HMMA.884 */
	{0x04a, 0x04b, 110, 121, {2, 2, 2, 0, KNOWN | FORMS | NO_KILL | UNIFORM_OUT}}, /* or UVIMNMX */
	{0x04c, 0x05f, 100, 121, {2, 0, 0, 0, UNIFORM}},                          /* uniform floats */
	{0x07a, 0x07f, 89, 121, {4, 4, 4, 4, MATRIX}},                            /* QMMA, OMMA */
	{0x082, 0x085, 75, 121, {2, 0, 0, 0, UNIFORM}},                           /* uniform integers */
	{0x087, 0x0bf, 75, 121, {2, 0, 0, 0, UNIFORM}},
	{0x160, 0x174, 75, 121, {4, 4, 4, 4, TEXTURE}},                           /* textures */
	{0x17f, 0x17f, 100, 121, {4, 2, 4, 0, MEMORY | NO_KILL}},                 /* STG, 256 bits */
	{0x193, 0x1a0, 75, 121, {4, 4, 4, 4, TEXTURE}},                           /* surfaces */
	{0x1ae, 0x1ae, 80, 121, {1, 2, 0, 0, MEMORY | NO_KILL}},                  /* LDGSTS */
	{0x1b4, 0x1bc, 90, 121, {0, 0, 0, 0, UNIFORM}},                           /* bulk copies */
	{0x1c7, 0x1c7, 90, 121, {2, 0, 0, 0, UNIFORM}},                           /* UCGABAR */
	{0x1c9, 0x1cb, 90, 121, {0, 0, 0, 0, UNIFORM}},                           /* USETSHMSZ and others */
	{0x1ce, 0x1ce, 90, 121, {2, 0, 0, 0, UNIFORM}},                           /* ULEPC */
	{0x1e3, 0x1ea, 100, 110, {2, 0, 0, 0, UNIFORM}},                          /* tensor memory */
	{0x1f0, 0x1f3, 90, 90, {WARPGROUP, FRAGMENT, 0, WARPGROUP, KNOWN | BACKGROUND | NO_KILL}}, /* wgmma */
};
/* clang-format on */

enum {
	OPCODE_BMOV_BARRIERS = 0xf55, /* from one to another, so with no register */
	OPCODE_P2R_MASKED = 0x803,    /* an immediate says which predicates it reads */
	OP_NOP = 0x118,
	OP_HMMA_884 = 0x036,
	OP_LDSM = 0x03b,
	OP_STSM = 0x044,
	OP_LD = 0x180,
	OP_RED = 0x18e,
	OP_RED_FLOAT = 0x1a6,
	OP_MUFU = 0x108,
	OP_FMUL2 = 0x04a,
	OP_FADD2 = 0x04b,
	OP_BLOCK_SCALED_FIRST = 0x07a,
	OP_BLOCK_SCALED_LAST = 0x07f
};

static const struct row *row_of(const struct generation *generation, uint32_t operation)
{
	bool varies = operation == OP_HMMA_884 || operation == OP_FMUL2 || operation == OP_FADD2;

	if (rows[operation].flags && !varies)
		return &rows[operation];
	for (size_t i = 0; i < sizeof(spans) / sizeof(spans[0]); i++)
		if (operation >= spans[i].first && operation <= spans[i].last &&
		    generation->last_sm >= spans[i].first_sm && generation->first_sm <= spans[i].last_sm)
			return &spans[i].row;
	return &rows[operation];
}

static unsigned width_of(const struct generation *generation, struct instruction word, unsigned width)
{
	static const uint8_t sizes[] = {1, 1, 1, 1, 1, 2, 4, 4};
	uint32_t form = get_field(word, FIELD_FORM);

	switch (width) {
	case SIZED:
		return sizes[get_field(word, FIELD(73, 3))];
	case PAIR_IF_73:
		return generation->wide_integers && get_bit(word, 73) ? 2 : 1;
	case PAIR_IF_74:
		return generation->wide_integers && get_bit(word, 74) ? 2 : 1;
	case PAIR_IF_80:
		return generation->wide_integers && (get_bit(word, 80) || form == FORM_IMMEDIATE_LAST ||
		                                     form == FORM_CONSTANT_LAST || form == FORM_UNIFORM_LAST)
		               ? 2
		               : 1;
	case CLOCK:
		return get_bit(word, 80) ? 2 : 1;
	case MATRICES:
		return 1U << get_field(word, FIELD(72, 2));
	case FRAGMENT:
		return form == FORM_IMMEDIATE ? 0 : 4;
	case WARPGROUP:
	case TENSOR_ROW:
		return 128;
	default:
		return width;
	}
}

/* A group of registers starts at a multiple of its size, up to four. */
static inline void add_group(struct registers *set, unsigned first, unsigned count)
{
	if (count <= 1) { /* nearly always, and without a branch on the register */
		set->words[first / 64] |= (uint64_t)(count && first != RZ) << first % 64;
		return;
	}
	if (first % 2 == 1)
		count = 1;
	if (first % 4 == 2 && count > 2)
		count = 2;
	registers_add(set, first, count);
}

static void decode_sources(const struct generation *generation, struct instruction word,
                           const struct row *row, struct registers *reads)
{
	uint32_t form = get_field(word, FIELD_FORM);
	unsigned at_32 = width_of(generation, word, row->b);
	unsigned at_64 = width_of(generation, word, row->c);

	if ((row->flags & FORMS) && form != FORM_REGISTERS) {
		bool swapped = form == FORM_IMMEDIATE_LAST || form == FORM_CONSTANT_LAST ||
		               form == FORM_UNIFORM_LAST;

		/* With two operands, the "last" forms replace b itself. */
		if (swapped)
			at_64 = at_64 ? at_32 : 0;
		if (form == FORM_CONSTANT_LAST && generation->wide_integers && !row->c)
			at_32 = width_of(generation, word, row->b); /* no constant operands here: SEL.64 */
		else
			at_32 = 0;
	}
	add_group(reads, get_field(word, FIELD_A), width_of(generation, word, row->a));
	add_group(reads, get_field(word, FIELD_B), at_32);
	add_group(reads, get_field(word, FIELD_C), at_64);
}

static void decode_predicates(struct instruction word, const struct row *row, struct operands *operands)
{
	struct registers *reads = &operands->reads;

	if (row->flags & UNIFORM_GUARD)
		return;
	registers_add_predicate(reads, get_field(word, FIELD_GUARD));
	registers_add_predicate(reads, get_field(word, FIELD_PREDICATE_IN));
	if (row->flags & CARRIES)
		registers_add_predicate(reads, get_field(word, FIELD(77, 3)));
	if (row->flags & CHAINS)
		registers_add_predicate(reads, get_field(word, FIELD(68, 3)));
	if (row->flags & GATED)
		registers_add_predicate(reads, ~get_field(word, FIELD(64, 3)));
	if (get_field(word, FIELD_OPCODE) == OPCODE_P2R_MASKED &&
	    get_field(word, FIELD_IMMEDIATE) <= ALL_PREDICATES)
		reads->words[PREDICATE_WORD] |= get_field(word, FIELD_IMMEDIATE);
	else if (row->flags & PREDICATES)
		reads->words[PREDICATE_WORD] = ALL_PREDICATES;
	if ((row->flags & COMPARES) && get_field(word, FIELD_GUARD) == PT)
		registers_add_predicate(&operands->kills, get_field(word, FIELD_PREDICATE_OUT));
}

static void decode_results(const struct generation *generation, struct instruction word,
                           const struct row *row, struct operands *operands)
{
	unsigned first = get_field(word, FIELD_DESTINATION);
	unsigned count = width_of(generation, word, row->out);

	if (row->flags & UNIFORM_OUT) {
		operands->uniform_first = (uint16_t)(UR0 + first);
		operands->uniform_count = (uint16_t)(first % 2 && count ? 1 : count);
		if (!(row->flags & NO_KILL))
			return;
	}
	add_group(&operands->writes, first, count);
	if (row->flags & SECOND_OUT)
		add_group(&operands->writes, get_field(word, FIELD_C), row->c);
	if (row->flags & NO_KILL)
		add_group(&operands->reads, first, count);
	else if (count && get_field(word, FIELD_GUARD) == PT)
		add_group(&operands->kills, first, row->flags & EXACT ? count : 1);
}

static bool is_always_queued(uint32_t operation)
{
	return (operation >= OP_LD && operation <= OP_RED) || operation == OP_RED_FLOAT ||
	       operation == OP_LDSM || operation == OP_STSM || operation == OP_MUFU;
}

/* Gives NULL for an opcode that we do not know. */
static inline const struct row *decode_writes(const struct generation *generation, struct instruction word,
                                              struct operands *operands)
{
	uint32_t operation = get_field(word, FIELD_OPERATION);
	const struct row *row = row_of(
		generation, get_field(word, FIELD_OPCODE) == OPCODE_BMOV_BARRIERS ? OP_NOP : operation);

	/* The analysis spends much of its time here, and compilers clear the whole structure with a slow
	 * string instruction. */
	operands->reads = operands->writes = operands->kills = (struct registers){0};
	operands->uniform_first = operands->uniform_count = 0;
	operands->timing = TIMING_FIXED;
	operands->known = row->flags & KNOWN;
	operands->can_signal = is_always_queued(operation);
	operands->resizes_to = 0;
	if (row->flags & RESIZES)
		operands->resizes_to = get_field(word, FIELD_FORM) == FORM_IMMEDIATE &&
		                                       get_field(word, FIELD_IMMEDIATE) > LEAST_REGISTERS
		                               ? get_field(word, FIELD_IMMEDIATE)
		                               : LEAST_REGISTERS;
	if (!operands->known) {
		operands->reads = operands->writes = registers_all();
		operands->uniform_first = UR0;
		operands->uniform_count = UR0;
		return NULL;
	}
	decode_results(generation, word, row, operands);
	return row;
}

void operands_decode_writes(const struct generation *generation, struct instruction word,
                            struct operands *operands)
{
	(void)decode_writes(generation, word, operands);
}

void operands_decode(const struct generation *generation, struct instruction word, struct operands *operands)
{
	const struct row *row = decode_writes(generation, word, operands);
	uint32_t operation = get_field(word, FIELD_OPERATION);

	if (!row)
		return;
	if (row->flags & (QUEUED | BACKGROUND))
		operands->timing = row->flags & QUEUED ? TIMING_QUEUED : TIMING_BACKGROUND;
	decode_sources(generation, word, row, &operands->reads);
	decode_predicates(word, row, operands);
	/* Sparse and block-scaled matrix forms name two more registers. */
	if (row->out == WARPGROUP)
		registers_add(&operands->reads, get_field(word, FIELD(40, 8)), 1);
	if (row->flags & TENSOR) {
		operands->timing = TIMING_MATRIX;
		registers_add(&operands->reads, get_field(word, FIELD(40, 8)), 2);
		if (operation >= OP_BLOCK_SCALED_FIRST && operation <= OP_BLOCK_SCALED_LAST)
			registers_add(&operands->reads, get_field(word, FIELD(52, 8)), 1);
	}
}

bool operands_write(const struct operands *operands, unsigned reg)
{
	if (reg < UR0)
		return registers_has(&operands->writes, reg);
	return reg >= operands->uniform_first &&
	       reg < (unsigned)operands->uniform_first + operands->uniform_count;
}

/* A target is compared with each of a few ways in turn, with no branch. More ways are searched by halves: a
 * return's by the pending call, and others by the target. In a linked image a target is an address, and
 * relocations give those of the ways' functions. */
#include "gpu/rewrite/probes/targets.h"

#include <stdlib.h>

#include "gpu/rewrite/checks/set_check.h"
#include "gpu/rewrite/checks/token.h"
#include "gpu/rewrite/halving.h"
#include "gpu/rewrite/probes/grid.h"
#include "gpu/rewrite/probes/state.h"
#include "gpu/rewrite/probes/tracing.h"
#include "gpu/rewrite/probes/ways.h"

enum { MOST_LISTED = 12, MOST_LISTED_RETURNS = 6, LEAF_WAYS = 3 };

/* It uses the first predicate of its scratch, and the quad unless the target is an offset in a lane's own
 * registers. */
struct matcher {
	struct assembler *as;
	const struct program *program;
	const struct graph_point *point;
	const struct site *site;
	const struct scratch *scratch;
};

static struct matcher matcher_for(struct assembler *as, const struct rewrite_plan *plan, uint32_t index,
                                  const struct scratch *scratch)
{
	const struct graph_point *point = &plan->points->all.items[index];

	return (struct matcher){as, plan->program, point, point_site(plan->program, point), scratch};
}

static struct sass_source target_half(const struct matcher *matcher, unsigned half)
{
	unsigned reg = matcher->site->transfer.reg;

	return REGISTER(reg == RZ ? RZ : reg + half);
}

/* Gives a pair of the lane's own that holds the target. */
static unsigned emit_target_pair(const struct matcher *matcher)
{
	if (matcher->site->transfer.reg < RZ)
		return matcher->site->transfer.reg;
	for (unsigned half = 0; half < 2; half++)
		emit_move(matcher->as, matcher->scratch->quad + half, target_half(matcher, half));
	return matcher->scratch->quad;
}

static void emit_pair_differs(const struct matcher *matcher, unsigned pair,
                              const struct sass_source halves[2])
{
	unsigned differs = matcher->scratch->predicates[0];

	emit_compare(matcher->as, differs, pair, COMPARE_DIFFERS, halves[0], COMBINE_AND, PT);
	emit_compare_high(matcher->as, differs, pair + 1, halves[1], differs, PT);
}

static struct sass_source address_half(const struct matcher *matcher, const struct way *way, unsigned half)
{
	return HOLE(half ? HOLE_SYMBOL_HIGH : HOLE_SYMBOL_LOW,
	            matcher->program->functions.items[way->function].symbol);
}

/* The target, less the way's offset, must be the address of the way's function. */
static void emit_return_differs(const struct matcher *matcher, const struct way *way)
{
	int64_t offset = way->index - matcher->program->functions.items[way->function].begin;
	unsigned start = matcher->scratch->quad;
	unsigned work = start + 2;
	unsigned target = emit_target_pair(matcher);

	emit_move(matcher->as, work, NUMBER(matcher->point->base - offset * INSTRUCTION_SIZE));
	emit_multiply_add_signed(matcher->as, start, work, NUMBER(1), target);
	emit_pair_differs(
		matcher, start,
		(struct sass_source[]){address_half(matcher, way, 0), address_half(matcher, way, 1)});
}

static void emit_address_differs(const struct matcher *matcher, const struct way *way)
{
	struct sass_source halves[2];

	if (matcher->point->kind == POINT_RETURN) {
		emit_return_differs(matcher, way);
		return;
	}
	emit_callee_address(matcher->as, matcher->program, matcher->site, way->function,
	                    matcher->scratch->quad + 2, halves);
	emit_pair_differs(matcher, emit_target_pair(matcher), halves);
}

static bool is_in_reach(const struct matcher *matcher, const struct way *way)
{
	const struct function *functions = matcher->program->functions.items;

	if (matcher->point->absolute)
		return matcher->point->kind != POINT_RETURN || functions[way->function].symbol;
	return functions[way->function].section == functions[matcher->point->function].section;
}

static void emit_pending_call(struct assembler *as, unsigned to, const struct lane_state *state)
{
	emit_get_state(as, to, state->calls, SLOT_CALLS, to);
	emit_logic(as, to, LOGIC_AND, to, NUMBER((1U << state->call_bits) - 1), RZ);
}

struct way_search {
	struct matcher matcher;
	ARRAY_OF(struct way) ways; /* those in reach, in the order of their keys */
	unsigned target;
	unsigned differs;
	unsigned found;
	unsigned key; /* for a return, the pending call */
};

/* Only a return's ways have calls. Functions are numbered in the order of their places. */
static int by_key(const void *a, const void *b)
{
	const struct way *first = a;
	const struct way *second = b;

	if (first->call != second->call)
		return COMPARE(first->call, second->call);
	return first->function != second->function ? COMPARE(first->function, second->function)
	                                           : COMPARE(first->index, second->index);
}

static struct sass_source relative_target(const struct matcher *matcher, const struct way *way)
{
	return NUMBER((int64_t)way->index * INSTRUCTION_SIZE - matcher->point->base);
}

static uint32_t found_word(const struct way *way)
{
	unsigned bits = packed_bits(way->code);

	return way->code << (32 - bits) | (way->pushes ? FOUND_PUSHES : 0) | bits;
}

static void emit_found_none(const struct way_search *search)
{
	emit_compare(search->matcher.as, search->differs, search->found, COMPARE_AT_MOST, REGISTER(RZ),
	             COMBINE_AND, PT);
}

static void emit_compare_ways(const void *context, struct run ways)
{
	const struct way_search *search = context;
	const struct matcher *matcher = &search->matcher;
	unsigned differs = search->differs;

	FOR_RUN (w, ways) {
		const struct way *way = &search->ways.items[w];

		if (matcher->point->absolute)
			emit_address_differs(matcher, way);
		else
			emit_compare(matcher->as, differs, search->target, COMPARE_DIFFERS,
			             relative_target(matcher, way), COMBINE_AND, PT);
		if (matcher->point->kind == POINT_RETURN)
			emit_compare(matcher->as, differs, search->key, COMPARE_DIFFERS, NUMBER(way->call),
			             COMBINE_OR, differs);
		emit_select(matcher->as, search->found, differs, search->found, NUMBER(found_word(way)));
	}
	emit_found_none(search);
}

static void emit_is_lower(const void *context, uint32_t item)
{
	const struct way_search *search = context;
	const struct matcher *matcher = &search->matcher;
	const struct way *way = &search->ways.items[item];
	bool returns = matcher->point->kind == POINT_RETURN;
	struct sass_source key = returns                    ? NUMBER(way->call)
	                         : matcher->point->absolute ? address_half(matcher, way, 0)
	                                                    : relative_target(matcher, way);

	emit_compare(matcher->as, search->differs, search->key, COMPARE_AT_MOST, key, COMBINE_AND, PT);
}

/* The driver's functions lie in no order that we know. */
static bool is_halved(const struct way_search *search)
{
	const struct matcher *matcher = &search->matcher;

	if (matcher->point->kind == POINT_RETURN)
		return search->ways.count > MOST_LISTED_RETURNS;
	return search->ways.count > MOST_LISTED && !site_calls_through_slots(matcher->site);
}

static void emit_halved(const struct way_search *search, struct run ways)
{
	const struct matcher *matcher = &search->matcher;
	bool returns = matcher->point->kind == POINT_RETURN;

	if (!returns)
		emit_move(matcher->as, search->key, REGISTER(search->target));
	emit_halving(&(struct halving){matcher->as, LEAF_WAYS, search->differs, search->differs,
	                               !returns && matcher->point->absolute ? search->key : RZ, emit_is_lower,
	                               emit_compare_ways, search},
	             ways);
	emit_found_none(search);
}

void emit_find_way(struct assembler *as, const struct rewrite_plan *plan, uint32_t index)
{
	const struct probe *probe = &plan->probes[index];
	const struct graph_point *point = &plan->points->all.items[index];
	struct way_search search = {matcher_for(as, plan, index, &probe->scratch),
	                            .differs = probe->scratch.predicates[0], .found = probe->scratch.pairs[1],
	                            .key = probe->scratch.pairs[1] + 1U};

	FOR_RUN (w, probe->ways)
		if (is_in_reach(&search.matcher, &plan->ways.items[w]))
			as->failed |= !ARRAY_PUSH(&search.ways, plan->ways.items[w]);
	array_sort(search.ways.items, search.ways.count, sizeof(*search.ways.items), by_key);
	const struct run all = {0, (uint32_t)search.ways.count};

	search.target =
		point->absolute && point->kind == POINT_RETURN ? RZ : emit_target_pair(&search.matcher);
	emit_move(as, search.found, REGISTER(RZ));
	if (point->kind == POINT_RETURN)
		emit_pending_call(as, search.key, &clan_of(plan, point->function)->state);
	if (is_halved(&search))
		emit_halved(&search, all);
	else
		emit_compare_ways(&search, all);
	if (!point->absolute)
		emit_compare(as, search.differs, search.target + 1, COMPARE_DIFFERS, REGISTER(RZ), COMBINE_OR,
		             search.differs);
	free(search.ways.items);
}

/* A stray return mostly stays in the function that made the pending call. */
static void emit_guess(const struct matcher *matcher, const struct rewrite_plan *plan,
                       const struct probe *probe, unsigned name)
{
	struct assembler *as = matcher->as;
	unsigned start = matcher->scratch->pairs[0];
	unsigned flag = matcher->scratch->predicates[0];
	unsigned target = emit_target_pair(matcher);

	emit_pending_call(as, name, &clan_of(plan, matcher->point->function)->state);
	emit_move(as, start, REGISTER(RZ));
	emit_move(as, start + 1, NUMBER(UINT32_MAX));
	FOR_RUN (w, probe->ways) {
		const struct way *way = &plan->ways.items[w];

		emit_compare(as, flag, name, COMPARE_DIFFERS, NUMBER(way->call), COMBINE_AND, PT);
		for (unsigned half = 0; is_in_reach(matcher, way) && half < 2; half++)
			emit_move_if(as, flag | NOT, start + half, address_half(matcher, way, half));
	}
	emit_subtract(as, name, target, start);
	emit_compare(as, flag, name, COMPARE_GREATER, NUMBER(INT32_MAX), COMBINE_AND, PT);
	emit_compare(as, flag, target + 1, COMPARE_DIFFERS, REGISTER(start + 1), COMBINE_OR, flag);
	emit_logic(as, name, LOGIC_OR, name, NUMBER(TRACE_GUESS_BIT), RZ);
	emit_select(as, name, flag | NOT, name, NUMBER(0));
}

static void emit_name_if_same(const struct matcher *matcher, const struct way *way, unsigned name)
{
	if (!is_in_reach(matcher, way))
		return;
	emit_address_differs(matcher, way);
	emit_select(matcher->as, name, matcher->scratch->predicates[0], name,
	            NUMBER(way_place(matcher->program, way)));
}

/* The verifier does not know where functions were loaded, so this names the place at the target. A call's may
 * be legal and unseen, and so not among its ways. */
static void emit_name(const struct matcher *matcher, const struct rewrite_plan *plan,
                      const struct probe *probe, unsigned name)
{
	const struct graph_point *point = matcher->point;

	if (point->kind == POINT_RETURN) {
		emit_guess(matcher, plan, probe, name);
		FOR_RUN (w, probe->ways)
			emit_name_if_same(matcher, &plan->ways.items[w], name);
		return;
	}
	emit_move(matcher->as, name, REGISTER(RZ));
	for (uint32_t t = point->first_target; t < point->first_target + point->target_count; t++) {
		const struct graph_target *target = &plan->points->targets.items[t];

		emit_name_if_same(matcher,
		                  &(struct way){target->function, .index = target->offset / INSTRUCTION_SIZE},
		                  name);
	}
}

/* Lanes with the same ticket and the same target share their records. */
static void emit_sharing_lanes(const struct matcher *matcher)
{
	struct assembler *as = matcher->as;
	unsigned quad = matcher->scratch->quad;
	unsigned lanes = quad + RECORD_LANES;

	emit_move(as, quad, REGISTER(RZ));
	emit_get_state(as, quad + RECORD_TICKET, RZ, SLOT_TICKET, quad + RECORD_TICKET);
	emit_match_pair(as, lanes, quad);
	if (matcher->site->transfer.reg >= RZ)
		return;
	emit_match_pair(as, quad + RECORD_VALUE, matcher->site->transfer.reg);
	emit_logic(as, lanes, LOGIC_AND, lanes, REGISTER(quad + RECORD_VALUE), RZ);
}

void emit_target_records(struct assembler *as, const struct rewrite_plan *plan, uint32_t index,
                         struct claim *claim)
{
	const struct probe *probe = &plan->probes[index];
	const struct matcher matcher = matcher_for(as, plan, index, &probe->sender);
	const struct graph_point *point = matcher.point;
	uint32_t place = point_place(plan->program, point);
	unsigned value = probe->sender.quad + RECORD_VALUE;
	unsigned name = probe->sender.pairs[2];
	unsigned far = probe->sender.predicates[2];

	*claim = (struct claim){&probe->sender, plan->ring_size, .slots = point->absolute ? 3 : 1};
	if (point->absolute)
		emit_name(&matcher, plan, probe, name);
	emit_sharing_lanes(&matcher);
	emit_elect(as, &probe->sender);
	emit_ring(as, &probe->sender);
	emit_claim(as, claim);
	if (point->absolute) {
		emit_move(as, value, REGISTER(name));
		emit_record(as, claim, 0, NUMBER(trace_tag(TRACE_CALLEE, place)));
		emit_move(as, value, target_half(&matcher, 1));
		emit_record(as, claim, 1, NUMBER(trace_tag(TRACE_HIGH, place)));
	}
	emit_move(as, value, target_half(&matcher, 0));
	if (!point->absolute) {
		emit_compare(as, far, RZ, COMPARE_DIFFERS, target_half(&matcher, 1), COMBINE_AND, PT);
		emit_select(as, value, far | NOT, value, NUMBER(TRACE_FAR_TARGET));
	}
	emit_record(as, claim, claim->slots - 1, NUMBER(trace_tag(TRACE_POINT, place)));
	emit_claim_end(as, claim);
}

/* The fewer bits a path takes, the fewer records it needs. So codes are Huffman's, by a guess at how often
 * each is used: a point in a loop often, a call of one of the compiler's slow paths seldom, and a return
 * mostly into a recursion. A wrong guess costs only time.
 *
 * At function level, one set of codes tells apart all that can come next in a function. At block level each
 * point has its own set, and all begin with the 1 that says that it is taken. */
#include "gpu/rewrite/probes/codes.h"

#include <stdlib.h>

enum { IN_LOOP = 8, SELDOM = 32, INTO_RECURSION = 4, EVEN_SHARE = 16 };

/* The leaves come first, and then the nodes that join two others. */
struct node {
	double weight;
	uint32_t *code; /* a leaf's */
	size_t order;
	size_t parent;
	uint64_t bits;
};

struct coder {
	struct rewrite_plan *plan;
	ARRAY_OF(struct node) nodes;
	bool failed;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): assign() writes the code */
static void add_leaf(struct coder *coder, double weight, uint32_t *code)
{
	coder->failed |= !ARRAY_PUSH(&coder->nodes, (struct node){weight, code, .order = coder->nodes.count});
}

static double caller_weight(const struct program *program, uint32_t function)
{
	return program->groups.items[program->functions.items[function].group].recursive ? INTO_RECURSION : 1;
}

/* Gives the ways, from this one on, that lead into the same function. */
static struct run ways_alike(const struct rewrite_plan *plan, uint32_t first, struct run all)
{
	struct run alike = {first, 1};

	while (first + alike.count < all.first + all.count &&
	       plan->ways.items[first + alike.count].function == plan->ways.items[first].function)
		alike.count++;
	return alike;
}

/* Each function that the ways lead into gets a share, however many of them it has: a loop that was unrolled
 * calls no more often. */
static void add_ways(struct coder *coder, struct run ways, double weight, bool returns)
{
	struct rewrite_plan *plan = coder->plan;
	size_t first = coder->nodes.count;
	double total = 0;

	for (struct run alike = {ways.first, 0}; alike.first + alike.count < ways.first + ways.count;) {
		alike = ways_alike(plan, alike.first + alike.count, ways);
		double share =
			returns ? caller_weight(plan->program, plan->ways.items[alike.first].function) : 1;

		FOR_RUN (w, alike)
			add_leaf(coder, share / alike.count, &plan->ways.items[w].code);
		total += share;
	}
	for (size_t i = first; i < coder->nodes.count; i++)
		coder->nodes.items[i].weight *= weight / total;
}

static void add_point(struct coder *coder, uint32_t index, bool is_in_loop)
{
	struct rewrite_plan *plan = coder->plan;
	const struct graph_point *point = &plan->points->all.items[index];
	struct probe *probe = &plan->probes[index];
	double weight = is_in_loop ? IN_LOOP : 1;

	if (point->kind == POINT_CALL && point->target_count) {
		const struct function *callee =
			&plan->program->functions
				 .items[plan->points->targets.items[point->first_target].function];

		weight /= !callee->section || strstr(callee->name, "_slowpath") ? SELDOM : 1;
	}
	if (probe->has_ways)
		add_ways(coder, probe->ways, weight, point->kind == POINT_RETURN);
	else
		add_leaf(coder, weight, &probe->code);
}

static int by_weight(const void *a, const void *b)
{
	const struct node *first = a;
	const struct node *second = b;

	return first->weight != second->weight ? COMPARE(first->weight, second->weight)
	                                       : COMPARE(first->order, second->order);
}

/* A little weight is spread evenly, so that no code is much longer than codes of one length would be. */
static void sort_leaves(struct coder *coder)
{
	size_t count = coder->nodes.count;
	double total = 0;

	for (size_t i = 0; i < count; i++)
		total += coder->nodes.items[i].weight;
	for (size_t i = 0; i < count; i++)
		coder->nodes.items[i].weight += total / (double)(EVEN_SHARE * count);
	array_sort(coder->nodes.items, count, sizeof(struct node), by_weight);
}

/* The joined nodes are made in the order of their weights too, so the lightest is at the head of either list.
 */
static void join_nodes(struct coder *coder, size_t leaves)
{
	size_t leaf = 0;
	size_t joined = leaves;

	while (coder->nodes.count < 2 * leaves - 1 && !coder->failed) {
		struct node *nodes = coder->nodes.items;
		struct node parent = {0};

		for (uint64_t bit = 0; bit < 2; bit++) {
			bool takes_leaf = leaf < leaves && (joined == coder->nodes.count ||
			                                    nodes[leaf].weight <= nodes[joined].weight);
			struct node *child = &nodes[takes_leaf ? leaf++ : joined++];

			child->parent = coder->nodes.count;
			child->bits = bit;
			parent.weight += child->weight;
		}
		coder->failed |= !ARRAY_PUSH(&coder->nodes, parent);
	}
}

/* Gives the leaves their codes, each after `start`, and forgets them. */
static void assign(struct coder *coder, uint32_t start)
{
	size_t leaves = coder->nodes.count;

	if (!leaves)
		return;
	sort_leaves(coder);
	join_nodes(coder, leaves);
	for (size_t i = coder->nodes.count; !coder->failed && i-- > 0;) {
		struct node *node = &coder->nodes.items[i];

		node->bits = i + 1 == coder->nodes.count
		                     ? start
		                     : coder->nodes.items[node->parent].bits << 1 | node->bits;
		if (node->code)
			*node->code = node->bits >> MOST_CODE_BITS > 1 ? 0 : (uint32_t)node->bits;
	}
	coder->nodes.count = 0;
}

/* A point is in a loop if a branch at it or after it goes back to it or before it. Each point takes a bit at
 * least, so that a history stands for few steps. */
bool codes_plan(struct rewrite_plan *plan, uint32_t function)
{
	const struct run points = plan->points->functions[function].points;
	const uint32_t taken = TRACE_EMPTY_HISTORY << 1 | 1;
	bool by_block = plan->treatment.trace == LEVEL_BLOCK;
	struct coder coder = {.plan = plan};
	uint32_t loop = NO_POINT;

	for (uint32_t p = points.first + points.count; p-- > points.first;) {
		const struct graph_point *point = &plan->points->all.items[p];

		if (point->kind == POINT_BRANCH && point->next < loop)
			loop = point->next;
		if (point->kind != POINT_EXIT && (by_block || point->kind != POINT_BRANCH))
			add_point(&coder, p, loop <= p);
		if (by_block)
			assign(&coder, taken);
	}
	assign(&coder, coder.nodes.count == 1 ? taken : TRACE_EMPTY_HISTORY);
	free(coder.nodes.items);
	return !coder.failed;
}

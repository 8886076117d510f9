/* The tree seen from above: totals, depths, and children in order. */
#include <string.h>

#include "profile/profile.h"

static int compare_frames(const void *left, const void *right)
{
	const struct frame *a = *(const struct frame *const *)left;
	const struct frame *b = *(const struct frame *const *)right;
	if (a->name != b->name)
		return strcmp(a->name, b->name);
	if (a->kind != b->kind)
		return COMPARE(a->kind, b->kind);
	if (a->module != b->module)
		return strcmp(a->module, b->module);
	if (a->file != b->file)
		return strcmp(a->file, b->file);
	if (a->line != b->line)
		return COMPARE(a->line, b->line);
	return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a, b);
}

/* Each frame's place in name order, so that siblings can be sorted without comparing text. */
static uint32_t *rank_frames(const struct profile *profile)
{
	AUTO_VEC VEC(const struct frame *) sorted = { 0 };
	VEC_FOR (frame, &profile->frames)
		VEC_PUSH(&sorted, frame);
	VEC_SORT(&sorted, compare_frames);
	uint32_t *ranks = xcalloc(sorted.count, sizeof(*ranks));
	for (size_t i = 0; i < sorted.count; i++)
		ranks[sorted.items[i] - profile->frames.items] = i;
	return ranks;
}

static int compare_last_first(const void *left, const void *right)
{
	return COMPARE(((const struct waiting_node *)right)->rank, ((const struct waiting_node *)left)->rank);
}

static void sort_last_first(struct waiting_node *nodes, size_t count)
{
	enum { FEW = 16 };
	if (count > FEW) {
		qsort(nodes, count, sizeof(*nodes), compare_last_first);
		return;
	}
	/* Nearly every fork has two or three branches, for which calling qsort() costs more than the sorting. */
	for (size_t i = 1; i < count; i++) {
		struct waiting_node node = nodes[i];
		size_t at = i;
		for (; at && nodes[at - 1].rank < node.rank; at--)
			nodes[at] = nodes[at - 1];
		nodes[at] = node;
	}
}

void profile_tour_init(struct profile_tour *tour, const struct profile *profile)
{
	*tour = (struct profile_tour){ .profile = profile, .ranks = rank_frames(profile) };
}

void profile_tour_deinit(struct profile_tour *tour)
{
	free(tour->ranks);
	vec_deinit(&tour->waiting);
}

/* A branch lies in one piece, but may be anywhere. */
static void prefetch_branch(const struct profile *profile, uint32_t first)
{
	enum { USUAL_LENGTH = 16 };
	size_t end = MIN(first + (size_t)USUAL_LENGTH, profile->nodes.count);
	for (size_t node = first; node < end; node += 4) {
		prefetch_memory(&profile->families.items[node]);
		prefetch_memory(&profile->nodes.items[node]);
		prefetch_memory(&profile->nodes.items[MIN(node + 2, end - 1)]);
	}
}

static void queue_children(struct profile_tour *tour)
{
	const struct profile *profile = tour->profile;
	const struct node_family *families = profile->families.items;
	size_t first = tour->waiting.count;
	for (uint32_t child = families[tour->node].eldest_child; child != PROFILE_ROOT;
	     child = families[child].next_sibling) {
		if (child != tour->node + 1)
			prefetch_branch(profile, child);
		VEC_PUSH(&tour->waiting, { .node = child,
					   .depth = tour->depth + 1,
					   .rank = tour->ranks[profile->nodes.items[child].frame] });
	}
	if (tour->waiting.count > first)
		sort_last_first(tour->waiting.items + first, tour->waiting.count - first);
}

/* PROFILE_ROOT if it has none, or several. */
static uint32_t only_child(const struct profile *profile, uint32_t parent)
{
	uint32_t eldest = profile->families.items[parent].eldest_child;
	return profile->families.items[eldest].next_sibling == PROFILE_ROOT ? eldest : PROFILE_ROOT;
}

bool profile_tour_next(struct profile_tour *tour)
{
	uint32_t only = only_child(tour->profile, tour->node);
	if (only != PROFILE_ROOT) {
		tour->node = only;
		tour->depth++;
		return true;
	}
	queue_children(tour);
	if (!tour->waiting.count)
		return false;
	const struct waiting_node *next = &tour->waiting.items[--tour->waiting.count];
	tour->node = next->node;
	tour->depth = next->depth;
	return true;
}

static void link_if_weighty(struct outline_node *outline, uint32_t parent, uint32_t child)
{
	const struct profile_totals *own = &outline[child].total;
	if (!(own->weight > 0 || own->before > 0 || outline[child].first_child != PROFILE_ROOT))
		return;
	outline[child].next_sibling = outline[parent].first_child;
	outline[parent].first_child = child;
}

/* Needs each node's own weights as its totals. It goes backwards, so that a child's children are linked before it. */
static void link_children(const struct profile *profile, struct outline_node *outline)
{
	AUTO(profile_tour_deinit) struct profile_tour tour;
	profile_tour_init(&tour, profile);
	for (uint32_t parent = profile->nodes.count; parent--;) {
		uint32_t only = only_child(profile, parent);
		if (only != PROFILE_ROOT) {
			link_if_weighty(outline, parent, only);
			continue;
		}
		tour.node = parent;
		tour.waiting.count = 0;
		queue_children(&tour);
		VEC_FOR (child, &tour.waiting)
			link_if_weighty(outline, parent, child->node);
	}
}

struct outline_node *profile_outline(const struct profile *profile)
{
	const struct profile_node *nodes = profile->nodes.items;
	struct outline_node *outline = xreallocarray(NULL, profile->nodes.count, sizeof(*outline));
	for (size_t i = 0; i < profile->nodes.count; i++) {
		outline[i] = (struct outline_node){
			.total = { .weight = nodes[i].weight, .before = nodes[i].before, .count = nodes[i].count },
			.depth = i == PROFILE_ROOT ? 0 : outline[nodes[i].parent].depth + 1,
		};
	}
	link_children(profile, outline);
	for (size_t i = profile->nodes.count; i-- > 1;) {
		struct profile_totals *above = &outline[nodes[i].parent].total;
		above->weight += outline[i].total.weight;
		above->before += outline[i].total.before;
		above->count += outline[i].total.count;
	}
	return outline;
}

uint32_t outline_next(const struct profile *profile, const struct outline_node *outline, uint32_t node)
{
	if (outline[node].first_child != PROFILE_ROOT)
		return outline[node].first_child;
	while (node != PROFILE_ROOT && outline[node].next_sibling == PROFILE_ROOT)
		node = profile->nodes.items[node].parent;
	return outline[node].next_sibling;
}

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

struct sibling {
	uint32_t rank;
	uint32_t node;
};

static int compare_last_first(const void *left, const void *right)
{
	return COMPARE(((const struct sibling *)right)->rank, ((const struct sibling *)left)->rank);
}

/* PROFILE_ROOT stands for "none". */
struct node_links {
	uint32_t first_child;
	uint32_t next_sibling;
};

static void link_first(struct node_links *links, uint32_t parent, uint32_t child)
{
	links[child].next_sibling = links[parent].first_child;
	links[parent].first_child = child;
}

struct sibling_sorter {
	const struct profile *profile;
	uint32_t *ranks;
	VEC(struct sibling) siblings;
};

static void sort_children(struct sibling_sorter *sorter, struct node_links *links, uint32_t parent)
{
	uint32_t child = links[parent].first_child;
	if (child == PROFILE_ROOT || links[child].next_sibling == PROFILE_ROOT)
		return;
	sorter->siblings.count = 0;
	for (; child != PROFILE_ROOT; child = links[child].next_sibling)
		VEC_PUSH(&sorter->siblings, { sorter->ranks[sorter->profile->nodes.items[child].frame], child });
	VEC_SORT(&sorter->siblings, compare_last_first);
	links[parent].first_child = PROFILE_ROOT;
	VEC_FOR (sibling, &sorter->siblings)
		link_first(links, parent, sibling->node);
}

static struct node_links *link_nodes(const struct profile *profile)
{
	struct node_links *links = xcalloc(profile->nodes.count, sizeof(*links));
	struct sibling_sorter sorter = { .profile = profile, .ranks = rank_frames(profile) };
	for (size_t i = profile->nodes.count; i--;) {
		const struct profile_node *node = &profile->nodes.items[i];
		sort_children(&sorter, links, i);
		if (i != PROFILE_ROOT && (node->weight > 0 || node->before > 0 || links[i].first_child != PROFILE_ROOT))
			link_first(links, node->parent, i);
	}
	free(sorter.ranks);
	vec_deinit(&sorter.siblings);
	return links;
}

void profile_tour_init(struct profile_tour *tour, const struct profile *profile)
{
	*tour = (struct profile_tour){ .links = link_nodes(profile), .nodes = profile->nodes.items };
}

void profile_tour_deinit(struct profile_tour *tour)
{
	free(tour->links);
	vec_deinit(&tour->waiting);
}

bool profile_tour_next(struct profile_tour *tour)
{
	struct node_links links = tour->links[tour->node];
	if (links.next_sibling != PROFILE_ROOT) {
		VEC_PUSH(&tour->waiting, links.next_sibling);
		VEC_PUSH(&tour->waiting, tour->depth);
		/* A branch lies in one piece, but the next may be anywhere. */
		__builtin_prefetch(&tour->links[links.next_sibling]);
		__builtin_prefetch(&tour->nodes[links.next_sibling]);
	}
	if (links.first_child != PROFILE_ROOT) {
		tour->node = links.first_child;
		tour->depth++;
		return true;
	}
	if (!tour->waiting.count)
		return false;
	tour->depth = tour->waiting.items[--tour->waiting.count];
	tour->node = tour->waiting.items[--tour->waiting.count];
	return true;
}

struct outline_node *profile_outline(const struct profile *profile)
{
	const struct profile_node *nodes = profile->nodes.items;
	AUTO_FREE struct node_links *links = link_nodes(profile);
	struct outline_node *outline = xreallocarray(NULL, profile->nodes.count, sizeof(*outline));
	for (size_t i = 0; i < profile->nodes.count; i++) {
		outline[i] = (struct outline_node){
			.total = { .weight = nodes[i].weight, .before = nodes[i].before, .count = nodes[i].count },
			.depth = i == PROFILE_ROOT ? 0 : outline[nodes[i].parent].depth + 1,
			.first_child = links[i].first_child,
			.next_sibling = links[i].next_sibling,
		};
	}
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

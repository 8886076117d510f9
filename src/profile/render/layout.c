#include "profile/render/layout.h"

void layout_graph(const struct profile *profile, double least, struct box_list *out)
{
	AUTO_FREE struct outline_node *outline = profile_outline(profile);
	/* Where the next callee of each node starts. */
	AUTO_FREE double *cursor = xcalloc(profile->nodes.count, sizeof(*cursor));
	uint32_t node = PROFILE_ROOT;
	do {
		const struct profile_node *own = &profile->nodes.items[node];
		struct profile_totals total = outline[node].total;
		double start = cursor[own->parent];
		cursor[own->parent] += total.weight;
		cursor[node] = start;
		if (total.weight > 0 && total.weight >= least)
			VEC_PUSH(out, { own->frame, outline[node].depth, start, total.weight, total.before });
		node = outline_next(profile, outline, node);
	} while (node != PROFILE_ROOT);
}

/* For each node, the node of its thread, or the root if it has none. To be freed. */
static uint32_t *find_threads(const struct profile *profile)
{
	uint32_t *threads = xcalloc(profile->nodes.count, sizeof(*threads));
	for (uint32_t node = 1; node < profile->nodes.count; node++) {
		uint32_t parent = profile->nodes.items[node].parent;
		bool is_thread = parent == PROFILE_ROOT && profile_node_frame(profile, node)->kind == FRAME_THREAD;
		threads[node] = is_thread ? node : threads[parent];
	}
	return threads;
}

void layout_runs(const struct profile *profile, struct run_list *out)
{
	AUTO_FREE uint32_t *threads = find_threads(profile);
	AUTO_FREE struct {
		size_t runs;
		size_t next; /* Where its next run goes, once it has been given room. */
	} *lanes = xcalloc(profile->nodes.count, sizeof(*lanes));
	VEC_FOR (run, &profile->order)
		lanes[threads[run->node]].runs++;

	VEC_RESERVE(out, profile->order.count);
	out->count = 0;
	VEC_FOR (run, &profile->order) {
		uint32_t thread = threads[run->node];
		if (lanes[thread].runs) {
			lanes[thread].next = out->count;
			out->count += lanes[thread].runs;
			lanes[thread].runs = 0;
		}
		out->items[lanes[thread].next++] = *run;
	}
}

/* Ends the boxes of `open` from `depth` on. */
static void close_boxes(struct box_list *open, size_t depth, double end, double least, struct box_list *out)
{
	while (open->count > depth) {
		struct box box = open->items[--open->count];
		box.weight = end - box.start;
		if (box.weight > 0 && box.weight >= least)
			VEC_PUSH(out, box);
	}
}

void layout_chart(const struct profile *profile, double least, struct box_list *out)
{
	AUTO_VEC struct run_list runs = { 0 };
	AUTO_VEC struct index_list stack = { 0 };
	AUTO_VEC struct box_list open = { 0 }; /* The root, then the frames of the last stack. */
	double now = 0;
	layout_runs(profile, &runs);
	VEC_PUSH(&open, { 0 });
	VEC_FOR (run, &runs) {
		profile_stack(profile, run->node, &stack);
		size_t depth = 1;
		while (depth < open.count && depth <= stack.count && open.items[depth].frame == stack.items[depth - 1])
			depth++;
		close_boxes(&open, depth, now, least, out);
		for (; depth <= stack.count; depth++)
			VEC_PUSH(&open, { .frame = stack.items[depth - 1], .depth = depth, .start = now });
		now += run->weight;
	}
	close_boxes(&open, 0, now, least, out);
}

/*
 * The tables of switches are not read. A jump through one is itself marked, and its cases are among the instructions to
 * which no path is known. A call that does not return seems to run into what follows it, which only adds crossings.
 */
#include "trace/provider/async/block_on_flow.h"

#define NO_INSTRUCTION SIZE_MAX

struct node {
	size_t next[2];
	size_t first_source; /* Twice the index of a node that leads here, plus which of its `next` does. */
	size_t other_sources[2];
	bool leads_inside;
	bool is_seen;
};

struct graph {
	const struct instruction *instructions;
	const struct flow_mark *marks;
	size_t count;
	struct node *nodes;
	struct instruction_indexes work;
};

static void add_edge(struct graph *graph, size_t from, size_t which, const struct instruction *to)
{
	struct node *source = &graph->nodes[from];
	source->next[which] = to ? (size_t)(to - graph->instructions) : NO_INSTRUCTION;
	if (!to)
		return;
	struct node *target = &graph->nodes[source->next[which]];
	source->other_sources[which] = target->first_source;
	target->first_source = 2 * from + which;
}

static bool has_known_path(const struct graph *graph, size_t index)
{
	return graph->nodes[index].first_source != NO_INSTRUCTION;
}

static void add_edges(struct graph *graph, const struct body *body)
{
	for (size_t i = 0; i < graph->count; i++)
		graph->nodes[i].first_source = NO_INSTRUCTION;
	for (size_t i = 0; i < graph->count; i++) {
		const struct instruction *at = &graph->instructions[i];
		add_edge(graph, i, 1, body_target_of(body, at));
	}
	for (size_t i = 0; i < graph->count; i++) {
		const struct instruction *at = &graph->instructions[i];
		bool is_gap = at->is_padding && i > 0 && !has_known_path(graph, i);
		bool runs_on = !instruction_ends_flow(at) && !is_gap && i + 1 < graph->count;
		add_edge(graph, i, 0, runs_on && at[1].address == at->address + at->size ? at + 1 : NULL);
	}
}

static void visit(struct graph *graph, size_t index)
{
	if (index != NO_INSTRUCTION && !graph->nodes[index].is_seen) {
		graph->nodes[index].is_seen = true;
		VEC_PUSH(&graph->work, index);
	}
}

static void visit_next(struct graph *graph, size_t index)
{
	visit(graph, graph->nodes[index].next[0]);
	visit(graph, graph->nodes[index].next[1]);
}

static bool take_next(struct graph *graph, size_t *out)
{
	if (graph->work.count) {
		*out = graph->work.items[--graph->work.count];
		return true;
	}
	for (size_t i = 0; i < graph->count; i++)
		graph->nodes[i].is_seen = false;
	return false;
}

static bool has_switch_outside(const struct graph *graph)
{
	for (size_t i = 0; i < graph->count; i++) {
		if (instruction_is_blind_jump(&graph->instructions[i]) && graph->marks[i].side != SIDE_INSIDE)
			return true;
	}
	return false;
}

static void find_entries(struct graph *graph, struct instruction_indexes *out)
{
	bool has_cases = has_switch_outside(graph);
	if (graph->count)
		visit(graph, 0);
	for (size_t i = 0; i < graph->count; i++) {
		bool is_case = has_cases && !has_known_path(graph, i) && !graph->marks[i].is_resumption;
		if (graph->marks[i].side == SIDE_OUTSIDE || is_case)
			visit(graph, i);
	}
	for (size_t at; take_next(graph, &at);) {
		if (graph->marks[at].side == SIDE_INSIDE && !graph->instructions[at].refusal)
			VEC_PUSH(out, at);
		else
			visit_next(graph, at);
	}
}

static void find_what_leads_inside(struct graph *graph)
{
	for (size_t i = 0; i < graph->count; i++) {
		if (graph->marks[i].side != SIDE_UNKNOWN && graph->marks[i].side != SIDE_OUTSIDE)
			visit(graph, i);
	}
	for (size_t at; take_next(graph, &at);) {
		graph->nodes[at].leads_inside = true;
		for (size_t edge = graph->nodes[at].first_source; edge != NO_INSTRUCTION;
		     edge = graph->nodes[edge / 2].other_sources[edge % 2]) {
			if (graph->marks[edge / 2].side != SIDE_OUTSIDE)
				visit(graph, edge / 2);
		}
	}
}

/* An atomic instruction cannot be probed, and what follows it stands in. */
static void add_exit(const struct graph *graph, size_t index, struct instruction_indexes *out)
{
	while (index != NO_INSTRUCTION && graph->instructions[index].refusal)
		index = graph->nodes[index].next[0];
	if (index != NO_INSTRUCTION && !VEC_CONTAINS(out, index))
		VEC_PUSH(out, index);
}

/* Each is the first cheap instruction after the last of the part's, so that all which that stores is in memory. */
static void find_exits(struct graph *graph, struct instruction_indexes *out)
{
	for (size_t i = 0; i < graph->count; i++) {
		bool is_case = !has_known_path(graph, i) && graph->marks[i].is_resumption;
		if (graph->marks[i].side == SIDE_INSIDE || is_case)
			visit(graph, i);
	}
	for (size_t at; take_next(graph, &at);) {
		if (graph->marks[at].side == SIDE_OUTSIDE ||
		    (!graph->nodes[at].leads_inside && graph->instructions[at].is_emulated))
			add_exit(graph, at, out);
		else if (graph->marks[at].side != SIDE_BARRIER)
			visit_next(graph, at);
	}
}

static void graph_init(struct graph *graph, const struct body *body, const struct flow_mark *marks)
{
	size_t count = body->instructions.count;
	*graph = (struct graph){ .instructions = body->instructions.items,
				 .marks = marks,
				 .count = count,
				 .nodes = xcalloc(count, sizeof(struct node)) };
	add_edges(graph, body);
	find_what_leads_inside(graph);
}

static void graph_deinit(struct graph *graph)
{
	free(graph->nodes);
	vec_deinit(&graph->work);
}

void crossings_find(const struct body *body, const struct flow_mark *marks, struct crossings *out)
{
	AUTO(graph_deinit) struct graph graph;
	graph_init(&graph, body, marks);
	*out = (struct crossings){ 0 };
	find_entries(&graph, &out->entries);
	find_exits(&graph, &out->exits);
	for (size_t i = 0; i < graph.count; i++) {
		struct condition when;
		out->ends_in_tail_call |=
			marks[i].side == SIDE_INSIDE && body_is_left_by(body, &graph.instructions[i], &when);
	}
}

void flow_drop_what_leads_inside(const struct body *body, const struct flow_mark *marks,
				 struct instruction_indexes *indexes)
{
	AUTO(graph_deinit) struct graph graph;
	graph_init(&graph, body, marks);
	size_t kept = 0;
	VEC_FOR (index, indexes) {
		if (!graph.nodes[*index].leads_inside)
			indexes->items[kept++] = *index;
	}
	indexes->count = kept;
}

void crossings_deinit(struct crossings *crossings)
{
	vec_deinit(&crossings->entries);
	vec_deinit(&crossings->exits);
}

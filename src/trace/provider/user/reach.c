/*
 * An instruction that some path from the function's start leads to is beyond doubt. But no path shows the cases of a
 * switch, the handlers of exceptions, or where Go resumes after a panic. Those are believed only where the function has
 * a reason to hold them, no table says that it has ended, and none of them looks like data.
 */
#include "trace/provider/user/reach.h"

#include "trace/provider/user/functions.h"

struct reach {
	struct body *body;
	bool has_switch;
	uint64_t believed_ends[FUNCTION_PARTS];
	bool *is_reached;
};

static size_t part_of(const struct reach *reach, const struct instruction *instruction)
{
	return instruction >= reach->body->instructions.items + reach->body->first_cold;
}

static uint64_t believed_end(const struct reach *reach, struct code_range part)
{
	struct module *module = reach->body->module;
	const struct function_symbol *named = module_function_at(module, part.start);
	uint64_t end = named && named->size ? named->address + named->size : part.end;
	struct code_range frame;
	if (module_frame_range(module, part.start, &frame))
		return MIN(end, frame.end);
	return reach->has_switch || module->is_go ? MIN(end, module_next_function(module, part.start)) : part.start;
}

/* A call at the very end of a function's unwind rules does not return. */
static bool runs_into_next(const struct reach *reach, const struct instruction *instruction)
{
	uint64_t next = instruction->address + instruction->size;
	return instruction < VEC_LAST(&reach->body->instructions) && instruction[1].address == next &&
	       !instruction_ends_flow(instruction) &&
	       !(instruction->is_call && next == reach->believed_ends[part_of(reach, instruction)]);
}

/* False if a jump from one part to the other lands inside an instruction. */
static bool follow_paths(struct reach *reach)
{
	const struct body *body = reach->body;
	const struct instruction *first = body->instructions.items;
	AUTO_VEC VEC(const struct instruction *) starts = { 0 };
	VEC_PUSH(&starts, first);
	while (starts.count) {
		for (const struct instruction *at = starts.items[--starts.count]; !reach->is_reached[at - first];
		     at++) {
			reach->is_reached[at - first] = true;
			bool stays = at->flow == FLOW_JUMP && body_has(body, at->target);
			if (stays && !*VEC_PUSH(&starts, body_instruction_at(body, at->target)))
				return false;
			if (!runs_into_next(reach, at))
				break;
		}
	}
	return true;
}

/* With no jump that could use it, an address in the function that no path reaches is that of a table. */
static bool points_at_table(const struct reach *reach, const struct instruction *instruction)
{
	if (!instruction->reference || (reach->has_switch && !instruction->reads_reference))
		return false;
	const struct instruction *there = body_instruction_at(reach->body, instruction->reference);
	return there && !reach->is_reached[there - reach->body->instructions.items];
}

static const char *find_doubt(const struct reach *reach)
{
	const struct instructions *all = &reach->body->instructions;
	VEC_FOR (instruction, all) {
		bool is_reached = reach->is_reached[instruction - all->items];
		bool is_believed = instruction->address < reach->believed_ends[part_of(reach, instruction)];
		/* Without unwind rules, nothing says whether a call returns, and so what follows one may be data. */
		if ((instruction->is_unlikely && is_reached != is_believed) || points_at_table(reach, instruction))
			return "it holds data among its instructions";
		if (reach->has_switch && !is_reached && !is_believed && !instruction->is_padding)
			return "its symbol and its unwind rules disagree on where it ends";
	}
	return NULL;
}

const char *reach_sift(struct body *body)
{
	struct instructions *all = &body->instructions;
	AUTO_FREE bool *is_reached = xcalloc(all->count, sizeof(bool));
	struct reach reach = { .body = body, .is_reached = is_reached };
	VEC_FOR (instruction, all)
		reach.has_switch |= instruction->is_switch || instruction->flow == FLOW_INDIRECT_JUMP;
	for (size_t i = 0; i < FUNCTION_PARTS && body->parts[i].end; i++)
		reach.believed_ends[i] = believed_end(&reach, body->parts[i]);

	const char *doubt = follow_paths(&reach) ? find_doubt(&reach) : "it does not decode as instructions alone";
	size_t kept = 0, kept_hot = 0;
	for (size_t i = 0; i < all->count; i++) {
		const bool is_cold = i >= body->first_cold;
		if (is_reached[i] || all->items[i].address < reach.believed_ends[is_cold]) {
			all->items[kept++] = all->items[i];
			kept_hot += !is_cold;
		}
	}
	all->count = kept;
	body->first_cold = kept_hot;
	return doubt;
}

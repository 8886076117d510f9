/*
 * A return probe moves back from its `ret` to the last jump on each way there, and fires if that jump goes this way.
 * What is left to run is straight code, so the result and the stack pointer can be told in advance. A way that ends in
 * a call has no such jump, and keeps a probe that is stepped.
 *
 * A conditional jump traps whichever way it goes. So none in a loop is used, and no call passes more than a few.
 */
#include "trace/provider/user/shift.h"

#include "trace/provider/user/entrances.h"

enum { MOST_TRAPS_IN_CALL = 3, MOST_STAND_INS = 32, MOST_INSTRUCTIONS = 1 << 14, RESULT_ARGUMENT = 1 };

struct planner {
	const struct body *body;
	struct shift_limits limits;
	struct stand_ins *out;
	const struct instruction *way[LONGEST_SHIFT]; /* Backwards: the `ret`, then what runs before it. */
	size_t visits_left;
	bool *can_follow[MOST_STAND_INS]; /* For each conditional stand-in, by instruction. */
};

static void drop_stand_ins_from(struct planner *planner, size_t first)
{
	for (size_t i = first; i < planner->out->count; i++)
		free(TAKE(planner->can_follow[i]));
	planner->out->count = first;
}

static bool runs_on(const struct body *body, const struct instruction *instruction)
{
	return instruction < VEC_LAST(&body->instructions) && !instruction_ends_flow(instruction) &&
	       instruction[1].address == instruction->address + instruction->size;
}

/* Compilers pad after a call that does not return, and otherwise only to align the head of a loop. */
static bool seems_not_to_return(const struct body *body, const struct instruction *call)
{
	const struct instruction *next = call;
	while (runs_on(body, next) && (next == call || next->is_padding))
		next++;
	if (!call->is_call || next <= call + 1)
		return false;
	for (const struct instruction *jump = next; jump <= VEC_LAST(&body->instructions); jump++) {
		if (jump->flow == FLOW_JUMP && jump->target == next->address &&
		    jump->condition.kind != CONDITION_ALWAYS)
			return false;
	}
	return true;
}

/* Only the cost of a plan depends on this. */
static bool *find_what_can_follow(const struct body *body, const struct instruction *from)
{
	const struct instruction *first = body->instructions.items;
	bool *can_follow = xcalloc(body->instructions.count, sizeof(bool));
	AUTO_VEC VEC(const struct instruction *) open = { 0 };
	VEC_PUSH(&open, from);
	while (open.count) {
		const struct instruction *at = open.items[--open.count];
		const struct instruction *next[] = {
			at->flow == FLOW_JUMP ? body_instruction_at(body, at->target) : NULL,
			runs_on(body, at) && !(at->is_call && seems_not_to_return(body, at)) ? at + 1 : NULL,
		};
		for (size_t i = 0; i < ARRAY_LEN(next); i++) {
			if (next[i] && !can_follow[next[i] - first]) {
				can_follow[next[i] - first] = true;
				VEC_PUSH(&open, next[i]);
			}
		}
	}
	return can_follow;
}

/* The way is `length` instructions long, and the probe is at `site`: the first of them, or a jump to that. */
static bool restate(const struct planner *planner, const struct instruction *site, size_t length, struct shift *out)
{
	struct module *module = planner->body->module;
	struct straight run;
	straight_init(&run, site->address, module_has_frame_pointer_at(module, site->address) ? X86_RBP : NO_REGISTER);
	for (size_t i = length - 1; i > 0; i--) {
		if (!shift_pass(&run, module, planner->way[i]))
			return false;
	}
	out->pc = (int32_t)(planner->way[0]->address - site->address);
	out->is_sp_from_fp = !straight_offset_from(&run, X86_RSP, X86_RSP, &out->sp);
	if (out->is_sp_from_fp && !straight_offset_from(&run, X86_RSP, X86_RBP, &out->sp))
		return false;
	if (planner->limits.needs.arguments >> RESULT_ARGUMENT & 1 && !straight_keeps(&run, X86_RAX)) {
		out->restated = 1 << RESULT_ARGUMENT;
		out->arguments[RESULT_ARGUMENT] = run.values[X86_RAX];
		if (!run.values[X86_RAX].size)
			return false;
	}
	/* A store may be to the return address. */
	return shift_is_unseen(&run, planner->limits) &&
	       !(planner->limits.needs.flags & NEEDS_STACK && run.accesses & ACCESS_STORE);
}

static bool add_stand_in(struct planner *planner, const struct instruction *site, size_t length,
			 struct condition condition)
{
	struct stand_in added = { .at = site, .place = planner->way[0], .condition = condition };
	const size_t index = planner->out->count;
	if (index == MOST_STAND_INS || site->refusal || !restate(planner, site, length, &added.shift))
		return false;
	VEC_PUSH(planner->out, added);
	if (condition.kind == CONDITION_ALWAYS)
		return true;
	planner->can_follow[index] = find_what_can_follow(planner->body, site);
	return !planner->can_follow[index][site - planner->body->instructions.items];
}

static bool cover(struct planner *planner, size_t length);

/* Covers the calls that come to the way's first instruction by running on from the one before it. */
static bool cover_from_above(struct planner *planner, size_t length)
{
	const struct instruction *above = planner->way[length - 1] - 1;
	if (above->flow == FLOW_JUMP) {
		const struct condition not_taken = { CONDITION_FLAGS, ~above->condition.mask };
		return above->is_emulated && add_stand_in(planner, above, length, not_taken);
	}
	if (length == LONGEST_SHIFT || above->is_call)
		return false;
	planner->way[length] = above;
	return cover(planner, length + 1);
}

static bool cover_predecessors(struct planner *planner, size_t length)
{
	const struct body *body = planner->body;
	const struct instruction *here = planner->way[length - 1];
	const struct code_range window = { here->address, here->address + 1 };
	if (here == body->instructions.items || !planner->visits_left || entrances_has(body, window))
		return false;
	planner->visits_left--;
	bool is_reached = runs_on(body, here - 1);
	if (is_reached && !cover_from_above(planner, length))
		return false;
	VEC_FOR (jump, &body->instructions) {
		if (!shift_aims_at(jump, window))
			continue;
		if (jump->flow != FLOW_JUMP || !jump->is_emulated ||
		    !add_stand_in(planner, jump, length, jump->condition))
			return false;
		is_reached = true;
	}
	/* What else nothing leads to is for an exception to land on. */
	return is_reached || here->is_padding;
}

/* As in a function with no jump at all. */
static bool shares_trap_with_entry(const struct planner *planner, const struct instruction *site)
{
	return planner->limits.has_entry_probe && site == planner->body->instructions.items;
}

/* Covers all the calls that come to the way's first instruction. */
static bool cover(struct planner *planner, size_t length)
{
	const struct instruction *here = planner->way[length - 1];
	const size_t before = planner->out->count;
	const struct condition always = { CONDITION_ALWAYS };
	if (here->is_emulated)
		return add_stand_in(planner, here, length, always);
	if (cover_predecessors(planner, length))
		return true;
	drop_stand_ins_from(planner, before);
	struct reader code;
	const bool can_be_stepped =
		shares_trap_with_entry(planner, here) ||
		(elf_bytes_at(planner->body->module->elf, here->address, &code) && straight_is_ordinary(code));
	return can_be_stepped && add_stand_in(planner, here, length, always);
}

/* The most that one call can pass, from this one on, but no more than `limit`. */
static size_t count_traps(const struct planner *planner, size_t from, size_t limit)
{
	size_t most = 0;
	for (size_t i = 0; limit > 1 && planner->can_follow[from] && i < planner->out->count; i++) {
		if (planner->can_follow[from][planner->out->items[i].at - planner->body->instructions.items])
			most = MAX(most, count_traps(planner, i, limit - 1));
	}
	return 1 + most;
}

static bool is_a_gain(const struct planner *planner, size_t first)
{
	bool has_cheap_way = false;
	for (size_t i = 0; i < planner->out->count; i++) {
		if (count_traps(planner, i, MOST_TRAPS_IN_CALL + 1) > MOST_TRAPS_IN_CALL)
			return false;
		const struct instruction *site = planner->out->items[i].at;
		has_cheap_way |= i >= first && (site->is_emulated || shares_trap_with_entry(planner, site));
	}
	return has_cheap_way;
}

static bool has_known_flow(const struct body *body)
{
	VEC_FOR (instruction, &body->instructions) {
		if (instruction_is_blind_jump(instruction))
			return false;
	}
	return !body->doubt && body->instructions.count <= MOST_INSTRUCTIONS;
}

void shift_returns(const struct body *body, struct shift_limits limits, struct stand_ins *out)
{
	struct planner planner = { .body = body, .limits = limits, .out = out };
	const bool may_move = shift_is_possible(body->module, limits) && has_known_flow(body);
	AUTO_VEC struct stand_ins unmoved = { 0 };
	VEC_FOR (instruction, &body->instructions) {
		if (instruction->flow != FLOW_RETURN)
			continue;
		const size_t before = out->count;
		planner.way[0] = instruction;
		planner.visits_left = LONGEST_SHIFT;
		if (may_move && cover_predecessors(&planner, 1) && is_a_gain(&planner, before))
			continue;
		drop_stand_ins_from(&planner, before);
		VEC_PUSH(&unmoved, { .at = instruction, .place = instruction });
	}
	for (size_t i = 0; i < out->count; i++)
		free(planner.can_follow[i]);
	VEC_FOR (kept, &unmoved)
		VEC_PUSH(out, *kept);
}

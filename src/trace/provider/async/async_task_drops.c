#include "trace/provider/async/async_task_drops.h"

static void add_site(struct task_model *model, enum task_event event, const struct instruction *at, struct operand task)
{
	VEC_PUSH(
		&model->sites,
		{ .event = event, .kind = ANY_KIND, .place = PLACE_INSTRUCTION, .address = at->address, .task = task });
}

static bool runs_on(const struct body *body, const struct instruction *at)
{
	return at < VEC_LAST(&body->instructions) && at->flow == FLOW_ONWARD && !at->is_call && !at->is_switch;
}

/* The registers that hold a value after the instruction, given those that did before it. */
static uint64_t pass(const struct body *body, const struct instruction *at, uint64_t holders)
{
	const struct moves moves = moves_at(body->module->elf, at);
	const struct move *move = &moves.items[0];
	const bool copies =
		moves.count == 1 && move->kind == MOVE_SET && !move->offset && holders & register_bit(move->base);
	return (holders & ~moves.changed) | (copies ? register_bit(move->subject) : 0);
}

void async_task_add_closed_way(struct task_model *model, const struct body *run)
{
	const struct machine_moves *machine = moves_of(run->module->elf);
	uint64_t holders = register_bit(machine->arguments[0]);
	const struct instruction *at = run->instructions.items;
	struct bit_branch closed = { 0 };
	for (; !closed.jump || at < closed.jump; at++) {
		if (!closed.jump)
			closed = atomics_bit_branch(run, at, ASYNC_TASK_CLOSED);
		if (at == closed.jump)
			break;
		if (!runs_on(run, at))
			return;
		holders = pass(run, at, holders);
	}
	/* A swap that fails comes the same way, and may have used the others. */
	if (holders & machine->kept_by_calls)
		holders &= machine->kept_by_calls;
	for (at = closed.if_set; at && !at->is_emulated && runs_on(run, at) && pass(run, at, holders); at++)
		holders = pass(run, at, holders);
	if (at && holders && !at->refusal)
		add_site(model, TASK_DROPPING, at, operand_of_register((uint8_t)__builtin_ctzll(holders), 8));
}

/* The branch on that bit, if the straight code from `at` ends in one. */
static const struct instruction *branch_on(const struct body *body, const struct instruction *at, uint8_t bit)
{
	for (; at; at = runs_on(body, at) ? at + 1 : NULL) {
		const struct instruction *jump = atomics_bit_branch(body, at, bit).jump;
		if (jump)
			return jump;
	}
	return NULL;
}

/* On every way from `start`, the first branch on whether the task is awaited. */
static void add_drop_ends(struct task_model *model, const struct body *run, const struct instruction *start)
{
	const struct instructions *all = &run->instructions;
	AUTO_FREE bool *seen = xcalloc(all->count, sizeof(*seen));
	AUTO_VEC VEC(const struct instruction *) starts = { 0 };
	VEC_PUSH(&starts, start);
	while (starts.count) {
		const struct instruction *at = starts.items[--starts.count];
		for (; at && at <= VEC_LAST(all) && !seen[at - all->items]; at++) {
			seen[at - all->items] = true;
			const struct instruction *end = atomics_bit_branch(run, at, ASYNC_TASK_AWAITER).jump;
			if (end)
				add_site(model, TASK_DROP_OVER, end, (struct operand){ 0 });
			else if (at->flow == FLOW_JUMP)
				VEC_PUSH(&starts, body_instruction_at(run, at->target));
			if (end || instruction_ends_flow(at))
				break;
		}
	}
}

/* An output that has a destructor shows as a branch round it, to where the task's awaiter is looked for. */
bool async_task_add_output_drop(struct task_model *model, const struct body *run, const struct atomic_change *swap)
{
	const struct instruction *at = swap->new_value.size && !swap->is_first ? atomics_success(run, swap) : NULL;
	if (!at || branch_on(run, at, ASYNC_TASK_CLOSED) || branch_on(run, at, ASYNC_TASK_AWAITER))
		return false;
	while (runs_on(run, at))
		at++;
	if (at->flow != FLOW_JUMP || instruction_ends_flow(at) ||
	    !(branch_on(run, body_instruction_at(run, at->target), ASYNC_TASK_AWAITER) ||
	      branch_on(run, body_instruction_at(run, at->address + at->size), ASYNC_TASK_AWAITER)))
		return false;
	add_drop_ends(model, run, at);
	return true;
}

bool async_task_add_last_call(struct task_model *model, const struct body *drop_ref, int32_t state_offset)
{
	struct operand task;
	const struct instruction *at = atomics_after_addition(drop_ref, &task);
	task.displacement -= state_offset;
	if (at)
		add_site(model, TASK_DROP_OVER, at, task);
	return at;
}

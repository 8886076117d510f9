/*
 * async-task stores a task's header straight into its new block. tokio builds the whole task on the stack, and copies
 * it, with memcpy() or through registers. Which allocator gave the block does not matter: it is whatever a call has
 * returned, in a register or through its first argument.
 *
 * This is a forward data-flow analysis of the whole function, because the compiler hoists addresses out of loops, and
 * merges the ends of two spawns of one size.
 */
#include "trace/provider/async/code/header_writes.h"

#include <string.h>

enum { MOST_VISITS = 16 }; /* For each instruction. */

enum value_kind {
	VALUE_UNKNOWN,
	VALUE_NUMBER,
	VALUE_BY_SP,  /* An address, from the stack pointer as it is now. */
	VALUE_BY_FP,  /* From the frame pointer, if the distance between the two is not known. */
	VALUE_RESULT, /* From what a call returned. */
	VALUE_VTABLE, /* `offset` is its place in a vector. */
};

struct value {
	enum value_kind kind : 8;
	bool is_doubtful; /* VALUE_VTABLE: on some paths it is something else. */
	uint32_t origin;  /* VALUE_RESULT: equal for the same result. */
	int64_t offset;
};

/* A place on the stack that holds the vtable's address. */
struct slot {
	struct value address;
	bool is_doubtful;
};

struct state {
	struct value registers[MOVE_REGISTERS];
	struct slot slots[4];
	struct value out_parameter; /* The last call's first argument, if that is on the stack. */
	struct value returned;	    /* What the call may have put there. */

	/* The last branch, if it tested a result for failure. A probe costs least there. */
	const struct instruction *test;
	uint8_t tested_register;
	struct value tested;
};

/* Where paths meet. */
struct junction {
	struct state *state; /* NULL until a path has come. */
	bool is_target;
	bool is_pending;
};

struct analysis {
	const struct body *body;
	const struct machine_moves *machine;
	const struct instruction *reference;
	bool has_frame_pointer;
	struct arena arena;
	struct moves *moves; /* These two are by instruction. */
	struct junction *junctions;
	size_t first_pending;
	size_t runs_left;
	struct spawn_places *places; /* NULL until the states have settled. */
	bool has_failed;
};

static const struct value unknown = { .kind = VALUE_UNKNOWN }, zero = { .kind = VALUE_NUMBER };

static bool is_same(struct value a, struct value b)
{
	return a.kind == b.kind && a.is_doubtful == b.is_doubtful && a.origin == b.origin && a.offset == b.offset;
}

static bool is_on_stack(struct value value)
{
	return value.kind == VALUE_BY_SP || value.kind == VALUE_BY_FP;
}

static struct value plus(struct value value, int64_t offset)
{
	if (offset && (value.kind == VALUE_UNKNOWN || value.kind == VALUE_VTABLE))
		return unknown;
	value.offset = (int64_t)((uint64_t)value.offset + (uint64_t)offset);
	return value;
}

static int64_t negated(int64_t offset)
{
	return (int64_t)(0 - (uint64_t)offset);
}

static size_t index_of(const struct analysis *analysis, const struct instruction *instruction)
{
	return instruction - analysis->body->instructions.items;
}

static struct value new_result(size_t index, uint8_t number)
{
	return (struct value){ .kind = VALUE_RESULT, .origin = (uint32_t)(index * MOVE_REGISTERS + number) };
}

/* `either` names a result that can come from two calls. Allocators return NULL for failure. */
static struct value joined(struct value a, struct value b, struct value either)
{
	if (is_same(a, b))
		return a;
	if (a.kind == VALUE_VTABLE || b.kind == VALUE_VTABLE)
		return (struct value){ .kind = VALUE_VTABLE,
				       .is_doubtful = true,
				       .offset = a.kind == VALUE_VTABLE ? a.offset : b.offset };
	if (a.kind == VALUE_RESULT && b.kind == VALUE_RESULT && a.offset == b.offset)
		return plus(either, a.offset);
	if (a.kind == VALUE_RESULT && is_same(b, zero))
		return a;
	return b.kind == VALUE_RESULT && is_same(a, zero) ? b : unknown;
}

static struct value value_of(const struct analysis *analysis, const struct state *state, uint8_t number)
{
	if (number >= MOVE_REGISTERS)
		return zero;
	if (number == analysis->machine->sp)
		return (struct value){ .kind = VALUE_BY_SP };
	if (number == analysis->machine->fp && analysis->has_frame_pointer && !is_on_stack(state->registers[number]))
		return (struct value){ .kind = VALUE_BY_FP };
	return state->registers[number];
}

/* ---- The stack ---- */

/* The vtable's address with its offset, if the slot is wholly among those bytes. */
static struct value part_of(struct slot slot, struct value start, int64_t size)
{
	const int64_t offset = plus(slot.address, negated(start.offset)).offset;
	if (!is_on_stack(start) || slot.address.kind != start.kind || offset < 0 || size < 8 || offset > size - 8)
		return unknown;
	return (struct value){ .kind = VALUE_VTABLE, .is_doubtful = slot.is_doubtful, .offset = offset };
}

static struct value loaded(const struct state *state, struct value address, int64_t size)
{
	if (is_on_stack(address) && size == 8 && is_same(address, state->out_parameter))
		return state->returned;
	for (size_t i = 0; i < ARRAY_LEN(state->slots); i++) {
		const struct value part = part_of(state->slots[i], address, size);
		if (part.kind == VALUE_VTABLE)
			return part;
	}
	return unknown;
}

static struct slot *find_slot(struct state *state, struct value address)
{
	for (size_t i = 0; i < ARRAY_LEN(state->slots); i++) {
		if (is_same(state->slots[i].address, address))
			return &state->slots[i];
	}
	return NULL;
}

static bool add_slot(struct state *state, struct value address, bool is_doubtful)
{
	struct slot *slot = find_slot(state, unknown);
	if (slot)
		*slot = (struct slot){ .address = address, .is_doubtful = is_doubtful };
	return slot;
}

static void store_on_stack(struct state *state, struct value address, int64_t size, struct value value)
{
	for (size_t i = 0; i < ARRAY_LEN(state->slots); i++) {
		const struct value overlapping = plus(address, -7);
		if (part_of(state->slots[i], overlapping, size + 14).kind == VALUE_VTABLE)
			state->slots[i] = (struct slot){ 0 };
	}
	if (is_same(address, state->out_parameter))
		state->out_parameter = unknown;
	if (value.kind == VALUE_VTABLE)
		add_slot(state, plus(address, value.offset), value.is_doubtful);
}

static void rebase(struct value *value, struct value sp)
{
	if (value->kind == VALUE_BY_SP)
		*value = sp.kind == VALUE_BY_SP ? plus(*value, negated(sp.offset)) : unknown;
}

static void move_sp(struct state *state, struct value sp)
{
	for (size_t i = 0; i < MOVE_REGISTERS; i++)
		rebase(&state->registers[i], sp);
	for (size_t i = 0; i < ARRAY_LEN(state->slots); i++)
		rebase(&state->slots[i].address, sp);
	rebase(&state->out_parameter, sp);
}

/* ---- One instruction ---- */

struct step {
	struct analysis *analysis;
	const struct instruction *instruction;
	const struct state *before;
	struct state *after;
	struct value written; /* The task whose header it writes. */
	int64_t vtable_offset;
	bool is_doubtful;
};

static struct value operand_of(const struct step *step, uint8_t number)
{
	return value_of(step->analysis, step->before, number);
}

static void set(const struct step *step, uint8_t number, struct value value)
{
	if (number < MOVE_REGISTERS)
		step->after->registers[number] = value;
}

static void store(struct step *step, struct value address, int64_t size, struct value value)
{
	if (is_on_stack(address)) {
		store_on_stack(step->after, address, size, value);
	} else if (address.kind == VALUE_RESULT && value.kind == VALUE_VTABLE) {
		step->vtable_offset = plus(address, value.offset).offset;
		step->written = (struct value){ .kind = VALUE_RESULT, .origin = address.origin };
		step->is_doubtful = value.is_doubtful;
	}
}

/* Returns whether it copies the vtable's address. */
static bool copy(struct step *step, const struct move *move)
{
	const struct value count = operand_of(step, move->other);
	if (count.kind != VALUE_NUMBER || count.offset <= 0 || count.offset > INT32_MAX)
		return false;
	const int64_t size = count.offset * move->size;
	const struct value value = loaded(step->before, operand_of(step, move->base), size);
	if (value.kind == VALUE_VTABLE)
		store(step, operand_of(step, move->subject), size, value);
	return value.kind == VALUE_VTABLE;
}

/* Nothing but memcpy() is passed a half-built task and a constant size. */
static void call(struct step *step)
{
	const struct machine_moves *machine = step->analysis->machine;
	const size_t index = index_of(step->analysis, step->instruction);
	const struct value first = operand_of(step, machine->arguments[0]);
	const struct move as_copy = {
		.subject = machine->arguments[0],
		.base = machine->arguments[1],
		.other = machine->arguments[2],
		.size = 1,
	};
	set(step, machine->result, copy(step, &as_copy) ? first : new_result(index, machine->result));
	step->after->out_parameter = is_on_stack(first) ? first : unknown;
	step->after->returned = new_result(index, machine->sp);
}

static void note_test(const struct step *step, uint8_t number)
{
	const struct instruction *next = step->instruction + 1;
	const bool is_branch = step->instruction->flow == FLOW_JUMP;
	if (!is_branch && (next > VEC_LAST(&step->analysis->body->instructions) || next->flow != FLOW_JUMP))
		return;
	step->after->test = is_branch ? step->instruction : next;
	step->after->tested_register = number;
	step->after->tested = operand_of(step, number);
}

static void apply(struct step *step, const struct move *move)
{
	const struct value vtable = { .kind = VALUE_VTABLE };
	const struct value sum = plus(operand_of(step, move->base), move->offset);
	const bool is_reference = step->instruction == step->analysis->reference;
	const struct value either = new_result(index_of(step->analysis, step->instruction), 0);
	switch (move->kind) {
	case MOVE_SET:
		set(step, move->subject, sum);
		break;
	case MOVE_CHOOSE:
		set(step, move->subject, joined(operand_of(step, move->base), operand_of(step, move->other), either));
		break;
	case MOVE_LOAD:
		set(step, move->subject, loaded(step->before, sum, move->size));
		break;
	case MOVE_STORE: {
		const struct value value = is_reference ? vtable : operand_of(step, move->subject);
		store(step, sum, move->size, value.offset <= move->size - 8 ? value : unknown);
		break;
	}
	case MOVE_COPY:
		copy(step, move);
		break;
	case MOVE_TEST:
		note_test(step, move->subject);
		break;
	default:
		break;
	}
}

static bool place_at(const struct analysis *analysis, const struct state *state, const struct instruction *at,
		     struct value task, struct spawn_place *out)
{
	if (at->refusal || analysis->moves[index_of(analysis, at)].repeats)
		return false;
	for (size_t number = 0; number < FIRST_VECTOR; number++) {
		const struct value value = state->registers[number];
		if (value.kind == VALUE_RESULT && value.origin == task.origin) {
			*out = (struct spawn_place){ .address = at->address, .task = operand_of_register(number, 8) };
			out->task.displacement = negated(value.offset);
			return true;
		}
	}
	return false;
}

static bool choose_place(const struct step *step, struct spawn_place *out)
{
	const struct state *before = step->before;
	if (!step->is_doubtful && before->test && !before->test->refusal && is_same(before->tested, step->written)) {
		*out = (struct spawn_place){ .address = before->test->address,
					     .task = operand_of_register(before->tested_register, 8) };
		return true;
	}
	if (!step->is_doubtful && place_at(step->analysis, before, step->instruction, step->written, out))
		return true;
	const struct instruction *next = step->instruction + 1;
	if (next > VEC_LAST(&step->analysis->body->instructions) ||
	    step->analysis->junctions[index_of(step->analysis, next)].is_target ||
	    !place_at(step->analysis, step->after, next, step->written, out))
		return false;
	out->is_shared = step->is_doubtful;
	return true;
}

/* What is left on the stack must not pass for another task when it is copied as padding. */
static void finish_write(const struct step *step)
{
	struct spawn_place place;
	if (step->analysis->places && choose_place(step, &place)) {
		place.vtable_offset = step->vtable_offset;
		VEC_PUSH(step->analysis->places, place);
	} else if (step->analysis->places) {
		step->analysis->has_failed = true;
	}
	memset(step->after->slots, 0, sizeof(step->after->slots));
	for (size_t i = 0; i < MOVE_REGISTERS; i++) {
		const struct value value = step->after->registers[i];
		if (i >= FIRST_VECTOR || (value.kind == VALUE_RESULT && value.origin == step->written.origin))
			set(step, i, unknown);
	}
}

static void pass(struct analysis *analysis, const struct instruction *instruction, struct state *state)
{
	const struct state before = *state;
	const struct machine_moves *machine = analysis->machine;
	const struct moves *moves = &analysis->moves[index_of(analysis, instruction)];
	struct step step = { .analysis = analysis, .instruction = instruction, .before = &before, .after = state };
	const uint64_t changed = instruction->is_call ? ~machine->kept_by_calls : moves->changed;
	for (uint64_t left = changed; left; left &= left - 1)
		set(&step, __builtin_ctzll(left), unknown);
	if (instruction->condition.kind != CONDITION_ALWAYS && instruction != state->test)
		state->test = NULL;
	for (size_t i = 0; i < moves->count; i++)
		apply(&step, &moves->items[i]);
	if (instruction->is_call)
		call(&step);
	if (instruction == analysis->reference && changed)
		set(&step, __builtin_ctzll(changed), (struct value){ .kind = VALUE_VTABLE });
	if (changed & register_bit(machine->sp))
		move_sp(state, state->registers[machine->sp]);
	if (step.written.kind == VALUE_RESULT)
		finish_write(&step);
}

/* ---- Paths ---- */

static bool update(struct value *value, struct value new_value)
{
	const bool changes = !is_same(*value, new_value);
	*value = new_value;
	return changes;
}

static bool join_slots(struct state *into, struct state *other)
{
	bool has_changed = false;
	for (size_t i = 0; i < ARRAY_LEN(into->slots); i++) {
		struct slot *slot = &into->slots[i];
		const struct slot *match = find_slot(other, slot->address);
		if (is_on_stack(slot->address) && !slot->is_doubtful && (!match || match->is_doubtful))
			has_changed = slot->is_doubtful = true;
	}
	for (size_t i = 0; i < ARRAY_LEN(other->slots); i++) {
		const struct value address = other->slots[i].address;
		if (is_on_stack(address) && !find_slot(into, address))
			has_changed |= add_slot(into, address, true);
	}
	return has_changed;
}

/* Returns whether `into` has changed. */
static bool join(struct state *into, struct state *other, size_t index)
{
	bool has_changed = join_slots(into, other);
	for (size_t i = 0; i < MOVE_REGISTERS; i++) {
		struct value *value = &into->registers[i];
		has_changed |= update(value, joined(*value, other->registers[i], new_result(index, i)));
	}
	if (!is_same(into->out_parameter, other->out_parameter) || !is_same(into->returned, other->returned))
		has_changed |= update(&into->out_parameter, unknown);
	if (into->test && (into->test != other->test || !is_same(into->tested, other->tested))) {
		into->test = NULL;
		has_changed = true;
	}
	return has_changed;
}

static void flow_to(struct analysis *analysis, size_t index, struct state *state)
{
	struct junction *junction = &analysis->junctions[index];
	if (analysis->places || (junction->state && !join(junction->state, state, index)))
		return;
	if (!junction->state) {
		junction->state = ARENA_NEW(&analysis->arena, struct state);
		*junction->state = *state;
	}
	junction->is_pending = true;
	analysis->first_pending = MIN(analysis->first_pending, index);
}

/* Up to the next junction. */
static void run_from(struct analysis *analysis, size_t index)
{
	const struct instructions *all = &analysis->body->instructions;
	struct state state = *analysis->junctions[index].state;
	do {
		const struct instruction *instruction = &all->items[index];
		const struct instruction *target = body_target_of(analysis->body, instruction);
		pass(analysis, instruction, &state);
		if (target)
			flow_to(analysis, index_of(analysis, target), &state);
		if (instruction_ends_flow(instruction) || ++index == all->count)
			return;
	} while (!analysis->junctions[index].is_target);
	flow_to(analysis, index, &state);
}

/* The lowest address goes first, so that a loop has settled before what follows it is seen. */
static bool settle(struct analysis *analysis)
{
	const size_t count = analysis->body->instructions.count;
	while (analysis->first_pending < count) {
		const size_t index = analysis->first_pending++;
		if (!analysis->junctions[index].is_pending)
			continue;
		if (!analysis->runs_left--)
			return false;
		analysis->junctions[index].is_pending = false;
		run_from(analysis, index);
	}
	return true;
}

/* Nothing is known at the entry, nor in what only a switch or an exception leads to. */
static void start_paths(struct analysis *analysis)
{
	const struct instructions *all = &analysis->body->instructions;
	struct state blank = { 0 };
	bool is_reached = false;
	for (size_t i = 0; i < all->count; i++) {
		struct junction *junction = &analysis->junctions[i];
		if (!i || !(is_reached || junction->is_target || all->items[i].is_padding || all->items[i].is_nop)) {
			junction->is_target = true;
			flow_to(analysis, i, &blank);
		}
		is_reached = (is_reached || junction->is_target) && !instruction_ends_flow(&all->items[i]);
	}
}

/* A switch can also lead to the head of a loop. */
static bool settle_all(struct analysis *analysis)
{
	struct state blank = { 0 };
	for (size_t i = 0; i < analysis->body->instructions.count; i++) {
		if (analysis->junctions[i].is_target && !analysis->junctions[i].state)
			flow_to(analysis, i, &blank);
		if (!settle(analysis))
			return false;
	}
	return true;
}

static void describe_instructions(struct analysis *analysis)
{
	const struct body *body = analysis->body;
	analysis->moves = ARENA_ARRAY(&analysis->arena, struct moves, body->instructions.count);
	analysis->junctions = ARENA_ARRAY(&analysis->arena, struct junction, body->instructions.count);
	VEC_FOR (instruction, &body->instructions) {
		const struct instruction *target = body_target_of(body, instruction);
		analysis->moves[index_of(analysis, instruction)] = moves_at(body->module->elf, instruction);
		if (target)
			analysis->junctions[index_of(analysis, target)].is_target = true;
	}
}

bool header_writes_find(const struct body *body, const struct instruction *reference, struct spawn_places *out)
{
	struct analysis analysis = {
		.body = body,
		.machine = moves_of(body->module->elf),
		.reference = reference,
		.runs_left = MOST_VISITS * body->instructions.count,
		.has_frame_pointer = module_has_frame_pointer_at(body->module, reference->address),
	};
	const size_t old_count = out->count;
	describe_instructions(&analysis);
	start_paths(&analysis);
	analysis.has_failed = !settle_all(&analysis);
	analysis.places = out;
	for (size_t i = 0; i < body->instructions.count; i++) {
		if (analysis.junctions[i].state)
			run_from(&analysis, i);
	}
	arena_deinit(&analysis.arena);
	if (analysis.has_failed)
		out->count = old_count;
	return out->count > old_count;
}

/*
 * DWARF says which inlined call each instruction came from, but most instructions can be moved: out of a loop, or above
 * the test that guards them. Calls, branches and atomic instructions run only where the source has them, so those alone
 * decide where a poll or a block_on starts and ends. One that stands for several places of the source has line 0.
 */
#include "trace/provider/async/block_on_host.h"

#include <dwarf.h>

#include "base/text.h"
#include "binary/future/types.h"
#include "binary/object/dwarf_location.h"
#include "binary/object/path.h"
#include "trace/provider/async/block_on_names.h"
#include "trace/provider/async/block_on_types.h"
#include "trace/provider/async/instances.h"
#include "trace/provider/user/callee.h"

enum { LONGEST_SETUP = 4 };

void host_read(struct task_model *model, uint64_t address, struct host *out)
{
	*out = (struct host){ .model = model };
	body_read(model->module, address, module_function_size(model->module, address), &out->body);
	VEC_RESERVE(&out->frames, 1);
	if (out->body.doubt)
		out->body.instructions.count = out->body.first_cold = 0;
	VEC_FOR (instruction, &out->body.instructions) {
		VEC_PUSH(&out->starts, out->frames.count);
		/* A missing .dwo leaves no block_on to find. */
		if (model->dwarf)
			error_free(dwarf_index_find(model->dwarf, instruction->address, &out->frames));
	}
	VEC_PUSH(&out->starts, out->frames.count);
}

void host_deinit(struct host *host)
{
	body_deinit(&host->body);
	vec_deinit(&host->frames);
	vec_deinit(&host->starts);
}

struct frame_path host_frames(const struct host *host, size_t instruction)
{
	const size_t *start = &host->starts.items[instruction];
	return (struct frame_path){ .frames = host->frames.items + start[0], .count = start[1] - start[0] };
}

/* Empty unless the path passes `scope`, with which it then starts. */
static struct frame_path path_from(struct frame_path path, const Dwarf_Die *scope)
{
	for (; path.count && path.frames->entry != scope; path.count--)
		path.frames++;
	return path;
}

static bool has_line(struct frame_path path)
{
	return path.count && path.frames[path.count - 1].line;
}

static bool leaves(const struct host *host, const struct instruction *instruction)
{
	struct condition when;
	return body_is_left_by(&host->body, instruction, &when);
}

static bool calls(const struct host *host, const struct instruction *instruction)
{
	return instruction->is_call || (instruction->flow != FLOW_RETURN && leaves(host, instruction));
}

static enum side side_within(const struct host *host, const struct instruction *instruction)
{
	if (instruction->flow == FLOW_RETURN)
		return SIDE_OUTSIDE;
	return calls(host, instruction) || instruction_is_branch(instruction) || instruction->is_atomic
		       ? SIDE_INSIDE
		       : SIDE_LIKELY_INSIDE;
}

/* A branch is less sure than a call, since one without a place of its own takes that of what precedes it. */
static enum side side_without(const struct host *host, size_t index, bool trusts_branches)
{
	const struct instruction *instruction = &host->body.instructions.items[index];
	bool is_fixed = instruction->is_call || instruction->is_atomic || instruction_is_blind_jump(instruction) ||
			(trusts_branches && instruction_is_branch(instruction));
	if (leaves(host, instruction) || (is_fixed && has_line(host_frames(host, index))))
		return SIDE_OUTSIDE;
	return instruction_is_blind_jump(instruction) ? SIDE_LIKELY_INSIDE : SIDE_UNKNOWN;
}

static bool passes_poll(struct frame_path path)
{
	for (size_t i = 0; i < path.count; i++) {
		if (frame_is_poll(&path.frames[i]))
			return true;
	}
	return false;
}

struct flow_marks VEC_OF(struct flow_mark);

static void mark_life(const struct host *host, const Dwarf_Die *block_on, bool trusts_branches, struct flow_marks *out)
{
	VEC_FOR (instruction, &host->body.instructions) {
		struct frame_path path = path_from(host_frames(host, out->count), block_on);
		enum side side =
			path.count ? side_within(host, instruction) : side_without(host, out->count, trusts_branches);
		VEC_PUSH(out, { .side = side, .is_resumption = passes_poll(path) });
	}
}

/* Two calls in a loop may have only a branch between them. */
void host_find_life(const struct host *host, const Dwarf_Die *block_on, struct crossings *out,
		    struct instruction_indexes *sure_exits)
{
	AUTO_VEC struct flow_marks marks = { 0 }, sure = { 0 };
	mark_life(host, block_on, true, &marks);
	mark_life(host, block_on, false, &sure);
	crossings_find(&host->body, marks.items, out);
	VEC_FOR (exit, &out->exits)
		VEC_PUSH(sure_exits, *exit);
	flow_drop_what_leads_inside(&host->body, sure.items, sure_exits);
}

/* Unoptimised code loads a pointer from the GOT, sets the last arguments, and calls it. */
static uint64_t call_target(const struct host *host, const struct instruction *call)
{
	uint64_t target = instances_target(host->model, call);
	if (target || call->reference)
		return target;
	for (const struct instruction *at = call; at > host->body.instructions.items && call - at < LONGEST_SETUP;) {
		at--;
		if (at->is_call || at->flow != FLOW_ONWARD)
			break;
		if (at->reads_reference)
			return instances_word_at(host->model, at->reference, &target) ? target : 0;
	}
	return 0;
}

typedef bool frame_test(const struct dwarf_frame *frame);

/* Returns the address of the function that the instruction calls, or 0 unless that passes the test. */
static uint64_t find_callee(const struct host *host, size_t index, frame_test *test, struct dwarf_frame *out)
{
	const struct instruction *instruction = &host->body.instructions.items[index];
	uint64_t target = calls(host, instruction) ? call_target(host, instruction) : 0;
	AUTO_VEC struct dwarf_frames frames = { 0 };
	if (target)
		error_free(dwarf_index_find(host->model->dwarf, target, &frames));
	if (!frames.count || !test(frames.items))
		return 0;
	*out = frames.items[0];
	return target;
}

/* Whether it is, or is part of, a call that `caller` itself makes to a function that passes the test. */
static bool is_in_call(const struct host *host, size_t index, const Dwarf_Die *caller, frame_test *test)
{
	struct frame_path path = path_from(host_frames(host, index), caller);
	struct dwarf_frame callee;
	return path.count > 1 ? test(&path.frames[1]) : path.count && find_callee(host, index, test, &callee);
}

void host_find_polls(const struct host *host, const Dwarf_Die *poller, struct crossings *out)
{
	AUTO_VEC struct flow_marks marks = { 0 };
	VEC_FOR (instruction, &host->body.instructions) {
		bool polls = is_in_call(host, marks.count, poller, frame_is_poll);
		VEC_PUSH(&marks,
			 { .side = polls ? side_within(host, instruction) : side_without(host, marks.count, false),
			   .is_resumption = polls && path_from(host_frames(host, marks.count), poller).count > 1 });
	}
	crossings_find(&host->body, marks.items, out);
}

static bool are_cheap_branches(const struct host *host, const struct instruction_indexes *indexes)
{
	VEC_FOR (index, indexes) {
		const struct instruction *instruction = &host->body.instructions.items[*index];
		if (!instruction->is_emulated || instruction->is_call)
			return false;
	}
	return indexes->count;
}

/* tokio sets the budget for each poll, which starts with a branch on the state of a thread's variable. */
bool host_find_budgets(const struct host *host, const Dwarf_Die *poller, size_t entry, struct crossings *out)
{
	struct frame_path whole = host_frames(host, entry), path = path_from(whole, poller);
	if (path.count < 2 || path.count == whole.count ||
	    !text_starts_with(path.frames[-1].name ?: "", "with_budget<"))
		return false;
	AUTO_VEC struct flow_marks marks = { 0 };
	mark_life(host, path.frames[-1].entry, false, &marks);
	crossings_find(&host->body, marks.items, out);
	return are_cheap_branches(host, &out->entries);
}

static bool is_park(const struct dwarf_frame *frame)
{
	return text_equal(frame->name ?: "", "park");
}

static bool is_timed_park(const struct dwarf_frame *frame)
{
	return text_equal(frame->name ?: "", "park_timeout");
}

/* async-io also calls park_timeout() once the future is ready, but can then come to no park(). */
static void mark_parks(const struct host *host, const Dwarf_Die *loop, struct flow_marks *out)
{
	AUTO_VEC struct instruction_indexes timed = { 0 }, after_ready = { 0 };
	VEC_FOR (instruction, &host->body.instructions) {
		size_t index = out->count;
		bool is_fixed = side_within(host, instruction) == SIDE_INSIDE;
		enum side side = path_from(host_frames(host, index), loop).count ? SIDE_UNKNOWN
										 : side_without(host, index, true);
		VEC_PUSH(out, { .side = is_fixed && is_in_call(host, index, loop, is_park) ? SIDE_INSIDE : side });
		if (is_fixed && is_in_call(host, index, loop, is_timed_park)) {
			VEC_PUSH(&timed, index);
			VEC_PUSH(&after_ready, index);
		}
	}
	flow_drop_what_leads_inside(&host->body, out->items, &after_ready);
	VEC_FOR (index, &timed) {
		if (!VEC_CONTAINS(&after_ready, *index))
			out->items[*index].side = SIDE_INSIDE;
	}
}

/* A poll follows every park. If the loop has been unrolled, the last one may have neither a call nor a branch. */
void host_find_bare_polls(const struct host *host, const Dwarf_Die *loop, struct instruction_indexes *out)
{
	AUTO_VEC struct flow_marks marks = { 0 };
	mark_parks(host, loop, &marks);
	bool has_polls = false;
	for (size_t i = 0; i < marks.count; i++) {
		const struct instruction *instruction = &host->body.instructions.items[i];
		struct frame_path path = path_from(host_frames(host, i), loop);
		struct dwarf_frame callee;
		bool polls = passes_poll(path) ? instruction_is_branch(instruction) || calls(host, instruction)
					       : path.count && find_callee(host, i, frame_is_poll, &callee);
		has_polls |= polls;
		if (polls || instruction_is_blind_jump(instruction))
			marks.items[i].side = SIDE_BARRIER;
	}
	if (!has_polls)
		return;
	AUTO(crossings_deinit) struct crossings parks;
	crossings_find(&host->body, marks.items, &parks);
	VEC_FOR (exit, &parks.exits)
		VEC_PUSH(out, *exit);
}

static bool calls_by_name(struct task_model *model, const struct instruction *instruction, const char *name)
{
	return instruction->is_call && text_equal(callee_name(model->module, instruction), name);
}

bool host_unwinds_at(const struct host *host, const struct instruction *instruction)
{
	return calls_by_name(host->model, instruction, "_Unwind_Resume");
}

static bool calls_path(const struct host *host, const struct instruction *instruction, const char *path)
{
	struct module *module = host->model->module;
	const struct function_symbol *callee =
		instruction->is_call ? module_function_at(module, call_target(host, instruction)) : NULL;
	return callee && function_name_matches(path, function_name(module, callee));
}

static bool calls_park(const struct host *host, const struct instruction *instruction)
{
	return calls_path(host, instruction, "tokio.runtime.park.CachedParkThread.park") ||
	       calls_path(host, instruction, "tokio.runtime.park.Inner.park");
}

void host_find_whole(const struct host *host, struct crossings *out)
{
	AUTO_VEC struct flow_marks marks = { 0 };
	VEC_FOR (instruction, &host->body.instructions)
		VEC_PUSH(&marks, { .side = side_within(host, instruction), .is_resumption = true });
	crossings_find(&host->body, marks.items, out);
}

bool host_find_between_parks(const struct host *host, struct crossings *out)
{
	AUTO_VEC struct flow_marks marks = { 0 };
	bool has_park = false;
	VEC_FOR (instruction, &host->body.instructions) {
		bool parks = calls_park(host, instruction);
		has_park |= parks;
		VEC_PUSH(&marks,
			 { .side = parks ? SIDE_OUTSIDE : side_within(host, instruction), .is_resumption = true });
	}
	crossings_find(&host->body, marks.items, out);
	return has_park;
}

/* The loop makes its waker, and then does nothing but poll and park. */
bool host_find_after_waker(const struct host *host, struct crossings *out)
{
	bool has_waker = false, has_park = false;
	VEC_FOR (at, &host->body.instructions) {
		size_t index = at - host->body.instructions.items;
		bool parks = calls_park(host, at),
		     wakes = calls_path(host, at, "tokio.runtime.park.CachedParkThread.waker");
		has_park |= parks;
		has_waker |= wakes;
		if (parks || leaves(host, at))
			VEC_PUSH(&out->exits, index);
		if ((parks || wakes) && at < VEC_LAST(&host->body.instructions))
			VEC_PUSH(&out->entries, index + 1);
	}
	return has_waker && has_park;
}

void host_find_calls_of(const struct host *host, uint64_t function, struct crossings *out)
{
	AUTO_VEC struct flow_marks marks = { 0 };
	VEC_FOR (at, &host->body.instructions) {
		enum side other = at->is_call || leaves(host, at) ? SIDE_OUTSIDE : SIDE_UNKNOWN;
		VEC_PUSH(&marks, { .side = calls(host, at) && at->target == function ? SIDE_INSIDE : other });
	}
	crossings_find(&host->body, marks.items, out);
}

/* A poll's first parameter is a Pin<&mut F>. */
static bool find_self(Dwarf_Die *poll, Dwarf_Die *self, Dwarf_Die *future_type)
{
	int status = dwarf_child(poll, self);
	while (status == 0 && dwarf_tag(self) != DW_TAG_formal_parameter)
		status = dwarf_siblingof(self, self);
	return status == 0 && find_pinned_type(self, future_type);
}

/* Where every call of a function has come once its frame is made, or 0. A large frame is probed by a loop or a call. */
static uint64_t first_turn(struct task_model *model, uint64_t function)
{
	struct decoder decoder = { .machine = model->module->elf->machine, .address = function };
	if (!elf_bytes_at(model->module->elf, function, &decoder.code))
		return 0;
	for (struct instruction at; decode_next(&decoder, &at) && at.flow != FLOW_RETURN && !at.is_halt;) {
		bool makes_frame =
			(instruction_is_branch(&at) && !instruction_is_blind_jump(&at) && at.target < at.address) ||
			calls_by_name(model, &at, "__rust_probestack");
		if (!makes_frame && (at.is_call || instruction_is_blind_jump(&at) || at.flow == FLOW_JUMP))
			return at.address;
	}
	return 0;
}

/*
 * Goes down the polls of `path` while they only pass it on, and takes the last whose future has a location at
 * `address`. Returns whether a call there would be a poll of the same future.
 */
static bool look_down(struct frame_path path, struct dwarf_variable self, uint64_t address, struct future_place *out)
{
	for (const struct dwarf_frame *frame = path.frames; frame < path.frames + path.count; frame++) {
		struct future_place place = { .address = address };
		if (!frame_is_poll(frame))
			return false;
		if (find_self(frame->entry, &self.entry, &place.type) &&
		    (dwarf_variable_in_frame(&self, &place.future) || dwarf_variable_at(&self, address, &place.future)))
			*out = place;
		if (!frame_passes_poll_on(frame))
			return false;
	}
	return true;
}

/*
 * The argument, if DWARF has it in a register. Unoptimised code has it only in the callee's frame, and the optimiser
 * may pass what a Pin or a Box holds in its place.
 */
static void look_at_callee(const struct host *host, size_t call, struct future_place *out)
{
	struct dwarf_frame callee;
	uint64_t target = find_callee(host, call, frame_is_poll, &callee);
	if (!target)
		return;
	struct dwarf_variable self = { .machine = host->model->module->elf->machine, .function = callee.entry };
	struct future_place place = { .address = host->body.instructions.items[call].address };
	if (find_self(callee.entry, &self.entry, &place.type) && dwarf_variable_at(&self, target, &place.future) &&
	    !place.future.is_memory && place.future.base != SP_REGISTER) {
		*out = place;
		return;
	}
	AUTO_VEC struct dwarf_frames frames = { 0 };
	uint64_t turn = first_turn(host->model, target);
	if (turn)
		error_free(dwarf_index_find(host->model->dwarf, turn, &frames));
	if (frames.count)
		look_down((struct frame_path){ .frames = frames.items, .count = frames.count }, self, turn, out);
}

static bool reads_byte(const struct host *host, const Dwarf_Die *poller, struct operand place)
{
	struct path path;
	path_init(&path, host->model->module->elf, host->model->module->arena);
	VEC_FOR (instruction, &host->body.instructions) {
		struct memory_use use = path_memory_use(&path, instruction->address);
		if (use.size == 1 && !use.stores && use.place.base == place.base && use.place.index == NO_REGISTER &&
		    use.place.displacement == place.displacement &&
		    path_from(host_frames(host, instruction - host->body.instructions.items), poller).count)
			return true;
	}
	return false;
}

/*
 * If no other function can see a future in the frame, the optimiser may keep its state in a register, and leave a stale
 * one in memory. It has not if the poll reads the state from there.
 */
static bool may_have_stale_state(const struct host *host, struct frame_path path, struct dwarf_variable self)
{
	const Dwarf_Die *poller = path.frames->entry;
	while (path.count && !text_starts_with(path.frames->name ?: "", "{async_"))
		path = (struct frame_path){ .frames = path.frames + 1, .count = path.count - 1 };
	Dwarf_Die type;
	struct operand place;
	if (!path.count || !find_self(path.frames->entry, &self.entry, &type) ||
	    !dwarf_variable_in_frame(&self, &place))
		return false;
	AUTO(rust_enum_deinit) struct rust_enum states = { 0 };
	if (self.machine != EM_X86_64 || !rust_enum_init(&states, &type))
		return true;
	place.displacement = (uint64_t)place.displacement + states.tag_offset;
	return !reads_byte(host, poller, place);
}

bool host_find_future(const struct host *host, const Dwarf_Die *poller, size_t entry, struct future_place *out)
{
	struct frame_path whole = host_frames(host, entry), path = path_from(whole, poller);
	struct dwarf_variable self = { .machine = host->model->module->elf->machine, .function = whole.frames->entry };
	*out = (struct future_place){ 0 };
	if (!may_have_stale_state(host, path, self) &&
	    look_down((struct frame_path){ .frames = path.frames + 1, .count = path.count - 1 }, self,
		      host->body.instructions.items[entry].address, out))
		look_at_callee(host, entry, out);
	return out->address;
}

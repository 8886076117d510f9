/*
 * No list has them, so each sleeping thread's stack is unwound. Its future is where the polls of that frame have it, or
 * where a pinned variable of block_on points. The thread may run meanwhile, so it is looked at again once adopted.
 */
#include "trace/provider/async/parked/block_on.h"

#include <dwarf.h>

#include "abi/async_block_on.h"
#include "base/text.h"
#include "binary/object/dwarf_location.h"
#include "system/process/proc.h"
#include "trace/provider/async/block_on_names.h"
#include "trace/provider/async/block_on_types.h"
#include "trace/provider/async/parked/sleeping.h"

enum { MOST_BLOCKS = 32 };

struct parked_call {
	const struct task_model *model;
	const struct task_kind *kind;	     /* NULL if the thread is in none. */
	const struct task_kind *future_kind; /* NULL if its future was not found. */
	uint64_t future;
	bool may_poll; /* The latest frame. */
	bool is_polling;
	bool may_be_stale; /* The poll that is inlined in one of its frames does not vouch for the memory. */
};

static const struct task_kind *kind_of(const struct task_model *model, const struct dwarf_frame *block_on)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	const char *type = block_on_future(&arena, block_on->name);
	VEC_FOR (kind, &model->kinds) {
		if (type && kind->class == TASK_BLOCK_ON && text_equal(kind->spelling, type))
			return kind;
	}
	return NULL;
}

static void look_at_variable(struct parked_call *call, const struct sleeping_frame *frame,
			     struct dwarf_variable *variable)
{
	Dwarf_Die type;
	struct operand place;
	if (!find_pinned_type(&variable->entry, &type) || !dwarf_variable_at(variable, frame->call, &place))
		return;
	struct rust_member future = find_users_future(&type, call->kind->spelling);
	VEC_FOR (kind, &call->model->kinds) {
		Dwarf_Die polled = kind->future;
		if (!call->future_kind && kind->spelling == call->kind->spelling && kind->has_type &&
		    kind->layout.future_offset == (int32_t)future.offset &&
		    text_equal(rust_name(&polled), rust_name(&future.type)) &&
		    sleeping_value(frame, place, &call->future))
			call->future_kind = kind;
	}
}

static void look_at_scope(struct parked_call *call, const struct sleeping_frame *frame, struct dwarf_variable scope,
			  int depth)
{
	struct dwarf_variable child = scope;
	for (int status = dwarf_child(&scope.entry, &child.entry); status == 0;
	     status = dwarf_siblingof(&child.entry, &child.entry)) {
		int tag = dwarf_tag(&child.entry);
		if (tag == DW_TAG_lexical_block && depth < MOST_BLOCKS && dwarf_haspc(&child.entry, frame->call) == 1)
			look_at_scope(call, frame, child, depth + 1);
		else if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
			look_at_variable(call, frame, &child);
	}
}

enum site_place { SITE_ELSEWHERE, SITE_IN_LOOP, SITE_IN_INLINED_POLL };

static enum site_place place_of(const struct task_model *model, const struct task_site *site, const Dwarf_Die *loop)
{
	AUTO_VEC struct dwarf_frames scopes = { 0 };
	/* A missing .dwo leaves no block_on to find. */
	error_free(dwarf_index_find(model->dwarf, site->address, &scopes));
	enum site_place place = SITE_ELSEWHERE;
	VEC_FOR (scope, &scopes) {
		if (scope->entry == loop)
			place = SITE_IN_LOOP;
		else if (place && frame_is_poll(scope) && !frame_passes_poll_on(scope))
			return SITE_IN_INLINED_POLL;
	}
	return place;
}

/* It is pinned, so the next poll has it where it is now. */
static bool find_future(const struct sleeping_frame *frame, const struct task_site *site, uint64_t *out)
{
	uint64_t base;
	if (site->task.is_memory)
		return false;
	if (site->task.base == SP_REGISTER)
		return sleeping_value(frame, site->task, out);
	if (!sleeping_later_value(frame, site->address, site->task.base, &base))
		return false;
	*out = base + site->task.displacement;
	return true;
}

/* One function may hold the loops of both of tokio's schedulers, each with a copy of the future. */
static void look_at_sites(struct parked_call *call, const struct sleeping_frame *frame, const Dwarf_Die *loop)
{
	bool is_inlined = false, is_shown = false;
	VEC_FOR (site, &call->model->sites) {
		if (site->event != BLOCK_ON_POLL_START && site->event != BLOCK_ON_FUTURE)
			continue;
		const struct task_kind *kind = &call->model->kinds.items[site->kind];
		enum site_place place =
			kind->spelling == call->kind->spelling ? place_of(call->model, site, loop) : SITE_ELSEWHERE;
		is_inlined |= place == SITE_IN_INLINED_POLL;
		if (!place || site->event != BLOCK_ON_FUTURE)
			continue;
		is_shown = true;
		if (find_future(frame, site, &call->future))
			call->future_kind = kind;
	}
	call->may_be_stale |= is_inlined && !is_shown;
}

static void look_at_frame(struct parked_call *call, const struct sleeping_frame *frame)
{
	AUTO_VEC struct dwarf_frames scopes = { 0 };
	/* A missing .dwo leaves no block_on to find. */
	error_free(dwarf_index_find(call->model->dwarf, frame->call, &scopes));
	const Dwarf_Die *loop = NULL;
	VEC_FOR (scope, &scopes) {
		if (!call->kind && frame_is_block_on(scope))
			call->kind = kind_of(call->model, scope);
		if (!call->kind || !scope->entry)
			continue;
		call->is_polling |= call->may_poll && frame_is_poll(scope);
		call->may_poll = frame_may_poll(scope);
		const struct dwarf_variable variables = { .machine = frame->module->elf->machine,
							  .function = scopes.items->entry,
							  .entry = *scope->entry };
		if (!call->may_poll || kind_of(call->model, scope) != call->kind)
			continue;
		loop = scope->entry;
		look_at_scope(call, frame, variables, 0);
	}
	if (loop)
		look_at_sites(call, frame, loop);
}

/* The thread's outermost call, unless that is in a poll. */
static struct parked_call find_call(const struct task_model *model, struct sleeping_process *process, pid_t tid)
{
	AUTO_VEC struct sleeping_frames frames = { 0 };
	struct parked_call call = { .model = model };
	sleeping_frames(process, tid, &frames);
	for (size_t i = frames.count; i-- > 0 && !call.is_polling;) {
		if (frames.items[i].module == model->module)
			look_at_frame(&call, &frames.items[i]);
	}
	if (call.is_polling)
		call.kind = NULL;
	if (call.may_be_stale || !call.future_kind)
		call = (struct parked_call){ .model = model, .kind = call.kind, .future_kind = call.kind };
	return call;
}

static struct error *adopt(const struct parked_search *search, struct sleeping_process *process, pid_t tid)
{
	const struct parked_call call = find_call(search->model, process, tid);
	if (!call.kind)
		return NULL;
	const struct task_layout *layout = &call.future_kind->layout;
	struct parked_task task = { .address = block_on_address(tid, 0),
				    .kind = call.kind - search->model->kinds.items };
	if (layout->awaits)
		task.chain = chains_walk_process(search->chains, search->pid, layout->awaits,
						 call.future ? call.future + layout->future_offset : 0, search->bias);
	bool is_adopted = false;
	TRY(search->adopt(search->context, &task, &is_adopted));
	if (is_adopted && find_call(search->model, process, tid).kind != call.kind)
		search->take_back(search->context, &task);
	return NULL;
}

static bool has_block_on(const struct task_model *model)
{
	VEC_FOR (kind, &model->kinds) {
		if (kind->class == TASK_BLOCK_ON)
			return true;
	}
	return false;
}

struct error *parked_find_block_ons(const struct parked_search *search, struct process_sets *sets)
{
	if (!search->model->dwarf || !has_block_on(search->model))
		return NULL;
	AUTO(sleeping_close) struct sleeping_process process;
	AUTO_VEC struct int_list threads = { 0 };
	struct error *error = sleeping_open(sets, search->pid, &process) ?: process_threads(search->pid, &threads);
	/* parked_find() has said that the memory cannot be read, and a process that has gone has no threads. */
	error_free(error);
	VEC_FOR (tid, &threads)
		TRY(adopt(search, &process, *tid));
	return NULL;
}

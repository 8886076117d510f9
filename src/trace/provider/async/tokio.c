/*
 * tokio: both schedulers, LocalSet and spawn_blocking. A task is a Cell<T, S> for a future T and a scheduler S. Its
 * header points to a vtable of functions in runtime::task::raw, which therefore survive any inlining.
 */
#include <dwarf.h>

#include "base/text.h"
#include "binary/future/types.h"
#include "binary/object/dwarf_name.h"
#include "trace/provider/async/instances.h"
#include "trace/provider/async/spawns.h"
#include "trace/provider/async/tokio_sites.h"
#include "trace/provider/user/body.h"

enum { RUNNING = 1, COMPLETE = 2, NOTIFIED = 4, JOIN_INTEREST = 8, REFERENCE_SHIFT = 6 };
enum { STATE_OFFSET = 0, VTABLE_OFFSET = 16 };

/* The words of a vtable. */
enum { SLOT_POLL, SLOT_SCHEDULE, SLOT_SHUTDOWN = 6, SLOT_TRAILER_OFFSET, SLOT_SCHEDULER_OFFSET, SLOT_ID_OFFSET, SLOTS };

enum { MOST_MEMBERS = 64, DEEPEST_CALL = 2, LARGEST_HEADER = 1 << 16 };

static const char blocking_task[] = "tokio::runtime::blocking::task::BlockingTask<";

struct worker {
	uint64_t vtable;
	uint64_t poll;
};

struct search {
	struct task_model *model;
	struct function_matches completes;
	struct tokio_codes codes;
	VEC(struct worker) workers;
	size_t vtable_count;
	bool has_nameless;
	bool has_names;
};

/* The entry of the GOT that points at the same function is followed by other things. */
static bool read_vtable(struct task_model *model, uint64_t address, uint64_t *slots)
{
	for (size_t i = 0; i < SLOTS; i++) {
		if (!instances_word_at(model, address + i * sizeof(uint64_t), &slots[i]) ||
		    (i <= SLOT_SHUTDOWN && !module_function_at(model->module, slots[i])))
			return false;
	}
	return slots[SLOT_SCHEDULER_OFFSET] > VTABLE_OFFSET && slots[SLOT_SCHEDULER_OFFSET] <= slots[SLOT_ID_OFFSET] &&
	       slots[SLOT_ID_OFFSET] < MIN(slots[SLOT_TRAILER_OFFSET], LARGEST_HEADER);
}

/* Moves from a structure to the type of one of its members, which may be in a variant. */
static bool enter(Dwarf_Die *type, const char *name, int depth, uint64_t *offset)
{
	Dwarf_Die child;
	Dwarf_Attribute attribute;
	Dwarf_Word own = 0;
	bool has_child = depth >= 0 && dwarf_child(type, &child) == 0;
	for (int i = 0; has_child && i < MOST_MEMBERS; i++, has_child = dwarf_siblingof(&child, &child) == 0) {
		const int tag = dwarf_tag(&child);
		Dwarf_Die inner = child;
		if ((tag == DW_TAG_variant_part || tag == DW_TAG_variant) && enter(&inner, name, depth - 1, offset)) {
			*type = inner;
			return true;
		}
		if (tag == DW_TAG_member && text_equal(entry_name(&child) ?: "", name) &&
		    dwarf_formudata(dwarf_attr(&child, DW_AT_data_member_location, &attribute), &own) == 0) {
			*offset += own;
			return dwarf_formref_die(dwarf_attr(&child, DW_AT_type, &attribute), type);
		}
	}
	return false;
}

static bool enter_all(Dwarf_Die *type, const char *const *path, uint64_t *offset)
{
	enum { VARIANT_DEPTH = 2 };
	for (; *path; path++) {
		if (!enter(type, *path, VARIANT_DEPTH, offset))
			return false;
	}
	return true;
}

/* From the `self` of a Harness<T, S>. */
static bool find_future_offset(const struct task_model *model, uint64_t method, int32_t *out)
{
	static const char *const to_pointer[] = { "cell", "pointer", NULL };
	static const char *const to_future[] = { "core", "stage", "stage", "__0", "value", "Running", "__0", NULL };
	Dwarf_Die type;
	uint64_t unused = 0, offset = 0;
	if (!instance_first_parameter(model, method, &type) || !enter_all(&type, to_pointer, &unused) ||
	    !rust_type_of(&type, &type) || !enter_all(&type, to_future, &offset) || offset > INT32_MAX)
		return false;
	*out = (int32_t)offset;
	return true;
}

/* The Harness::complete that a function comes to within a few calls, or 0. Polls end in the one that shutdown does. */
static uint64_t find_complete(struct search *search, const struct function_symbol *function, int calls)
{
	if (instances_have(&search->completes, function->address))
		return function->address;
	if (!calls || !strstr(function->name, "8shutdown"))
		return 0;
	AUTO(body_deinit) struct body body;
	body_read(search->model->module, function->address, function->size, &body);
	VEC_FOR (instruction, &body.instructions) {
		const struct function_symbol *callee = instances_callee(search->model, &body, instruction);
		const uint64_t found = callee ? find_complete(search, callee, calls - 1) : 0;
		if (found)
			return found;
	}
	return 0;
}

/* Line tables alone name a function only if something is inlined into it, so a part of the poll may have to tell. */
static const char *find_spelling(struct task_model *model, const struct function_symbol *function, int calls)
{
	const char *arguments = instance_arguments(model, function);
	if (arguments || !calls || !model->dwarf)
		return arguments ? instance_first_argument(model, arguments) : NULL;
	AUTO(body_deinit) struct body body;
	body_read(model->module, function->address, function->size, &body);
	VEC_FOR (instruction, &body.instructions) {
		const struct function_symbol *callee = instances_callee(model, &body, instruction);
		if (callee && tokio_is_part_of_poll(callee->name))
			return find_spelling(model, callee, calls - 1);
	}
	return NULL;
}

static void add_site(struct task_model *model, enum task_event event, uint64_t address)
{
	VEC_PUSH(&model->sites,
		 { .event = event, .kind = model->kinds.count - 1, .place = PLACE_ENTRY, .address = address });
}

static void add_kind(struct search *search, const struct function_symbol *poll, const char *future, uint64_t vtable,
		     const uint64_t *slots)
{
	struct task_model *model = search->model;
	const bool is_blocking = future && text_starts_with(future, blocking_task);
	const uint64_t complete =
		find_complete(search, module_function_at(model->module, slots[SLOT_SHUTDOWN]), DEEPEST_CALL);
	struct task_kind kind = {
		.name = instance_name(model, poll, future),
		.class = is_blocking ? TASK_BLOCKING : TASK_ASYNC,
		.poll = slots[SLOT_POLL],
		.owner_offset = is_blocking ? 0 : slots[SLOT_SCHEDULER_OFFSET],
		.links_offset = is_blocking ? 0 : slots[SLOT_TRAILER_OFFSET],
		.layout = { .vtable = vtable,
			    .vtable_offset = VTABLE_OFFSET,
			    .state_offset = STATE_OFFSET,
			    .id_offset = (int32_t)slots[SLOT_ID_OFFSET],
			    .running = RUNNING,
			    .notified = NOTIFIED,
			    .ended = COMPLETE,
			    .cancelled = TOKIO_CANCELLED,
			    .wanted = JOIN_INTEREST,
			    .reference_shift = REFERENCE_SHIFT,
			    .has_ending = complete != 0 },
	};
	/* Futures of one layout may share their Harness::complete, whose types are then another's. */
	kind.has_type = !is_blocking && complete && find_future_offset(model, complete, &kind.layout.future_offset) &&
			instance_type(model, poll, "T", &kind.future);
	VEC_PUSH(&search->codes, { .kind = model->kinds.count,
				   .poll = poll->address,
				   .shutdown = slots[SLOT_SHUTDOWN],
				   .complete = complete });
	VEC_PUSH(&model->kinds, kind);
	search->has_names |= !is_blocking && future;
	if (!is_blocking)
		add_site(model, TASK_SCHEDULED, slots[SLOT_SCHEDULE]);
	add_site(model, complete ? TASK_DROPPING : TASK_DROPPED, slots[SLOT_SHUTDOWN]);
	if (complete)
		add_site(model, TASK_ENDING, complete);
}

/* A worker is itself a blocking task, and block_in_place() hands its work to another. */
static bool is_worker(const char *future)
{
	if (!text_starts_with(future, blocking_task))
		return false;
	const char *closure = future + strlen(blocking_task);
	return text_starts_with(closure + (*closure == '<'), "tokio::runtime::scheduler::");
}

/* The schedulers of futures are each one pointer. */
static bool is_for_closures(const uint64_t *slots)
{
	return slots[SLOT_ID_OFFSET] - slots[SLOT_SCHEDULER_OFFSET] != sizeof(uint64_t);
}

static void add_kinds(struct search *search, const struct function_symbol *poll)
{
	const char *future = find_spelling(search->model, poll, DEEPEST_CALL);
	AUTO_VEC struct addresses holders = { 0 };
	instances_holders(search->model, poll->address, &holders);
	VEC_FOR (holder, &holders) {
		uint64_t slots[SLOTS];
		if (!read_vtable(search->model, *holder, slots))
			continue;
		search->vtable_count++;
		search->has_nameless |= !future;
		/* A closure that has no name cannot be told from a worker. */
		if (future && is_worker(future))
			VEC_PUSH(&search->workers, { .vtable = *holder, .poll = poll->address });
		else if (future || !is_for_closures(slots))
			add_kind(search, poll, future, *holder, slots);
	}
}

static void add_entries(struct task_model *model, enum task_event event, const struct function_matches *functions)
{
	VEC_FOR (function, functions)
		VEC_PUSH(&model->sites,
			 { .event = event, .kind = ANY_KIND, .place = PLACE_ENTRY, .address = (*function)->address });
}

/* The spawn of a worker shows a block_in_place() however that is inlined. */
static void add_workers(const struct search *search)
{
	struct task_model *model = search->model;
	VEC_FOR (worker, &search->workers) {
		VEC_PUSH(&model->kinds, { .name = "[worker]",
					  .class = TASK_BLOCKING,
					  .layout = { .vtable = worker->vtable,
						      .vtable_offset = VTABLE_OFFSET,
						      .state_offset = STATE_OFFSET,
						      .id_offset = NO_TASK_OFFSET,
						      .running = RUNNING,
						      .notified = NOTIFIED,
						      .ended = COMPLETE,
						      .is_worker = true } });
		add_site(model, TASK_POLL_START, worker->poll);
	}
	AUTO_VEC struct function_matches calls = { 0 };
	AUTO_VEC struct function_matches resets = { 0 };
	/* Only block_in_place() calls this, which is not generic and so is seldom inlined. */
	instances_find(model, "tokio.runtime.context.current_enter_context", &calls);
	instances_find(model, "tokio.runtime.context.runtime_mt.current_enter_context", &calls);
	module_match_spelt(model->module, "*tokio.runtime.scheduler.*.block_in_place*.Reset*", "Reset", &resets);
	add_entries(model, TASK_IN_PLACE, &calls);
	add_entries(model, TASK_OUT_OF_PLACE, &resets);
}

static void search_deinit(struct search *search)
{
	vec_deinit(&search->workers);
	vec_deinit(&search->completes);
	vec_deinit(&search->codes);
}

static struct error *find(struct task_model *model)
{
	AUTO_VEC struct function_matches polls = { 0 };
	instances_find(model, "tokio.runtime.task.raw.poll", &polls);
	if (!polls.count)
		return NULL;
	AUTO(search_deinit) struct search search = { .model = model };
	instances_find(model, "tokio.runtime.task.harness.Harness.complete", &search.completes);
	const size_t first_kind = model->kinds.count;
	VEC_FOR (poll, &polls)
		add_kinds(&search, *poll);
	if (!search.vtable_count)
		return error_new("%s uses a tokio whose tasks dowse cannot read: it knows those of 1.24 to 1.53",
				 model->module->name);
	if (search.has_nameless && !search.has_names)
		return instances_are_nameless(model, "tokio");
	tokio_add_poll_sites(model, &search.codes);
	if (model->kinds.count > first_kind)
		add_workers(&search);
	spawns_find(model, first_kind);
	return NULL;
}

const struct executor executor_tokio = { .name = "tokio", .find = find };

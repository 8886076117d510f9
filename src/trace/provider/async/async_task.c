/*
 * async-task, which is under smol and async-std. A task is a header, a closure that schedules it, and its future. The
 * header points to a vtable of functions of RawTask<F, T, S>, which therefore survive any inlining.
 *
 * run() often frees the task before it returns, and a cancel can come between its entry and the poll. So the sites are
 * where it has swapped the task's state. Code that is not optimised makes calls for that, but then it also calls
 * destroy(), so the functions' own sites will do.
 */
#include <dwarf.h>

#include "base/text.h"
#include "binary/object/dwarf.h"
#include "binary/object/dwarf_name.h"
#include "trace/provider/async/async_task_drops.h"
#include "trace/provider/async/async_task_names.h"
#include "trace/provider/async/instances.h"
#include "trace/provider/async/spawns.h"

enum { SCHEDULED = 1, RUNNING = 2, COMPLETED = 4, TASK = 16, REFERENCE_SHIFT = 8 };

/* The words of a TaskVTable and of a TaskLayout. Neither is repr(C), so both are checked. */
enum {
	SLOT_SCHEDULE,
	SLOT_DROP_FUTURE,
	SLOT_DROP_REF = 3,
	SLOT_DESTROY,
	SLOT_RUN,
	SLOT_CLONE_WAKER,
	SLOT_LAYOUT,
	SLOTS
};
enum { LAYOUT_SCHEDULE = 2, LAYOUT_FUTURE, LAYOUT_OUTPUT, LAYOUT_WORDS };

enum { LARGEST_HEADER = 1 << 16, MOST_CHILDREN = 1 << 16 };

struct search {
	struct task_model *model;
	struct function_matches runs, schedules, clones, destroys;
	struct addresses followed; /* Several vtables may have one run(), or one drop_ref(). */
	size_t first_kind;
	bool has_names;
	bool has_nameless;
	bool has_inexact_run;
};

static bool read_words(struct task_model *model, uint64_t address, size_t count, uint64_t *words)
{
	for (size_t i = 0; i < count; i++) {
		if (!instances_word_at(model, address + i * sizeof(*words), &words[i]))
			return false;
	}
	return true;
}

static bool read_vtable(struct search *search, uint64_t address, uint64_t *slots)
{
	return read_words(search->model, address, SLOTS, slots) &&
	       instances_have(&search->schedules, slots[SLOT_SCHEDULE]) &&
	       instances_have(&search->destroys, slots[SLOT_DESTROY]) &&
	       instances_have(&search->clones, slots[SLOT_CLONE_WAKER]);
}

/* Versions before 4.3 do not say where the future is. */
static bool read_layout(struct task_model *model, uint64_t address, uint64_t *words)
{
	return read_words(model, address, LAYOUT_WORDS, words) && words[LAYOUT_SCHEDULE] &&
	       words[LAYOUT_SCHEDULE] <= words[LAYOUT_FUTURE] && words[LAYOUT_FUTURE] == words[LAYOUT_OUTPUT] &&
	       words[LAYOUT_FUTURE] < LARGEST_HEADER;
}

static void read_body(struct task_model *model, uint64_t address, struct body *out)
{
	const struct function_symbol *function = module_function_at(model->module, address);
	body_read(model->module, address, function ? function->size : 0, out);
}

/* ---- The header ---- */

/* Moves to the first child whose name starts so. */
static bool enter(Dwarf_Die *die, const char *prefix)
{
	bool has_child = dwarf_child(die, die) == 0;
	for (int i = 0; has_child && i < MOST_CHILDREN; i++, has_child = dwarf_siblingof(die, die) == 0) {
		if (text_starts_with(entry_name(die) ?: "", prefix))
			return true;
	}
	return false;
}

static bool find_member(Dwarf_Die type, const char *name, int32_t *out)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	if (!enter(&type, name) || dwarf_formudata(dwarf_attr(&type, DW_AT_data_member_location, &attribute), &offset))
		return false;
	*out = (int32_t)offset;
	return offset < LARGEST_HEADER;
}

static bool header_by_type(const struct task_model *model, uint64_t run, struct task_layout *layout)
{
	Dwarf_Die function, die;
	return model->dwarf && dwarf_index_function(model->dwarf, run, &function) &&
	       dwarf_diecu(&function, &die, NULL, NULL) && enter(&die, "async_task") && enter(&die, "header") &&
	       enter(&die, "Header") && find_member(die, "state", &layout->state_offset) &&
	       find_member(die, "vtable", &layout->vtable_offset);
}

/* The spawns will show where the vtable is. */
static bool header_by_code(struct task_model *model, uint64_t clone_waker, struct task_layout *layout)
{
	AUTO(body_deinit) struct body body;
	read_body(model, clone_waker, &body);
	layout->vtable_offset = NO_TASK_OFFSET;
	return atomics_counter_offset(&body, &layout->state_offset);
}

/* The provider reads a header before it knows the kind, so all must be alike. */
static bool agree_on_header(const struct search *search)
{
	struct task_kind *first = &search->model->kinds.items[search->first_kind];
	const struct task_kind *end = VEC_LAST(&search->model->kinds) + 1;
	for (const struct task_kind *kind = first; kind < end && first->layout.vtable_offset == NO_TASK_OFFSET; kind++)
		first->layout.vtable_offset = kind->layout.vtable_offset;
	for (struct task_kind *kind = first; kind < end; kind++) {
		if (kind->layout.vtable_offset == NO_TASK_OFFSET)
			kind->layout.vtable_offset = first->layout.vtable_offset;
		if (kind->layout.vtable_offset != first->layout.vtable_offset ||
		    kind->layout.state_offset != first->layout.state_offset)
			return false;
	}
	return first->layout.vtable_offset != NO_TASK_OFFSET;
}

static struct error *unknown_header(const struct task_model *model)
{
	return error_hint(
		error_new("%s uses async-task, but neither its code nor its debug information shows one layout "
			  "for its tasks",
			  model->module->name),
		"Build it with debug = 2 in Cargo.toml's profile, as `cargo dowse --async` does.");
}

/* ---- Sites ---- */

static void add_site(struct task_model *model, enum task_event event, enum task_place place, uint64_t address)
{
	VEC_PUSH(&model->sites, { .event = event, .kind = ANY_KIND, .place = place, .address = address });
}

static bool calls(struct task_model *model, const struct body *body, const char *word)
{
	VEC_FOR (instruction, &body->instructions) {
		const struct function_symbol *callee = instances_callee(model, body, instruction);
		if (callee && strstr(callee->name, word))
			return true;
	}
	return false;
}

/* Whatever ends a task without a swap clears SCHEDULED. The program's own atomics may have been inlined here too. */
static void add_changes(struct task_model *model, const struct body *body, const struct atomic_changes *changes,
			int32_t state_offset, bool is_run)
{
	VEC_FOR (change, changes) {
		if (!change->place || !(change->new_value.size || change->cleared & SCHEDULED))
			continue;
		enum task_event event = is_run && change->is_first ? TASK_CLAIMED : TASK_RELEASED;
		if (is_run && async_task_add_output_drop(model, body, change))
			event = TASK_COMPLETED;
		struct task_site *site = VEC_PUSH(&model->sites, {
									 .event = event,
									 .kind = ANY_KIND,
									 .place = PLACE_INSTRUCTION,
									 .address = change->place->address,
									 .task = change->address,
									 .state = change->new_value,
									 .condition = change->succeeded,
								 });
		site->task.displacement -= state_offset;
	}
}

static bool are_all_seen(const struct atomic_changes *changes)
{
	bool has_first = false;
	VEC_FOR (change, changes) {
		if (change->new_value.size && !change->place)
			return false;
		has_first |= change->is_first;
	}
	return has_first;
}

/* The end of the drop of a Runnable. If run() calls drop_ref(), a site there would cost every poll. */
static void add_drop_end(struct search *search, const uint64_t *slots, int32_t state_offset, bool is_called_by_run)
{
	if (!is_called_by_run && VEC_CONTAINS(&search->followed, slots[SLOT_DROP_REF]))
		return;
	AUTO(body_deinit) struct body body;
	read_body(search->model, slots[SLOT_DROP_REF], &body);
	if (!is_called_by_run && async_task_add_last_call(search->model, &body, state_offset))
		VEC_PUSH(&search->followed, slots[SLOT_DROP_REF]);
	else
		add_site(search->model, TASK_POLL_END, PLACE_RESULT, slots[SLOT_DROP_FUTURE]);
}

static void add_polls(struct search *search, const uint64_t *slots, int32_t state_offset)
{
	struct task_model *model = search->model;
	AUTO(body_deinit) struct body body;
	AUTO_VEC struct atomic_changes changes = { 0 };
	read_body(model, slots[SLOT_RUN], &body);
	atomics_find(&body, state_offset, &changes);
	const bool calls_drop_ref = calls(model, &body, "8drop_ref");
	add_drop_end(search, slots, state_offset, calls_drop_ref);
	const bool is_plain = calls_drop_ref && calls(model, &body, "compare_exchange_weak");
	if (!is_plain && are_all_seen(&changes)) {
		async_task_add_closed_way(model, &body);
		add_changes(model, &body, &changes, state_offset, true);
		return;
	}
	search->has_inexact_run |= !is_plain;
	add_site(model, TASK_POLL_START, PLACE_ENTRY, slots[SLOT_RUN]);
	add_site(model, TASK_POLL_END, PLACE_RESULT, slots[SLOT_RUN]);
	add_site(model, TASK_ENDING, PLACE_ENTRY, slots[SLOT_DESTROY]);
}

/* A guard ends the task if a panic unwinds through run(). */
static void add_guards(struct task_model *model, int32_t state_offset)
{
	AUTO_VEC struct function_matches guards = { 0 };
	module_match_spelt(model->module, "*async_task.raw.RawTask*run.Guard*", "Guard", &guards);
	VEC_FOR (guard, &guards) {
		AUTO(body_deinit) struct body body;
		AUTO_VEC struct atomic_changes changes = { 0 };
		read_body(model, (*guard)->address, &body);
		atomics_find(&body, state_offset, &changes);
		add_changes(model, &body, &changes, state_offset, false);
	}
}

static void add_wakes(struct task_model *model)
{
	AUTO_VEC struct function_matches wakes = { 0 };
	instances_find(model, "async_task.raw.RawTask.wake_by_ref", &wakes);
	instances_find(model, "async_task.raw.RawTask.wake", &wakes);
	VEC_FOR (wake, &wakes) {
		AUTO(body_deinit) struct body body;
		read_body(model, (*wake)->address, &body);
		if (!calls(model, &body, "11wake_by_ref"))
			add_site(model, TASK_WOKEN, PLACE_ENTRY, (*wake)->address);
	}
}

/* ---- Kinds ---- */

static struct error *add_kind(struct search *search, const struct function_symbol *run, uint64_t vtable,
			      const uint64_t *slots)
{
	struct task_model *model = search->model;
	const char *arguments = instance_arguments(model, run);
	struct task_kind kind = {
		.poll = slots[SLOT_RUN],
		.layout = { .vtable = vtable,
			    .id_offset = NO_TASK_OFFSET,
			    .running = RUNNING,
			    .notified = SCHEDULED,
			    .ended = COMPLETED,
			    .cancelled = ASYNC_TASK_CLOSED,
			    .finished = COMPLETED,
			    .awaited = ASYNC_TASK_AWAITER,
			    .has_handle = TASK,
			    .wanted = TASK,
			    .reference_shift = REFERENCE_SHIFT },
	};
	const char *whole = arguments ? instance_first_argument(model, arguments) : NULL;
	const char *own = whole ? async_task_unwrap(model->module->arena, whole, &kind.class) : NULL;
	if (whole && !own)
		return NULL;
	search->has_names |= own && kind.class == TASK_ASYNC;
	search->has_nameless |= !own;
	if (!header_by_type(model, run->address, &kind.layout) &&
	    !header_by_code(model, slots[SLOT_CLONE_WAKER], &kind.layout))
		return unknown_header(model);
	kind.name = instance_name(model, run, own);
	uint64_t offsets[LAYOUT_WORDS];
	if (read_layout(model, slots[SLOT_LAYOUT], offsets)) {
		kind.layout.future_offset = (int32_t)offsets[LAYOUT_FUTURE];
		if (offsets[LAYOUT_SCHEDULE] < offsets[LAYOUT_FUTURE])
			kind.owner_offset = (int32_t)offsets[LAYOUT_SCHEDULE];
		kind.has_type = kind.class == TASK_ASYNC && instance_type(model, run, "F", &kind.future);
	}
	VEC_PUSH(&model->kinds, kind);
	if (!VEC_CONTAINS(&search->followed, run->address)) {
		VEC_PUSH(&search->followed, run->address);
		add_polls(search, slots, kind.layout.state_offset);
	}
	add_site(model, TASK_CANCELLING, PLACE_ENTRY, slots[SLOT_SCHEDULE]);
	add_site(model, TASK_DROPPED, PLACE_ENTRY, slots[SLOT_DROP_FUTURE]);
	return NULL;
}

static struct error *add_kinds(struct search *search)
{
	bool has_vtable = false;
	VEC_FOR (run, &search->runs) {
		AUTO_VEC struct addresses holders = { 0 };
		instances_holders(search->model, (*run)->address, &holders);
		VEC_FOR (holder, &holders) {
			const uint64_t vtable = *holder - SLOT_RUN * sizeof(uint64_t);
			uint64_t slots[SLOTS];
			if (!read_vtable(search, vtable, slots))
				continue;
			has_vtable = true;
			TRY(add_kind(search, *run, vtable, slots));
		}
	}
	return has_vtable ? NULL
			  : error_new("%s uses a version of async-task whose vtables dowse does not know",
				      search->model->module->name);
}

static void search_deinit(struct search *search)
{
	vec_deinit(&search->runs);
	vec_deinit(&search->schedules);
	vec_deinit(&search->clones);
	vec_deinit(&search->destroys);
	vec_deinit(&search->followed);
}

static struct error *find(struct task_model *model)
{
	AUTO(search_deinit) struct search search = { .model = model, .first_kind = model->kinds.count };
	instances_find(model, "async_task.raw.RawTask.run", &search.runs);
	if (!search.runs.count)
		return NULL;
	instances_find(model, "async_task.raw.RawTask.schedule", &search.schedules);
	instances_find(model, "async_task.raw.RawTask.clone_waker", &search.clones);
	instances_find(model, "async_task.raw.RawTask.destroy", &search.destroys);
	TRY(add_kinds(&search));
	if (search.has_nameless && !search.has_names)
		return instances_are_nameless(model, "async-task");
	if (model->kinds.count == search.first_kind)
		return NULL;
	spawns_find(model, search.first_kind);
	if (!agree_on_header(&search))
		return unknown_header(model);
	add_guards(model, model->kinds.items[search.first_kind].layout.state_offset);
	add_wakes(model);
	if (search.has_inexact_run)
		notice(model->notices, NOTICE_WARNING,
		       "%s: the end of some of async-task's polls was not found, so a task that is cancelled during a "
		       "poll may count as finished",
		       model->module->name);
	return NULL;
}

const struct executor executor_async_task = { .name = "async-task (smol, async-std)", .find = find };

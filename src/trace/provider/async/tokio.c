/*
 * tokio: both schedulers, LocalSet and spawn_blocking. A task is a Cell<T, S> for a future T and a scheduler S. Its
 * header points to a vtable of functions in runtime::task::raw, which therefore survive any inlining.
 */
#include <dwarf.h>

#include "base/text.h"
#include "binary/object/dwarf_name.h"
#include "trace/provider/async/instances.h"
#include "trace/provider/async/spawns.h"
#include "trace/provider/async/tokio_sites.h"
#include "trace/provider/user/body.h"

enum { RUNNING = 1, COMPLETE = 2, NOTIFIED = 4, CANCELLED = 32, REFERENCE_SHIFT = 6 };
enum { STATE_OFFSET = 0, VTABLE_OFFSET = 16 };

/* The words of a vtable. */
enum { SLOT_POLL, SLOT_SCHEDULE, SLOT_SHUTDOWN = 6, SLOT_TRAILER_OFFSET, SLOT_SCHEDULER_OFFSET, SLOT_ID_OFFSET, SLOTS };

enum { MOST_MEMBERS = 64, CALLS_TO_COMPLETE = 2, LARGEST_HEADER = 1 << 16 };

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

static bool follow_type(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), die);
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
static bool find_future(const struct task_model *model, uint64_t method, struct task_kind *kind)
{
	static const char *const to_pointer[] = { "cell", "pointer", NULL };
	static const char *const to_future[] = { "core", "stage", "stage", "__0", "value", "Running", "__0", NULL };
	Dwarf_Die type;
	uint64_t unused = 0, offset = 0;
	if (!instance_first_parameter(model, method, &type) || !enter_all(&type, to_pointer, &unused) ||
	    !follow_type(&type) || !enter_all(&type, to_future, &offset) || offset > INT32_MAX)
		return false;
	kind->future = type;
	kind->layout.future_offset = (int32_t)offset;
	return true;
}

/* The Harness::complete that a function comes to within a few calls, or 0. Polls end in the one that shutdown does. */
static uint64_t find_complete(struct task_model *model, const struct function_matches *completes, uint64_t address,
			      int calls)
{
	if (instances_have(completes, address))
		return address;
	const struct function_symbol *function = calls ? module_function_at(model->module, address) : NULL;
	if (!function || function->address != address || !strstr(function->name, "8shutdown"))
		return 0;
	AUTO(body_deinit) struct body body;
	body_read(model->module, address, function->size, &body);
	VEC_FOR (instruction, &body.instructions) {
		const uint64_t target = instances_target(model, instruction);
		const uint64_t found =
			target && !body_has(&body, target) ? find_complete(model, completes, target, calls - 1) : 0;
		if (found)
			return found;
	}
	return 0;
}

static void add_site(struct task_model *model, enum task_event event, enum task_place place, uint64_t address)
{
	VEC_PUSH(&model->sites, { .event = event, .kind = model->kinds.count - 1, .place = place, .address = address });
}

static struct tokio_code add_kind(struct task_model *model, const struct function_matches *completes,
				  const char *future, uint64_t vtable, const uint64_t *slots)
{
	const bool is_blocking = text_starts_with(future, "tokio::runtime::blocking::task::BlockingTask<");
	const uint64_t complete = find_complete(model, completes, slots[SLOT_SHUTDOWN], CALLS_TO_COMPLETE);
	struct task_kind kind = {
		.name = instance_name(model, module_function_at(model->module, slots[SLOT_POLL]), future),
		.class = is_blocking ? TASK_BLOCKING : TASK_ASYNC,
		.owner_offset = is_blocking ? 0 : slots[SLOT_SCHEDULER_OFFSET],
		.links_offset = is_blocking ? 0 : slots[SLOT_TRAILER_OFFSET],
		.layout = { .vtable = vtable,
			    .vtable_offset = VTABLE_OFFSET,
			    .state_offset = STATE_OFFSET,
			    .id_offset = (int32_t)slots[SLOT_ID_OFFSET],
			    .running = RUNNING,
			    .notified = NOTIFIED,
			    .ended = COMPLETE,
			    .cancelled = CANCELLED,
			    .reference_shift = REFERENCE_SHIFT,
			    .has_ending = complete != 0 },
	};
	kind.has_type = !is_blocking && complete && find_future(model, complete, &kind);
	VEC_PUSH(&model->kinds, kind);
	if (!is_blocking)
		add_site(model, TASK_SCHEDULED, PLACE_ENTRY, slots[SLOT_SCHEDULE]);
	add_site(model, complete ? TASK_ENDING : TASK_DROPPED, PLACE_ENTRY, complete ?: slots[SLOT_SHUTDOWN]);
	return (struct tokio_code){ .kind = model->kinds.count - 1, .poll = slots[SLOT_POLL], .complete = complete };
}

/* A worker is itself a blocking task, and block_in_place() hands its work to another. */
static bool is_worker(const char *future)
{
	static const char wrapper[] = "tokio::runtime::blocking::task::BlockingTask<";
	return text_starts_with(future, wrapper) &&
	       text_starts_with(future + strlen(wrapper) + (future[strlen(wrapper)] == '<'),
				"tokio::runtime::scheduler::");
}

static struct error *find(struct task_model *model)
{
	AUTO_VEC struct function_matches polls = { 0 };
	AUTO_VEC struct function_matches completes = { 0 };
	instances_find(model, "tokio.runtime.task.raw.poll", &polls);
	if (!polls.count)
		return NULL;
	instances_find(model, "tokio.runtime.task.harness.Harness.complete", &completes);
	const size_t first_kind = model->kinds.count;
	AUTO_VEC struct tokio_codes codes = { 0 };
	size_t vtable_count = 0;
	VEC_FOR (poll, &polls) {
		const char *arguments = instance_arguments(model, *poll);
		const char *future = arguments ? instance_first_argument(model, arguments) : NULL;
		AUTO_VEC struct addresses holders = { 0 };
		instances_holders(model, (*poll)->address, &holders);
		VEC_FOR (holder, &holders) {
			uint64_t slots[SLOTS];
			if (!read_vtable(model, *holder, slots))
				continue;
			vtable_count++;
			if (!future)
				return instances_are_nameless(model, "tokio");
			if (!is_worker(future))
				VEC_PUSH(&codes, add_kind(model, &completes, future, *holder, slots));
		}
	}
	if (!vtable_count)
		return error_new("%s uses a tokio whose tasks dowse cannot read: it knows those of 1.24 to 1.53",
				 model->module->name);
	tokio_add_poll_sites(model, &codes);
	spawns_find(model, first_kind);
	return NULL;
}

const struct executor executor_tokio = { .name = "tokio", .find = find };

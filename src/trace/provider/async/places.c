/* From the places that executors name to sites, on instructions that the kernel emulates wherever there are any. */
#include "trace/provider/async/code/moves.h"
#include "trace/provider/async/instances.h"
#include "trace/provider/async/state.h"
#include "trace/provider/user/leeway.h"

enum { MOST_TAIL_CALLEES = 16 };

#ifdef __x86_64__
enum { FIRST_ARGUMENT = X86_RDI };
#else
enum { FIRST_ARGUMENT = 0 };
#endif

struct place_key {
	uint64_t address;
	uint32_t event;
	uint32_t place;
	uint64_t first_kind;
};

struct placer {
	const struct task_group *group;
	struct task_model *model;
	struct table done; /* The functions that have their sites, by place_key. */
};

static struct place_key key_of(const struct task_site *site, uint64_t address)
{
	return (struct place_key){ address, site->event, site->place, site->first_kind };
}

static struct user_site row_of(const struct placer *placer, const struct task_site *site, uint64_t address)
{
	const uint32_t first = placer->group->first_kind;
	return (struct user_site){
		.kind = SITE_TASK,
		.task = { .event = site->event,
			  .kind = site->kind == ANY_KIND ? 0 : first + site->kind,
			  .first_kind = first + site->first_kind,
			  .address = address,
			  .value = operand_of_register(NO_REGISTER, sizeof(uint64_t)) },
	};
}

static void add(const struct placer *placer, const struct instruction *at, const struct user_site *row)
{
	sites_add_at(placer->group->hook, placer->group->probe, at, row);
}

static void refuse(const struct placer *placer, const char *reason)
{
	sites_refuse(placer->group->hook, placer->group->probe, reason);
}

/* False if the function has the site already. */
static bool read_new_body(struct placer *placer, const struct task_site *site, uint64_t address, struct body *out)
{
	const struct place_key key = key_of(site, address);
	bool is_new;
	table_insert(&placer->done, &key, sizeof(key), &is_new);
	if (!is_new)
		return false;
	body_read(placer->model->module, address, module_function_size(placer->model->module, address), out);
	return true;
}

static bool is_aimed_at(const struct body *body, struct code_range window)
{
	VEC_FOR (instruction, &body->instructions) {
		if (shift_aims_at(instruction, window) || instruction_is_blind_jump(instruction))
			return true;
	}
	return false;
}

/*
 * Follows the value in a register through the straight code that a function starts with, also onto the stack. `out`
 * is at the first jump or emulated instruction, and its first argument says where the value is there.
 */
static bool follow_value(const struct body *body, uint8_t holder, struct stand_in *out)
{
	struct straight run;
	struct operand *value = &out->shift.arguments[0], slot = { 0 };
	const struct instruction *at = body->instructions.items;
	int32_t moved = 0;
	straight_init(&run, at->address, NO_REGISTER);
	for (; !at->is_emulated && at->flow == FLOW_ONWARD; at++) {
		const struct moves moves = moves_at(body->module->elf, at);
		const struct move *store = &moves.items[0];
		if (moves.count == 1 && store->kind == MOVE_STORE && store->base == X86_RSP && store->size == 8 &&
		    store->subject == holder && straight_keeps(&run, holder)) {
			slot = operand_of_register(X86_RSP, 8);
			slot.is_memory = true;
			slot.displacement = store->offset + moved;
		}
		if (at == VEC_LAST(&body->instructions) || !shift_pass(&run, body->module, at) ||
		    run.accesses & ACCESS_POINTER_STORE || !straight_offset_from(&run, X86_RSP, X86_RSP, &moved))
			return false;
	}
	*out = (struct stand_in){ .at = at,
				  .shift = { .pc = (int32_t)(body->parts[0].start - at->address), .sp = -moved } };
	slot.displacement -= moved;
	if (!straight_find_old(&run, holder, value))
		*value = slot;
	return value->size && !body->doubt &&
	       !is_aimed_at(body, (struct code_range){ body->parts[0].start + 1, at->address + 1 });
}

static void add_stand_in(const struct placer *placer, const struct task_site *site, const struct body *body,
			 const struct stand_in *entry, struct operand value)
{
	struct user_site row = row_of(placer, site, body->parts[0].start);
	row.shift = (struct shift){ .pc = entry->shift.pc, .sp = entry->shift.sp };
	row.task.value = value;
	add(placer, entry->at, &row);
}

static void add_entry(struct placer *placer, const struct task_site *site, uint64_t address, uint8_t holder);

/* A jump through the GOT would be stepped. Its callee may have other callers, which only this event can bear. */
static bool add_further_in(struct placer *placer, const struct task_site *site, const struct body *body, uint8_t holder)
{
	const struct shift_limits limits = leeway_for_tasks(placer->group->hook, 0);
	struct stand_in further;
	if (!shift_is_possible(body->module, limits) || !follow_value(body, holder, &further))
		return false;
	const struct operand value = further.shift.arguments[0];
	if (further.at->is_emulated && !(further.at->is_call && limits.avoids_calls)) {
		add_stand_in(placer, site, body, &further, value);
		return true;
	}
	const uint64_t callee =
		further.at->flow == FLOW_INDIRECT_JUMP ? instances_target(placer->model, further.at) : 0;
	if (!callee || site->event != TASK_SCHEDULED || body->parts[0].start != site->address || value.is_memory ||
	    value.displacement)
		return false;
	add_entry(placer, site, callee, value.base);
	return true;
}

static void add_entry(struct placer *placer, const struct task_site *site, uint64_t address, uint8_t holder)
{
	AUTO(body_deinit) struct body body = { 0 };
	if (!read_new_body(placer, site, address, &body))
		return;
	if (!body.instructions.count) {
		refuse(placer, body.doubt);
		return;
	}
	struct stand_in entry = { .at = body.instructions.items };
	if (holder == FIRST_ARGUMENT)
		entry = shift_entry(&body, leeway_for_tasks(placer->group->hook, 1));
	if (entry.at->is_emulated || !add_further_in(placer, site, &body, holder))
		add_stand_in(placer, site, &body, &entry,
			     entry.shift.restated ? entry.shift.arguments[0] : operand_of_register(holder, 8));
}

static void add_exits(struct placer *placer, const struct task_site *site, uint64_t address, size_t *callees_left);

/* A jump whose target is not known counts as the return. */
static void add_jumps_out(struct placer *placer, const struct task_site *site, const struct body *body,
			  size_t *callees_left)
{
	VEC_FOR (jump, &body->instructions) {
		struct user_site row = row_of(placer, site, jump->address);
		if (jump->flow == FLOW_RETURN || !body_is_left_by(body, jump, &row.condition))
			continue;
		const uint64_t target = instances_target(placer->model, jump);
		const struct function_symbol *callee = target ? module_function_at(body->module, target) : NULL;
		if (callee && callee->address == target && *callees_left) {
			--*callees_left;
			add_exits(placer, site, target, callees_left);
			continue;
		}
		for (size_t i = 0; i < FUNCTION_PARTS; i++) {
			row.parts[i].start = (int64_t)(body->parts[i].start - jump->address);
			row.parts[i].size = body->parts[i].end - body->parts[i].start;
		}
		add(placer, jump, &row);
	}
}

/* A callee may have other callers too. The stack pointer tells which return is that of the function. */
static void add_exits(struct placer *placer, const struct task_site *site, uint64_t address, size_t *callees_left)
{
	AUTO(body_deinit) struct body body = { 0 };
	if (!read_new_body(placer, site, address, &body))
		return;
	if (body.doubt) {
		refuse(placer, body.doubt);
		return;
	}
	AUTO_VEC struct stand_ins returns = { 0 };
	shift_returns(&body, leeway_for_tasks(placer->group->hook, 0), &returns);
	VEC_FOR (moved, &returns) {
		struct user_site row = row_of(placer, site, moved->place->address);
		row.condition = moved->condition;
		row.shift = moved->shift;
		add(placer, moved->at, &row);
	}
	add_jumps_out(placer, site, &body, callees_left);
}

static void add_instruction(const struct placer *placer, const struct task_site *site)
{
	const struct elf_file *elf = placer->model->module->elf;
	struct decoder decoder = { .machine = elf->machine, .address = site->address };
	struct instruction instruction;
	struct user_site row = row_of(placer, site, site->address);
	if (site->task.size)
		row.task.value = site->task;
	row.task.state = site->state;
	row.condition = site->condition;
	if (elf_bytes_at(elf, site->address, &decoder.code) && decode_next(&decoder, &instruction))
		add(placer, &instruction, &row);
	else
		refuse(placer, "it is at no instruction");
}

/* Linkers merge identical functions, and kinds share some anyway. */
static void merge_functions(const struct task_model *model, struct task_site *out, size_t *count)
{
	AUTO(table_deinit) struct table seen = { 0 };
	VEC_FOR (site, &model->sites) {
		const struct place_key key = key_of(site, site->address);
		bool is_new = true;
		struct table_entry *entry =
			site->place == PLACE_INSTRUCTION ? NULL : table_insert(&seen, &key, sizeof(key), &is_new);
		if (!is_new) {
			if (out[entry->number].kind != site->kind)
				out[entry->number].kind = ANY_KIND;
			continue;
		}
		if (entry)
			entry->number = *count;
		out[(*count)++] = *site;
	}
}

void places_add(const struct task_group *group)
{
	struct placer placer = { .group = group, .model = &group->tasks->model };
	AUTO_FREE struct task_site *sites = xcalloc(placer.model->sites.count + 1, sizeof(*sites));
	size_t count = 0;
	merge_functions(placer.model, sites, &count);
	for (const struct task_site *site = sites; site < sites + count; site++) {
		size_t callees_left = MOST_TAIL_CALLEES;
		if (site->place == PLACE_ENTRY)
			add_entry(&placer, site, site->address, FIRST_ARGUMENT);
		else if (site->place == PLACE_RESULT)
			add_exits(&placer, site, site->address, &callees_left);
		else
			add_instruction(&placer, site);
	}
	table_deinit(&placer.done);
}

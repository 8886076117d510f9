/*
 * No function for spawning survives inlining, but every spawn takes the address of its kind's vtable. So the code is
 * searched for those addresses, and each is followed to the new task. Code that is not optimised passes the address
 * from function to function, but then the one that returns the task is still there.
 */
#include "trace/provider/async/spawns.h"

#include <string.h>

#include "base/search.h"
#include "base/text.h"
#include "trace/provider/async/code/header_writes.h"
#include "trace/provider/async/instances.h"

struct vtable {
	uint64_t address;
	uint32_t kind;
	bool is_taken;	/* Some instruction takes its address, */
	bool is_hidden; /* and could not be followed. */
};

/* Of a function's instructions, times its spawns. A few seconds' work. */
enum { MOST_WORK = 1 << 25 };

struct search {
	struct task_model *model;
	size_t first_site;
	VEC(struct vtable) vtables; /* By address. */
	struct addresses suspects;  /* Bytes of the code that seem to take the address of one. */

	struct function_matches makers;	 /* They return a new task. */
	struct function_matches cells;	 /* Those among them that call a getter, if there are any. */
	struct function_matches getters; /* They return a vtable. */
	bool has_getter;
	size_t work;
};

static int compare_vtables(const void *left, const void *right)
{
	return COMPARE(((const struct vtable *)left)->address, ((const struct vtable *)right)->address);
}

static struct vtable *vtable_at(const struct search *search, uint64_t address)
{
	if (address < search->vtables.items[0].address || address > VEC_LAST(&search->vtables)->address)
		return NULL;
	struct vtable *before = &search->vtables.items[VEC_COUNT_UP_TO(&search->vtables, address, address) - 1];
	return before->address == address ? before : NULL;
}

static void suspect(struct search *search, uint64_t address, uint64_t target)
{
	if (vtable_at(search, target))
		VEC_PUSH(&search->suspects, address);
}

static void scan_x86_relative(struct search *search, struct reader code, uint64_t start)
{
	enum { LEA = 0x8d, MODRM_ADDRESS = 0xc7, RIP_RELATIVE = 0x05 };
	for (const uint8_t *found; (found = memchr(code.at, LEA, reader_left(&code)));) {
		code.at = found + 1;
		struct reader rest = code;
		uint8_t modrm;
		uint32_t distance;
		if (read_u8(&rest, &modrm) && (modrm & MODRM_ADDRESS) == RIP_RELATIVE && read_u32(&rest, &distance))
			suspect(search, start + reader_offset(&code), start + reader_offset(&rest) + (int32_t)distance);
	}
}

static void scan_x86_absolute(struct search *search, struct reader code, uint64_t start)
{
	for (uint32_t word; reader_left(&code) >= sizeof(word); code.at++) {
		struct reader rest = code;
		if (read_u32(&rest, &word))
			suspect(search, start + reader_offset(&code), word);
	}
}

static void scan_arm64(struct search *search, struct reader code, uint64_t start)
{
	struct decoder decoder = { .machine = EM_AARCH64, .address = start, .code = code };
	for (uint32_t word; decoder.code = code, read_u32(&code, &word); decoder.address += sizeof(word)) {
		struct instruction instruction = { .address = decoder.address };
		const bool is_adr_or_add = (word & 0x1f000000) == 0x10000000 || (word & 0xffc00000) == 0x91000000;
		if (is_adr_or_add && decode_arm64(&decoder, &instruction))
			suspect(search, instruction.address, instruction.reference);
	}
}

static void scan(struct search *search)
{
	const struct elf_file *elf = search->model->module->elf;
	VEC_FOR (segment, &elf->segments) {
		struct reader code;
		if (segment->type != PT_LOAD || !(segment->flags & PF_X) || !elf_segment_bytes(elf, segment, &code))
			continue;
		if (elf->machine == EM_AARCH64)
			scan_arm64(search, code, segment->address);
		else
			scan_x86_relative(search, code, segment->address);
		if (elf->machine == EM_X86_64 && elf->type == ET_EXEC)
			scan_x86_absolute(search, code, segment->address);
	}
}

/* The spawns of several kinds can end in the same code. */
static void add_site(struct search *search, uint32_t kind, uint64_t address, struct operand task)
{
	struct task_model *model = search->model;
	for (size_t i = search->first_site; i < model->sites.count; i++) {
		if (model->sites.items[i].address == address)
			return;
	}
	VEC_PUSH(&model->sites,
		 { .event = TASK_SPAWNED, .kind = kind, .place = PLACE_INSTRUCTION, .address = address, .task = task });
}

static bool add_header_writes(struct search *search, const struct body *body, const struct instruction *reference,
			      uint32_t kind)
{
	struct task_layout *layout = &search->model->kinds.items[kind].layout;
	AUTO_VEC struct spawn_places places = { 0 };
	search->work += body->instructions.count;
	if (search->work > MOST_WORK || !header_writes_find(body, reference, &places))
		return false;
	enum { LARGEST_HEADER = 4096 };
	const int64_t offset =
		layout->vtable_offset == NO_TASK_OFFSET ? places.items[0].vtable_offset : layout->vtable_offset;
	VEC_FOR (place, &places) {
		if (place->vtable_offset != offset || offset < 0 || offset > LARGEST_HEADER)
			return false;
	}
	layout->vtable_offset = (int32_t)offset;
	VEC_FOR (place, &places)
		add_site(search, place->is_shared ? ANY_KIND : kind, place->address, place->task);
	return true;
}

static bool add_returns(struct search *search, const struct body *body)
{
	struct condition when;
	VEC_FOR (exit, &body->instructions) {
		if (body_is_left_by(body, exit, &when) && (exit->flow != FLOW_RETURN || exit->refusal))
			return false;
	}
	VEC_FOR (exit, &body->instructions) {
		if (exit->flow == FLOW_RETURN)
			add_site(search, ANY_KIND, exit->address,
				 operand_of_register(moves_of(body->module->elf)->result, 8));
	}
	return !body->doubt;
}

static bool follow_reference(struct search *search, const struct body *body, const struct instruction *reference,
			     uint32_t kind)
{
	if (instances_have(&search->getters, body->parts[0].start)) {
		search->has_getter = true;
		return search->cells.count;
	}
	return add_header_writes(search, body, reference, kind) ||
	       (instances_have(&search->makers, body->parts[0].start) && add_returns(search, body));
}

static struct vtable *vtable_taken_by(const struct search *search, const struct instruction *instruction)
{
	return instruction->reads_reference ? NULL : vtable_at(search, instruction->reference);
}

/* Returns whether the function could be read. */
static bool follow_function(struct search *search, const struct function_symbol *function)
{
	struct body body;
	body_read(search->model->module, function->address, function->size, &body);
	VEC_FOR (instruction, &body.instructions) {
		struct vtable *vtable = vtable_taken_by(search, instruction);
		if (!vtable)
			continue;
		vtable->is_taken = true;
		vtable->is_hidden |= !follow_reference(search, &body, instruction, vtable->kind);
	}
	body_deinit(&body);
	return !body.doubt;
}

static bool follow_cell(struct search *search, const struct function_symbol *function)
{
	struct body body;
	body_read(search->model->module, function->address, function->size, &body);
	bool has_own_vtable = false;
	VEC_FOR (instruction, &body.instructions)
		has_own_vtable |= vtable_taken_by(search, instruction) != NULL;
	const bool is_followed = has_own_vtable || add_returns(search, &body);
	body_deinit(&body);
	return is_followed;
}

/* Returns false if there may be spawns, of any kind, in code that cannot be read. */
static bool follow_suspects(struct search *search)
{
	struct module *module = search->model->module;
	AUTO_VEC struct addresses followed = { 0 };
	bool is_complete = true;
	VEC_FOR (address, &search->suspects) {
		const struct function_symbol *function = function_parent(module, module_function_at(module, *address));
		/* Without a function these are constants, which some linkers put in the segment of the code. */
		if (!function || VEC_CONTAINS(&followed, function->address))
			continue;
		VEC_PUSH(&followed, function->address);
		is_complete &= follow_function(search, function);
	}
	VEC_FOR (cell, &search->cells)
		is_complete &= !search->has_getter || follow_cell(search, *cell);
	return is_complete;
}

static void tell_of_hidden(const struct search *search, bool is_complete)
{
	const char *name = NULL;
	size_t others = 0;
	VEC_FOR (vtable, &search->vtables) {
		const char *own = search->model->kinds.items[vtable->kind].name;
		if ((is_complete && vtable->is_taken && !vtable->is_hidden) ||
		    search->model->kinds.items[vtable->kind].layout.is_worker)
			continue;
		name = name ?: own;
		others += !text_equal(name, own);
	}
	if (name)
		notice(search->model->notices, NOTICE_WARNING,
		       "cannot find every place that spawns %s%s: those tasks are seen from their first poll, if they "
		       "have one",
		       name, others ? " and other tasks" : "");
}

void spawns_find(struct task_model *model, size_t first_kind)
{
	if (first_kind == model->kinds.count)
		return;
	struct search search = { .model = model, .first_site = model->sites.count };
	for (size_t kind = first_kind; kind < model->kinds.count; kind++)
		VEC_PUSH(&search.vtables, { .address = model->kinds.items[kind].layout.vtable, .kind = kind });
	VEC_SORT(&search.vtables, compare_vtables);
	instances_find(model, "tokio.runtime.task.raw.vtable", &search.getters);
	instances_find(model, "tokio.runtime.task.core.Cell.new", &search.cells);
	instances_find(model, "tokio.runtime.task.raw.RawTask.new", &search.makers);
	instances_find(model, "async_task.raw.RawTask.allocate", &search.makers);
	VEC_FOR (cell, &search.cells)
		VEC_PUSH(&search.makers, *cell);
	scan(&search);

	tell_of_hidden(&search, follow_suspects(&search));
	vec_deinit(&search.vtables);
	vec_deinit(&search.suspects);
	vec_deinit(&search.makers);
	vec_deinit(&search.cells);
	vec_deinit(&search.getters);
}

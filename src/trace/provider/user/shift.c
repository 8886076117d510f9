/*
 * An entry probe moves forward along the straight code that a function starts with, to its first push, call or jump.
 * Every call passes that once, provided that nothing leads into the code between, and that none of it can fault.
 */
#include "trace/provider/user/shift.h"

#include "abi/tail_call.h"
#include "trace/provider/user/entrances.h"

bool shift_is_possible(const struct module *module, struct shift_limits limits)
{
	return module->elf->machine == EM_X86_64 && limits.reach != SHIFT_NONE &&
	       !(limits.needs.flags & NEEDS_REGISTERS);
}

bool shift_pass(struct straight *run, struct module *module, const struct instruction *instruction)
{
	struct reader code;
	return elf_bytes_at(module->elf, instruction->address, &code) && straight_add(run, instruction->address, code);
}

bool shift_is_unseen(const struct straight *run, struct shift_limits limits)
{
	/* The unwinder starts from the restated place, and may need any of these. */
	static const uint8_t saved_by_callee[] = { X86_RBX, X86_RBP, X86_R12, X86_R13, X86_R14, X86_R15 };
	for (size_t i = 0; limits.needs.flags & NEEDS_STACK && i < ARRAY_LEN(saved_by_callee); i++) {
		if (!straight_keeps(run, saved_by_callee[i]))
			return false;
	}
	return !(run->accesses & ACCESS_MAY_TRAP && limits.reach != SHIFT_FAR) &&
	       !(run->accesses & ACCESS_STORE && limits.needs.flags & NEEDS_MEMORY);
}

bool shift_aims_at(const struct instruction *instruction, struct code_range window)
{
	return code_range_has(window, instruction->target) || code_range_has(window, instruction->reference);
}

/* Another thread can see these stores, and would fire its own probe first. */
static bool may_be_overtaken(const struct straight *run, struct shift_limits limits)
{
	return run->accesses & ACCESS_POINTER_STORE ||
	       (run->accesses & ACCESS_GLOBAL_STORE && limits.needs.flags & NEEDS_ORDER);
}

static bool is_cheap(const struct instruction *instruction, struct shift_limits limits)
{
	return instruction->is_emulated && !(instruction->is_call && limits.avoids_calls);
}

static bool restate_arguments(const struct straight *run, struct shift_limits limits, struct shift *out)
{
	static const uint8_t of_c[] = { X86_RDI, X86_RSI, X86_RDX, X86_RCX, X86_R8, X86_R9 };
	static const uint8_t of_go[] = {
		X86_RAX, X86_RBX, X86_RCX, X86_RDI, X86_RSI, X86_R8, X86_R9, X86_R10, X86_R11
	};
	const uint8_t *registers = limits.is_go_function ? of_go : of_c;
	const size_t count = limits.is_go_function ? ARRAY_LEN(of_go) : ARRAY_LEN(of_c);
	for (size_t i = 0; i < count; i++) {
		if (!(limits.needs.arguments >> i & 1) || straight_keeps(run, registers[i]))
			continue;
		if (i >= SHIFTED_ARGUMENTS || !straight_find_old(run, registers[i], &out->arguments[i]))
			return false;
		out->restated |= 1 << i;
	}
	/* The rest are on the stack. */
	return !(limits.needs.arguments >> count && run->accesses & ACCESS_STORE);
}

static bool is_reached_only_from_start(const struct body *body, const struct instruction *site)
{
	const struct code_range window = { body->parts[0].start + 1, site->address + 1 };
	VEC_FOR (instruction, &body->instructions) {
		if (shift_aims_at(instruction, window))
			return false;
		/* A jump leaves the frame as it is. */
		if (instruction_is_blind_jump(instruction) &&
		    (!module_has_frame_at(body->module, instruction->address) ||
		     module_has_frame_at(body->module, site->address)))
			return false;
	}
	return !entrances_has(body, window);
}

static bool move_entry(const struct body *body, struct shift_limits limits, struct stand_in *out)
{
	const struct instruction *first = body->instructions.items, *site = first;
	struct straight run;
	/* Go's first instruction compares the stack pointer with a limit in the goroutine. */
	straight_init(&run, first->address, limits.is_go_function ? X86_R14 : NO_REGISTER);
	for (; !is_cheap(site, limits); site++) {
		if (site - first == LONGEST_SHIFT || site == VEC_LAST(&body->instructions) ||
		    site[1].address != site->address + site->size || !shift_pass(&run, body->module, site))
			return false;
	}
	*out = (struct stand_in){ .at = site, .place = first, .shift.pc = (int32_t)(first->address - site->address) };
	int32_t moved;
	if (site == first || !straight_offset_from(&run, X86_RSP, X86_RSP, &moved))
		return false;
	out->shift.sp = -moved;
	return shift_is_unseen(&run, limits) && !may_be_overtaken(&run, limits) &&
	       restate_arguments(&run, limits, &out->shift) && is_reached_only_from_start(body, site);
}

struct stand_in shift_entry(const struct body *body, struct shift_limits limits)
{
	struct stand_in moved;
	if (shift_is_possible(body->module, limits) && !body->doubt && move_entry(body, limits, &moved))
		return moved;
	const struct instruction *site = body_entry(body);
	return (struct stand_in){ .at = site,
				  .place = site,
				  .shift.pc = (int32_t)(body->parts[0].start - site->address) };
}

/* The window may hold the head of a loop, which would then trap in every round. */
static bool is_aimed_at(struct module *module, struct code_range window)
{
	struct code_range function;
	AUTO_VEC struct instructions instructions = { 0 };
	if (!module_frame_range(module, window.start, &function) || !code_decode(module, &function, &instructions))
		return true;
	VEC_FOR (instruction, &instructions) {
		if (instruction->address >= window.start && shift_aims_at(instruction, window))
			return true;
	}
	return false;
}

/* It fires only for a call that has left a note, so other code may lead there too. */
void shift_landing(struct module *module, uint64_t address, struct shift_limits limits, struct instruction *landing)
{
	struct decoder decoder = { .machine = module->elf->machine, .address = address };
	if (!shift_is_possible(module, limits) || !elf_bytes_at(module->elf, address, &decoder.code))
		return;
	struct straight run;
	struct instruction next;
	straight_init(&run, address, NO_REGISTER);
	do {
		if (decoder.address - address >= LANDING_REACH || !decode_next(&decoder, &next))
			return;
	} while (!is_cheap(&next, limits) && shift_pass(&run, module, &next));
	if (is_cheap(&next, limits) && straight_keeps(&run, X86_RAX) && straight_keeps(&run, X86_RSP) &&
	    shift_is_unseen(&run, limits) && !may_be_overtaken(&run, limits) &&
	    !is_aimed_at(module, (struct code_range){ address + 1, next.address + 1 }))
		*landing = next;
}

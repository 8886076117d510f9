/*
 * A breakpoint inside an instruction, or on data, corrupts the program, and the kernel takes any address that it is
 * given. Symbols, debug files, Go's table and USDT notes can all be wrong in a program that runs well, since nothing
 * reads them. So none is believed alone. Only the loadable segments, and the code in them, are beyond doubt.
 *
 * Usually a symbol and the unwind rules agree, and that costs a lookup. Otherwise the code is asked. Decoding what
 * comes before an address shows whether it is a boundary, even from a wrong start, as x86 code falls into step within a
 * few instructions. It cannot tell code from a table that follows a function. For that, the address must be called, or
 * all that it names must read as a function.
 */
#include "trace/provider/user/confirm.h"

#include "system/kernel/uprobe.h"
#include "trace/provider/user/body.h"
#include "trace/provider/user/calls.h"
#include "trace/provider/user/code.h"
#include "trace/provider/user/functions.h"

enum { SHORTEST_RUN_UP = 64, LONGEST_RUN_UP = 64 << 10, CLEAN_RUN_UP = 32, FUNCTION_ALIGNMENT = 16, CALLS_TRIED = 8 };

static const char not_in_code[] = "its address is not in the file's code";
static const char inside_instruction[] = "its address is inside an instruction";
static const char only_a_copy[] = "overlayfs has copied the file up since it was mapped, and the lower layer is out of "
				  "reach; restart the process, or run dowse outside its container";

static bool find_segment(const struct elf_file *elf, uint64_t address, struct code_range *out)
{
	VEC_FOR (segment, &elf->segments) {
		if (segment->type == PT_LOAD && address - segment->address < segment->file_size) {
			*out = (struct code_range){ segment->address, segment->address + segment->file_size };
			return segment->flags & PF_X && (elf->machine != EM_AARCH64 || address % sizeof(uint32_t) == 0);
		}
	}
	return false;
}

/* The executable segment can hold constants too. A section tells them apart, unless its header is wrong. */
static bool find_code(const struct elf_file *elf, uint64_t address, struct code_range *out)
{
	if (!find_segment(elf, address, out))
		return false;
	VEC_FOR (section, &elf->sections) {
		if (elf_section_has(elf, section, address)) {
			*out = (struct code_range){ section->address, MIN(out->end, section->address + section->size) };
			return section->flags & SHF_EXECINSTR;
		}
	}
	return true;
}

static bool decode_at(const struct elf_file *elf, uint64_t address, struct instruction *out)
{
	struct decoder decoder = { .machine = elf->machine, .address = address };
	return elf_bytes_at(elf, address, &decoder.code) && decode_next(&decoder, out);
}

/* Some calls do not return. */
static bool may_be_last(const struct instruction *instruction)
{
	return instruction_ends_flow(instruction) || instruction->is_call || instruction->is_system_call;
}

static uint64_t run_up_start(struct module *module, struct code_range code, uint64_t address)
{
	uint64_t start = address, lowest = address - MIN(address - code.start, LONGEST_RUN_UP);
	while (start > lowest && address - start < SHORTEST_RUN_UP)
		start = MAX(module_function_before(module, start - 1), module_frame_before(module, start - 1));
	start = MAX(start, lowest);
	return module->elf->machine == EM_AARCH64 ? align_up(start, sizeof(uint32_t)) : start;
}

/* What decoding the code before an address shows. */
struct run_up {
	bool lands;	  /* An instruction ends there. */
	bool is_clean;	  /* Nothing just before looks like data, so `lands` can be believed. */
	bool follows_end; /* What comes before does not run into it, or is padding up to it. */
	bool is_read;	  /* An instruction loads from it. */
	bool is_in_table; /* An instruction points at it, or a little before it, past the end of the code that runs. */
	uint64_t straddler; /* Where the last instruction starts. */
};

static bool starts_function(struct module *module, uint64_t address)
{
	return module_frame_before(module, address) == address || module_function_before(module, address) == address;
}

static struct run_up run_up(struct module *module, struct code_range code, uint64_t address)
{
	struct decoder decoder = { .machine = module->elf->machine, .address = run_up_start(module, code, address) };
	struct run_up out = { .follows_end = true };
	uint64_t clean_at = 0, pointed_at = 0, resumes_at = 0;
	if (!elf_bytes_at(module->elf, decoder.address, &decoder.code))
		return out;
	while (decoder.address < address) {
		if (clean_at > decoder.address && starts_function(module, decoder.address))
			clean_at = 0;
		struct instruction at;
		out.straddler = decoder.address;
		bool is_decoded = decode_next(&decoder, &at);
		if (!is_decoded && !reader_skip(&decoder.code, 1))
			return out;
		decoder.address += !is_decoded;
		if (!is_decoded || at.is_unlikely)
			clean_at = decoder.address + CLEAN_RUN_UP;
		if (at.is_padding)
			out.follows_end |= decoder.address == address && address % FUNCTION_ALIGNMENT == 0;
		else
			out.follows_end = is_decoded && may_be_last(&at);
		if (instruction_ends_flow(&at))
			resumes_at = decoder.address;
		if (at.reference <= address && !starts_function(module, at.reference))
			pointed_at = MAX(pointed_at, at.reference);
		out.is_read |= at.reads_reference && at.reference == address;
	}
	out.lands = decoder.address == address;
	out.is_clean = clean_at <= address || (out.lands && module->elf->machine == EM_AARCH64);
	out.is_in_table = resumes_at && pointed_at >= resumes_at && address - pointed_at < SHORTEST_RUN_UP;
	return out;
}

static bool is_boundary(struct module *module, uint64_t address)
{
	struct code_range code;
	if (!find_code(module->elf, address, &code))
		return false;
	struct run_up before = run_up(module, code, address);
	return before.lands && before.is_clean && !before.is_read;
}

static bool is_called(struct module *module, uint64_t address)
{
	size_t count;
	const struct direct_call *calls = module_calls_of(module, address, &count);
	for (size_t i = 0; i < MIN(count, CALLS_TRIED); i++) {
		if (is_boundary(module, calls[i].address))
			return true;
	}
	return false;
}

static bool stays_in_code(const struct elf_file *elf, const struct instruction *instruction)
{
	struct code_range segment;
	/* A call of a weak function that does not exist leads to 0. */
	return !instruction->target || find_segment(elf, instruction->target, &segment);
}

/* Whether more follows its last way out than a switch, a cold part or Go's recovery from a panic could account for. */
static bool has_dead_end(const struct module *module, struct code_range range, const struct instructions *instructions)
{
	uint64_t furthest = 0;
	bool is_over = false;
	VEC_FOR (at, instructions) {
		if (is_over && !at->is_padding)
			return !module->is_go;
		bool is_jump = at->flow == FLOW_JUMP;
		if (at->is_switch || at->flow == FLOW_INDIRECT_JUMP || at->is_halt ||
		    (is_jump && !code_range_has(range, at->target) && !instruction_ends_flow(at)))
			return false;
		if (is_jump && code_range_has(range, at->target))
			furthest = MAX(furthest, at->target);
		is_over |= instruction_ends_flow(at) && furthest <= at->address;
	}
	return false;
}

/* A cold part has many ways in, and in a stripped file, functions with no names follow an export with no size. */
static bool may_hold_several(struct module *module, uint64_t address, uint64_t size)
{
	const struct function_symbol *named = module_function_at(module, address);
	return !named || function_is_cold_part(named) || (!size && !elf_find_section(module->elf, ".symtab"));
}

/* Data seldom decodes from end to end, with sensible jumps, and finishes with a return just where its symbol does. */
static bool reads_as_function(struct module *module, struct code_range code, uint64_t address, uint64_t size)
{
	struct code_range range = { address, size ? address + size : module_next_function(module, address) };
	range.end = MIN(range.end, code.end);
	AUTO_VEC struct instructions instructions = { 0 };
	if (range.end <= address || !code_decode_whole(module, &range, &instructions))
		return false;
	bool has_ended = false;
	VEC_FOR (instruction, &instructions) {
		if (instruction->is_unlikely || !stays_in_code(module->elf, instruction))
			return false;
		if (!instruction->is_padding)
			has_ended = may_be_last(instruction);
	}
	/* Rules that start inside it say that it does not start where its symbol does. */
	if (module_frame_before(module, address) != address && module_frame_before(module, range.end - 1) > address)
		return false;
	return has_ended && (may_hold_several(module, address, size) || !has_dead_end(module, range, &instructions));
}

static const char *ask_code(struct module *module, uint64_t address, uint64_t size)
{
	struct code_range code, frame;
	if (!find_code(module->elf, address, &code))
		return not_in_code;
	struct run_up before = run_up(module, code, address);
	if (before.is_read)
		return "the program reads it as data";
	bool is_inside = before.is_clean && !before.lands;
	if (is_inside &&
	    (module_frame_range(module, before.straddler, &frame) || module_function_at(module, before.straddler)))
		return inside_instruction;

	bool is_function = !is_inside && reads_as_function(module, code, address, size);
	if (is_function && ((before.lands && before.follows_end) || elf_exports_address(module->elf, address)))
		return NULL;
	if (is_called(module, address))
		return NULL;
	return is_inside ? inside_instruction : "nothing confirms that a function starts at its address";
}

const char *confirm_start(struct module *module, uint64_t address, uint64_t size)
{
	struct code_range segment;
	struct instruction first;
	if (module->elf->is_copy)
		return only_a_copy;
	if (!find_segment(module->elf, address, &segment))
		return not_in_code;
	if (!decode_at(module->elf, address, &first))
		return "there is no instruction at its address";
	if (module->is_executable && address == module->elf->entry)
		return NULL;
	struct code_range frame;
	if (!module_frame_range(module, address, &frame) || frame.start != address)
		return ask_code(module, address, size);
	bool sizes_agree = !size || size == frame.end - address;
	if (sizes_agree && module_function_before(module, address) == address)
		return NULL;
	return sizes_agree || ask_code(module, address, size) ? ask_code(module, address, frame.end - address) : NULL;
}

/* Whether what follows the address is code, as far as the first place where it may end. */
static bool runs_on(const struct elf_file *elf, struct code_range code, uint64_t address)
{
	struct decoder decoder = { .machine = elf->machine, .address = address };
	if (!elf_bytes_at(elf, address, &decoder.code))
		return false;
	for (struct instruction at; decoder.address < code.end && decode_next(&decoder, &at);) {
		if (at.is_unlikely || !stays_in_code(elf, &at))
			return false;
		if (may_be_last(&at))
			return true;
	}
	return false;
}

/* A file with no symbols and no unwind rules has no functions to ask about. */
static bool is_in_function(struct module *module, uint64_t address)
{
	struct code_range frame;
	if (module_frame_range(module, address, &frame))
		return true;
	const struct function_symbol *named = module_function_at(module, module_function_before(module, address));
	if (!named || (named->size && address - named->address >= named->size))
		return !elf_find_section(module->elf, ".symtab");
	return !confirm_start(module, named->address, named->size);
}

const char *confirm_nop(const struct instruction *instruction)
{
	if (instruction->is_nop && instruction->size == 5 && uprobe_optimised_nop() == OPTIMISES_5_BYTE_NOP)
		return "this kernel would turn its 5-byte nop into a call, which can overwrite local variables";
	return NULL;
}

const char *confirm_note(struct module *module, const struct usdt_note *note)
{
	struct code_range code;
	struct instruction nop;
	if (module->elf->is_copy)
		return only_a_copy;
	if (!find_code(module->elf, note->address, &code))
		return not_in_code;
	if (!decode_at(module->elf, note->address, &nop) || !nop.is_nop)
		return "its note does not point at a nop";
	if (confirm_nop(&nop))
		return confirm_nop(&nop);
	struct run_up before = run_up(module, code, note->address);
	if (before.is_clean && !before.lands)
		return inside_instruction;
	if (!before.is_clean || before.is_read || before.is_in_table || !runs_on(module->elf, code, note->address) ||
	    !is_in_function(module, note->address))
		return "nothing confirms that its note points at code";
	return note->has_stray_semaphore ? "nothing confirms that its note points at a semaphore" : NULL;
}

/* Whether the nops from the address on reach a place that an assembler may have been asked to align. */
static bool may_be_padding(const struct elf_file *elf, uint64_t address)
{
	for (struct instruction at; decode_at(elf, address, &at) && at.is_nop;) {
		address += at.size;
		if (address % FUNCTION_ALIGNMENT == 0)
			return true;
	}
	return false;
}

static bool may_be_jumped_to(struct module *module, uint64_t address)
{
	const struct function_symbol *named = function_parent(module, module_function_at(module, address));
	struct code_range frame = { 0 };
	if (!named && !module_frame_range(module, address, &frame))
		return true;
	AUTO(body_deinit) struct body body;
	body_read(module, named ? named->address : frame.start, named ? named->size : 0, &body);
	bool is_inside = false;
	VEC_FOR (at, &body.instructions) {
		if (at->is_switch || at->flow == FLOW_INDIRECT_JUMP || at->target == address)
			return true;
		is_inside |= at->address == address;
	}
	return !is_inside;
}

/* Assemblers align a loop with the same bytes. If that follows a probe of one nop, its guard jumps to the padding. */
bool confirm_long_nop(struct module *module, const struct usdt_note *note)
{
	return !may_be_padding(module->elf, note->address + 1) || !may_be_jumped_to(module, note->address + 1);
}

bool confirm_previous(struct module *module, uint64_t address, uint64_t *out)
{
	struct code_range code;
	struct instruction previous;
	if (!find_code(module->elf, address, &code) || !is_boundary(module, address))
		return false;
	*out = run_up(module, code, address).straddler;
	return decode_at(module->elf, *out, &previous) && !previous.refusal && !may_be_last(&previous);
}

bool confirm_return_address(struct module *module, uint64_t address, uint64_t *call)
{
	struct code_range code, frame;
	struct instruction previous;
	if (module->elf->is_copy || !find_code(module->elf, address, &code) || starts_function(module, address))
		return false;
	const struct run_up before = run_up(module, code, address);
	if (!before.lands || !before.is_clean || before.is_read ||
	    !decode_at(module->elf, before.straddler, &previous) || !previous.is_call)
		return false;
	*call = previous.refusal ? 0 : previous.address;
	/* Anything may follow a call that does not return. */
	return module_frame_range(module, previous.address, &frame) ? code_range_has(frame, address)
								    : runs_on(module->elf, code, address);
}

/*
 * Return probes go on the instructions that leave a function. A uretprobe would be simpler, but it replaces the return
 * address on the stack, which cuts stack traces short and crashes programs that walk, move or switch their stacks.
 *
 * A `ret` leaves. So does a jump to somewhere outside, which is a tail call, unless it leads to the function's own cold
 * part. Where an indirect jump leads is known only when it runs, so those are probed and judged then; but one that is
 * taken with a frame still on the stack can only be a switch, and is left alone, since it may be very hot.
 *
 * A breakpoint in the middle of an instruction, or in a table, would corrupt the program. So a function gets probes
 * only if its start is confirmed, and past its first instruction only if all of it decodes, and every jump within it
 * lands on an instruction. Its size may be wrong too, so the instructions that no path from the start reaches are
 * sifted.
 */
#include "trace/provider/user/body.h"

#include "binary/symbol/unnamed.h"
#include "trace/provider/user/confirm.h"
#include "trace/provider/user/functions.h"
#include "trace/provider/user/reach.h"

/* For code with no name and no frame: a function of its own leaves by itself, and never jumps into its caller. */
static bool behaves_as_cold_part(const struct body *body, struct code_range range)
{
	AUTO_VEC struct instructions instructions = { 0 };
	if (!code_decode(body->module, &range, &instructions))
		return false;
	bool leaves = false;
	VEC_FOR (instruction, &instructions) {
		bool is_jump = instruction->flow == FLOW_JUMP;
		if (is_jump && instruction->target > body->parts[0].start && instruction->target < body->parts[0].end)
			return true;
		leaves |= is_jump ? !code_range_has(range, instruction->target) : instruction->flow != FLOW_ONWARD;
	}
	return !leaves;
}

static bool is_cold_part(const struct body *body, uint64_t target, struct code_range *out)
{
	const struct function_symbol *named = module_function_at(body->module, target);
	if (named) {
		*out = (struct code_range){ named->address, named->address + named->size };
		return function_is_cold_part(named);
	}
	struct plt_stub stub;
	return !find_plt_stub(body->module->elf, target, &stub) && module_frame_range(body->module, target, out) &&
	       (module_has_frame_at(body->module, target) || behaves_as_cold_part(body, *out));
}

static const char *add_cold_part(struct body *body)
{
	struct code_range *range = &body->parts[1];
	uint64_t target = 0;
	VEC_FOR (jump, &body->instructions) {
		if (jump->flow == FLOW_JUMP && !code_range_has(body->parts[0], jump->target) &&
		    is_cold_part(body, jump->target, range)) {
			target = jump->target;
			break;
		}
	}
	if (!target) {
		*range = (struct code_range){ 0 };
		return NULL;
	}
	if (target != range->start && confirm_start(body->module, range->start, range->end - range->start))
		return "nothing confirms where its cold part starts";
	AUTO_VEC struct instructions cold = { 0 };
	if (!code_decode_whole(body->module, range, &cold))
		return "its cold part does not decode as instructions alone";
	VEC_FOR (instruction, &cold)
		VEC_PUSH(&body->instructions, *instruction);
	return NULL;
}

static void add_first_instruction(struct body *body)
{
	struct decoder decoder = { .machine = body->module->elf->machine, .address = body->parts[0].start };
	struct instruction first;
	if (elf_bytes_at(body->module->elf, decoder.address, &decoder.code) && decode_next(&decoder, &first))
		VEC_PUSH(&body->instructions, first);
}

/*
 * For assembly that has neither a size nor unwind rules, as the C runtime's start-up code: it ends at the first return
 * or jump that no earlier jump leads past. 0 if it runs into the next function instead.
 */
static uint64_t find_end_by_flow(struct module *module, uint64_t start)
{
	uint64_t limit = module_next_function(module, start), furthest = start;
	struct decoder decoder = { .machine = module->elf->machine, .address = start };
	if (!elf_bytes_at(module->elf, start, &decoder.code))
		return 0;
	for (struct instruction instruction; decoder.address < limit && decode_next(&decoder, &instruction);) {
		if (instruction.flow == FLOW_JUMP && instruction.target < limit)
			furthest = MAX(furthest, instruction.target);
		if (instruction_ends_flow(&instruction) && furthest < decoder.address)
			return decoder.address;
	}
	return 0;
}

static uint64_t find_end(struct module *module, uint64_t address, uint64_t size)
{
	struct code_range frame;
	if (!module_frame_range(module, address, &frame))
		return size ? address + size : find_end_by_flow(module, address);
	if (!size)
		return frame.end;
	if (frame.start != address || frame.end == address + size)
		return address + size;
	/* Assembly can give one function several sets of rules, or the reverse. The next symbol tells which it is. */
	uint64_t longer = MAX(frame.end, address + size), shorter = MIN(frame.end, address + size);
	return module_next_function(module, shorter - 1) < longer ? shorter : longer;
}

static const char *read_instructions(struct body *body, uint64_t size)
{
	struct code_range *range = &body->parts[0];
	range->end = find_end(body->module, range->start, size);
	if (range->end <= range->start)
		return "nothing shows where it ends";
	if (!code_decode_whole(body->module, range, &body->instructions))
		return "it does not decode as instructions alone";
	body->first_cold = body->instructions.count;
	return add_cold_part(body) ?: reach_sift(body);
}

void body_read(struct module *module, uint64_t address, uint64_t size, struct body *out)
{
	*out = (struct body){ .module = module, .parts = { { address, address } } };
	out->doubt = confirm_start(module, address, size);
	if (out->doubt)
		return;
	out->doubt = read_instructions(out, size);
	if (out->doubt) {
		out->instructions.count = 0;
		add_first_instruction(out);
		out->first_cold = out->instructions.count;
	}
}

void body_deinit(struct body *body)
{
	vec_deinit(&body->instructions);
}

const struct instruction *body_instruction_at(const struct body *body, uint64_t address)
{
	const struct instructions *all = &body->instructions;
	return code_find(all->items, body->first_cold, address)
		       ?: code_find(all->items + body->first_cold, all->count - body->first_cold, address);
}

const struct instruction *body_entry(const struct body *body)
{
	const struct instruction *entry = body->instructions.items;
	while (entry->can_be_passed && entry < VEC_LAST(&body->instructions) &&
	       entry[1].address == entry->address + entry->size)
		entry++;
	return entry;
}

bool body_loops_to_entry(const struct body *body, const struct instruction *entry, const struct instruction *jump)
{
	return jump->flow == FLOW_JUMP && jump->target >= body->parts[0].start && jump->target <= entry->address;
}

/* On arm64, clang before 15 writes no rules for epilogues, which then seem to keep their frame. */
static bool rules_cover_epilogues(const struct body *body)
{
	if (body->module->elf->machine == EM_X86_64)
		return true;
	bool has_return = false;
	VEC_FOR (instruction, &body->instructions) {
		if (instruction->flow != FLOW_RETURN)
			continue;
		if (module_has_frame_at(body->module, instruction->address))
			return false;
		has_return = true;
	}
	return has_return;
}

bool body_is_left_by(const struct body *body, const struct instruction *instruction, struct condition *when)
{
	*when = instruction->condition;
	switch (instruction->flow) {
	case FLOW_RETURN:
		return true;
	case FLOW_JUMP:
		return !body_has(body, instruction->target);
	case FLOW_INDIRECT_JUMP:
		when->kind = CONDITION_LEAVES;
		return !module_has_frame_at(body->module, instruction->address) || !rules_cover_epilogues(body);
	default:
		return false;
	}
}

#include "trace/provider/user/code.h"

/* On arm64, Go puts a jump to itself between a function's last instruction and its constants, some of them unused. */
static void drop_go_constants(struct code_range *range, struct instructions *instructions)
{
	for (size_t i = instructions->count; i-- > 0 && instructions->items[i].flow != FLOW_RETURN;) {
		const struct instruction *at = &instructions->items[i];
		if (at->flow == FLOW_JUMP && at->target == at->address) {
			range->end = at->address + at->size;
			instructions->count = i + 1;
		}
		if (at->flow == FLOW_JUMP && code_range_has(*range, at->target))
			return;
	}
}

bool code_decode(struct module *module, struct code_range *range, struct instructions *out)
{
	struct reader rest;
	struct decoder decoder = { .machine = module->elf->machine, .address = range->start };
	if (!elf_bytes_at(module->elf, range->start, &rest) ||
	    !read_slice(&rest, range->end - range->start, &decoder.code))
		return false;
	while (decoder.address < range->end) {
		struct instruction instruction;
		if (!decode_next(&decoder, &instruction))
			return false;
		VEC_PUSH(out, instruction);
		if (instruction.reads_reference && instruction.reference >= decoder.address)
			range->end = MIN(range->end, instruction.reference);
	}
	if (module->is_go && decoder.machine == EM_AARCH64)
		drop_go_constants(range, out);
	return true;
}

static int compare_address_to_instruction(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct instruction *instruction = item;
	/* glibc jumps over a lock prefix when there is only one thread. */
	bool is_inside = instruction->refusal && address - instruction->address < instruction->size;
	return is_inside ? 0 : COMPARE(address, instruction->address);
}

const struct instruction *code_find(const struct instruction *instructions, size_t count, uint64_t address)
{
	return count ? bsearch(&address, instructions, count, sizeof(*instructions), compare_address_to_instruction)
		     : NULL;
}

bool code_decode_whole(struct module *module, struct code_range *range, struct instructions *out)
{
	if (!code_decode(module, range, out))
		return false;
	VEC_FOR (jump, out) {
		if (jump->flow == FLOW_JUMP && code_range_has(*range, jump->target) &&
		    !code_find(out->items, out->count, jump->target))
			return false;
	}
	return true;
}

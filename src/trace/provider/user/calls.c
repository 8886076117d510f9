#include "trace/provider/user/calls.h"

#include "base/search.h"
#include "trace/provider/user/functions.h"

struct calls VEC_OF(struct direct_call);

/* Both read one candidate's worth of `code`, and give 0 unless it is a call or a long jump. */
static uint64_t next_x86_target(struct reader *code, uint64_t address)
{
	uint8_t opcode = 0;
	uint32_t distance;
	if (!read_u8(code, &opcode) || (opcode != 0xe8 && opcode != 0xe9))
		return 0;
	struct reader operand = *code;
	return read_u32(&operand, &distance) ? address + sizeof(opcode) + sizeof(distance) + (int32_t)distance : 0;
}

static uint64_t next_arm64_target(struct reader *code, uint64_t address)
{
	uint32_t word = 0;
	return read_u32(code, &word) && (word & 0x7c000000) == 0x14000000 ? address + (int32_t)(word << 6) / 16 : 0;
}

static int compare_calls(const void *left, const void *right)
{
	const struct direct_call *a = left, *b = right;
	return COMPARE(a->target, b->target) ?: COMPARE(a->address, b->address);
}

static struct calls *find_calls(struct module *module)
{
	const struct elf_file *elf = module->elf;
	struct calls *calls = ARENA_NEW(module->arena, struct calls);
	VEC_FOR (segment, &elf->segments) {
		struct reader code;
		if (segment->type != PT_LOAD || !(segment->flags & PF_X) || !elf_segment_bytes(elf, segment, &code))
			continue;
		while (reader_left(&code) >= sizeof(uint32_t)) {
			uint64_t address = segment->address + reader_offset(&code);
			uint64_t target = elf->machine == EM_AARCH64 ? next_arm64_target(&code, address)
								     : next_x86_target(&code, address);
			if (target && module_function_before(module, target) == target)
				ARENA_PUSH(module->arena, calls, { target, address });
		}
	}
	VEC_SORT(calls, compare_calls);
	return calls;
}

const struct direct_call *module_calls_of(struct module *module, uint64_t target, size_t *count)
{
	if (!module->calls)
		module->calls = find_calls(module);
	size_t first = target ? VEC_COUNT_UP_TO(module->calls, target, target - 1) : 0;
	*count = VEC_COUNT_UP_TO(module->calls, target, target) - first;
	return *count ? &module->calls->items[first] : NULL;
}

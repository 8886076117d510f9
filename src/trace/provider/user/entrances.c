/* For x86-64. Bytes alone are searched, and only what would matter is then decoded. */
#include "trace/provider/user/entrances.h"

#include "base/search.h"
#include "trace/provider/user/calls.h"
#include "trace/provider/user/functions.h"

enum { SHORT_JUMP_SIZE = 2, SHORT_REACH = 130, FUNCTION_ALIGNMENT = 16, LONGEST_JUMP = 6 };

/* The long jumps and calls that leave their function. */
struct entrances VEC_OF(struct direct_call);

static bool find_function(struct module *module, uint64_t address, struct code_range *out)
{
	if (module_frame_range(module, address, out))
		return true;
	const struct function_symbol *named = module_function_at(module, address);
	*out = named ? (struct code_range){ named->address, named->address + named->size } : (struct code_range){ 0 };
	return code_range_has(*out, address);
}

static void add_long_jumps(struct module *module, const uint8_t *code, struct code_range segment)
{
	struct code_range function = { 0 };
	for (uint64_t at = segment.start; at + LONGEST_JUMP <= segment.end; at++, code++) {
		const bool is_conditional = code[0] == 0x0f && (code[1] & 0xf0) == 0x80;
		if (!is_conditional && code[0] != 0xe8 && code[0] != 0xe9)
			continue;
		int32_t distance;
		memcpy(&distance, code + 1 + is_conditional, sizeof(distance));
		const uint64_t target = at + 1 + is_conditional + sizeof(distance) + distance;
		/* Those calls are of functions, and would be most of the list. */
		if (!code_range_has(segment, target) || (code[0] == 0xe8 && target % FUNCTION_ALIGNMENT == 0))
			continue;
		if ((!code_range_has(function, at) && !find_function(module, at, &function)) ||
		    !code_range_has(function, target))
			ARENA_PUSH(module->arena, module->entrances, { target, at });
	}
}

static int compare_targets(const void *left, const void *right)
{
	return COMPARE(((const struct direct_call *)left)->target, ((const struct direct_call *)right)->target);
}

static const struct entrances *entrances_of(struct module *module)
{
	if (module->entrances)
		return module->entrances;
	module->entrances = ARENA_NEW(module->arena, struct entrances);
	VEC_FOR (segment, &module->elf->segments) {
		struct reader code;
		if (segment->type == PT_LOAD && segment->flags & PF_X && elf_segment_bytes(module->elf, segment, &code))
			add_long_jumps(module, code.at,
				       (struct code_range){ segment->address, segment->address + reader_left(&code) });
	}
	VEC_SORT(module->entrances, compare_targets);
	return module->entrances;
}

/* What cannot be decoded may well be one. */
static bool may_be_foreign_jump(const struct body *body, struct direct_call jump)
{
	struct code_range function;
	if (body_has(body, jump.address))
		return false;
	if (!find_function(body->module, jump.address, &function))
		return true;
	struct decoder decoder = { .machine = EM_X86_64, .address = function.start };
	struct instruction instruction = { 0 };
	if (!elf_bytes_at(body->module->elf, function.start, &decoder.code))
		return true;
	while (decoder.address <= jump.address) {
		if (!decode_next(&decoder, &instruction))
			return true;
	}
	return instruction.target == jump.target;
}

static bool has_short_jump(const struct body *body, struct code_range window)
{
	struct reader code = { 0 };
	for (uint64_t at = window.start - SHORT_REACH; at != window.end + SHORT_REACH; at++) {
		if (reader_left(&code) < SHORT_JUMP_SIZE &&
		    (!elf_bytes_at(body->module->elf, at, &code) || reader_left(&code) < SHORT_JUMP_SIZE))
			continue;
		const uint8_t opcode = *code.at++;
		const struct direct_call jump = { .target = at + SHORT_JUMP_SIZE + (int8_t)*code.at, .address = at };
		const bool is_jump = (opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0 || opcode == 0xeb;
		if (is_jump && code_range_has(window, jump.target) && may_be_foreign_jump(body, jump))
			return true;
	}
	return false;
}

bool entrances_has(const struct body *body, struct code_range window)
{
	if (module_next_function(body->module, window.start - 1) < window.end)
		return true;
	const struct entrances *all = entrances_of(body->module);
	for (size_t i = VEC_COUNT_UP_TO(all, target, window.start - 1); i < all->count; i++) {
		if (all->items[i].target >= window.end)
			break;
		if (may_be_foreign_jump(body, all->items[i]))
			return true;
	}
	return has_short_jump(body, window);
}

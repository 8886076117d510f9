#include "trace/provider/async/code/atomics.h"

#include "base/text.h"
#include "trace/provider/user/callee.h"
#include "trace/provider/user/functions.h"

/* On arm64 they are calls, unless all CPUs are known to have the instructions. These change only x0, x16 and x17. */
static const struct {
	const char *prefix;
	struct move move;
} arm64_helpers[] = {
	{ "__aarch64_cas8_", { .kind = MOVE_SWAP, .subject = 1, .base = 2 } },
	{ "__aarch64_ldclr8_", { .kind = MOVE_CLEAR, .subject = 0, .base = 1 } },
	{ "__aarch64_ldadd8_", { .kind = MOVE_ADD, .subject = 0, .base = 1 } },
};

static struct moves describe(const struct body *body, const struct instruction *instruction)
{
	if (!instruction->is_call)
		return moves_at(body->module->elf, instruction);
	const struct function_symbol *callee = module_function_at(body->module, instruction->target);
	for (size_t i = 0; callee && i < ARRAY_LEN(arm64_helpers); i++) {
		if (text_starts_with(callee->name, arm64_helpers[i].prefix))
			return (struct moves){ .changed = 1 | 3 << 16, .count = 1, .items = { arm64_helpers[i].move } };
	}
	return (struct moves){ .changed = ~moves_of(body->module->elf)->kept_by_calls };
}

static bool is_a(const struct moves *moves, enum move_kind kind)
{
	return moves->count == 1 && moves->items[0].kind == kind;
}

bool atomics_counter_offset(const struct body *body, int32_t *out)
{
	int64_t offsets[MOVE_REGISTERS] = { 0 };
	uint64_t known = register_bit(moves_of(body->module->elf)->arguments[0]);
	VEC_FOR (instruction, &body->instructions) {
		const struct moves moves = describe(body, instruction);
		const struct move *move = &moves.items[0];
		const bool is_known = moves.count == 1 && known & register_bit(move->base);
		const int64_t offset = is_known ? offsets[move->base] + move->offset : 0;
		if (is_a(&moves, MOVE_ADD) || instruction->flow != FLOW_ONWARD) {
			*out = (int32_t)offset;
			return is_known && offset >= 0 && offset == *out;
		}
		known &= ~moves.changed;
		if (is_known && move->kind == MOVE_SET && move->subject < MOVE_REGISTERS) {
			known |= register_bit(move->subject);
			offsets[move->subject] = offset;
		}
	}
	return false;
}

struct marks {
	bool is_target;
	bool is_before_swaps;
};

static void mark(const struct body *body, struct marks *marks)
{
	const struct instructions *all = &body->instructions;
	VEC_FOR (jump, all) {
		if (body_target_of(body, jump))
			marks[body_target_of(body, jump) - all->items].is_target = true;
	}
	AUTO_VEC VEC(size_t) starts = { 0 };
	AUTO(table_deinit) struct table returning = { 0 };
	VEC_PUSH(&starts, 0);
	while (starts.count) {
		for (size_t i = starts.items[--starts.count]; i < all->count && !marks[i].is_before_swaps; i++) {
			const struct moves moves = describe(body, &all->items[i]);
			marks[i].is_before_swaps = true;
			if (body_target_of(body, &all->items[i]))
				VEC_PUSH(&starts, body_target_of(body, &all->items[i]) - all->items);
			if (is_a(&moves, MOVE_SWAP) || instruction_ends_flow(&all->items[i]) ||
			    (all->items[i].is_call && !callee_returns(body->module, &all->items[i], &returning)))
				break;
		}
	}
}

static struct condition when_equal(bool is_arm64)
{
	enum { ARM64_ZERO = 4 };
	struct condition condition = { .kind = CONDITION_FLAGS };
	for (unsigned flags = 0; flags < (is_arm64 ? 4 * ARM64_ZERO : 2 * X86_OVERFLOW); flags++)
		condition.mask |= (uint64_t) !!(flags & (is_arm64 ? ARM64_ZERO : X86_ZERO)) << flags;
	return condition;
}

/* The branch on whether a swap has succeeded, if the `needed` registers last until then. The kernel emulates it. */
static const struct instruction *find_branch(const struct body *body, const struct marks *marks, size_t index,
					     uint64_t needed)
{
	const bool is_arm64 = body->module->elf->machine == EM_AARCH64;
	const struct condition equal = when_equal(is_arm64);
	const uint64_t all_flags = is_arm64 ? UINT16_MAX : UINT32_MAX;
	unsigned comparisons = !is_arm64; /* There a swap sets no flags. */
	for (size_t i = index + 1; i < body->instructions.count && !marks[i].is_target; i++) {
		const struct instruction *at = &body->instructions.items[i];
		const uint64_t mask = at->condition.mask & all_flags;
		if (at->condition.kind == CONDITION_FLAGS && (mask == equal.mask || mask == (equal.mask ^ all_flags)))
			return comparisons == 1 ? at : NULL;
		const struct moves moves = describe(body, at);
		if (at->flow != FLOW_ONWARD || at->is_call || moves.changed & needed)
			break;
		comparisons += moves.sets_flags;
	}
	return NULL;
}

static uint8_t cleared_bits(const struct body *body, size_t index, const struct move *clear)
{
	enum { LOOKED_AT = 8 };
	if (clear->subject == NO_REGISTER)
		return clear->other;
	for (size_t back = 1; back <= MIN(index, LOOKED_AT); back++) {
		const struct moves moves = describe(body, &body->instructions.items[index - back]);
		if (!(moves.changed & register_bit(clear->subject)))
			continue;
		const bool is_number = is_a(&moves, MOVE_SET) && moves.items[0].base == NO_REGISTER;
		return is_number ? (uint8_t)moves.items[0].offset : UINT8_MAX;
	}
	return UINT8_MAX;
}

static struct atomic_change locate(const struct body *body, const struct marks *marks, size_t index,
				   const struct moves *moves)
{
	const struct move *move = &moves->items[0];
	const bool is_arm64 = body->module->elf->machine == EM_AARCH64, is_swap = move->kind == MOVE_SWAP;
	const uint64_t needed = register_bit(move->base) | (is_swap ? register_bit(move->subject) : 0);
	struct atomic_change change = { .address = operand_of_register(move->base, 8) };
	change.address.displacement = move->offset;
	if (is_swap) {
		change.new_value = operand_of_register(move->subject, 8);
		change.succeeded = when_equal(is_arm64);
		change.is_first = marks[index].is_before_swaps;
		change.place = find_branch(body, marks, index, needed);
	} else {
		change.cleared = cleared_bits(body, index, move);
	}
	if (!change.place && !(is_swap && is_arm64) && index + 1 < body->instructions.count &&
	    (!marks[index + 1].is_target || !is_swap))
		change.place = &body->instructions.items[index + 1];
	if (moves->changed & needed || (change.place && change.place->refusal))
		change.place = NULL;
	return change;
}

void atomics_find(const struct body *body, int32_t offset, struct atomic_changes *out)
{
	AUTO_FREE struct marks *marks = xcalloc(body->instructions.count + 1, sizeof(*marks));
	mark(body, marks);
	for (size_t i = 0; i < body->instructions.count; i++) {
		const struct moves moves = describe(body, &body->instructions.items[i]);
		const struct move *move = &moves.items[0];
		if ((is_a(&moves, MOVE_SWAP) || is_a(&moves, MOVE_CLEAR)) && (!move->offset || move->offset == offset))
			VEC_PUSH(out, locate(body, marks, i, &moves));
	}
}

struct bit_branch atomics_bit_branch(const struct body *body, const struct instruction *at, uint8_t bit)
{
	enum { TEST_AL = 0xa8, TEST_BYTE = 0xf6, REX = 0x40, IN_REGISTER = 0xc0 };
	const struct bit_branch none = { 0 };
	const struct instruction *jump = at, *last = VEC_LAST(&body->instructions);
	bool is_taken = at->condition.kind == CONDITION_NONZERO;
	if (body->module->elf->machine == EM_X86_64) {
		struct reader code;
		uint8_t bytes[4] = { 0 };
		if (at->size > sizeof(bytes) || !elf_bytes_at(body->module->elf, at->address, &code) ||
		    !read_bytes(&code, at->size, bytes))
			return none;
		const uint8_t *opcode = bytes + ((bytes[0] & 0xf0) == REX);
		const bool is_test = *opcode == TEST_AL || (*opcode == TEST_BYTE && (opcode[1] & 0xf8) == IN_REGISTER);
		if (!is_test || bytes[at->size - 1] != bit || at == last)
			return none;
		for (jump++; jump < last && jump->flow == FLOW_ONWARD; jump++) {
			if (jump->is_call || describe(body, jump).sets_flags)
				return none;
		}
		if (jump->condition.kind != CONDITION_FLAGS)
			return none;
		is_taken = !(jump->condition.mask >> X86_ZERO & 1);
	} else if (at->condition.mask != bit || !(is_taken || at->condition.kind == CONDITION_ZERO)) {
		return none;
	}
	return (struct bit_branch){ jump,
				    body_instruction_at(body, is_taken ? jump->target : jump->address + jump->size) };
}

const struct instruction *atomics_success(const struct body *body, const struct atomic_change *swap)
{
	const struct instruction *at = swap->place;
	if (at->flow != FLOW_JUMP)
		return at;
	const bool is_taken = at->condition.mask & swap->succeeded.mask;
	return body_instruction_at(body, is_taken ? at->target : at->address + at->size);
}

const struct instruction *atomics_after_addition(const struct body *body, struct operand *address)
{
	*address = (struct operand){ 0 };
	VEC_FOR (at, &body->instructions) {
		const struct moves moves = describe(body, at);
		if (address->size && at->flow == FLOW_JUMP)
			return at;
		if (address->size && (at->flow != FLOW_ONWARD || moves.changed & register_bit(address->base)))
			break;
		if (!address->size && is_a(&moves, MOVE_ADD) && !(moves.changed & register_bit(moves.items[0].base))) {
			*address = operand_of_register(moves.items[0].base, 8);
			address->displacement = moves.items[0].offset;
		}
	}
	return NULL;
}

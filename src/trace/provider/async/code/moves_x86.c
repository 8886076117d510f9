#include "binary/object/zydis.h"
#include "trace/provider/async/code/moves.h"

static uint8_t number_of(ZydisRegister name)
{
	const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	if (ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_ZMM)
		return FIRST_VECTOR + (whole - ZYDIS_REGISTER_ZMM0);
	return register_number(whole);
}

/* NO_REGISTER unless it is a register that can hold a pointer. */
static uint8_t wide_register(const ZydisDecodedOperand *operand)
{
	const bool is_wide = operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size >= 64;
	return is_wide ? number_of(operand->reg.value) : NO_REGISTER;
}

static bool is_plain_memory(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE &&
	       operand->mem.segment != ZYDIS_REGISTER_FS && operand->mem.segment != ZYDIS_REGISTER_GS &&
	       ZydisRegisterGetClass(operand->mem.base) == ZYDIS_REGCLASS_GPR64;
}

static void add_transfer(enum move_kind kind, uint8_t subject, const ZydisDecodedOperand *memory, struct moves *out)
{
	if (is_plain_memory(memory))
		moves_add(out, (struct move){ .kind = kind,
					      .subject = subject,
					      .base = number_of(memory->mem.base),
					      .size = memory->size / 8,
					      .offset = memory->mem.disp.value });
}

static void add_set(uint8_t subject, uint8_t base, int64_t offset, struct moves *out)
{
	moves_add(out, (struct move){ .kind = MOVE_SET, .subject = subject, .base = base, .offset = offset });
}

static bool is_plain_move(ZydisMnemonic mnemonic)
{
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVAPD:
	case ZYDIS_MNEMONIC_MOVAPS:
	case ZYDIS_MNEMONIC_MOVDQA:
	case ZYDIS_MNEMONIC_MOVDQU:
	case ZYDIS_MNEMONIC_MOVUPD:
	case ZYDIS_MNEMONIC_MOVUPS:
	case ZYDIS_MNEMONIC_VMOVAPD:
	case ZYDIS_MNEMONIC_VMOVAPS:
	case ZYDIS_MNEMONIC_VMOVDQA:
	case ZYDIS_MNEMONIC_VMOVDQU:
	case ZYDIS_MNEMONIC_VMOVUPD:
	case ZYDIS_MNEMONIC_VMOVUPS:
		return true;
	default:
		return false;
	}
}

static void add_plain_move(const ZydisDecodedOperand *to, const ZydisDecodedOperand *from, struct moves *out)
{
	const bool is_number = from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
		add_transfer(MOVE_STORE, wide_register(from), to, out);
	else if (is_number && to->size >= 32)
		add_set(number_of(to->reg.value), NO_REGISTER, from->imm.value.s, out);
	else if (wide_register(from) != NO_REGISTER)
		add_set(wide_register(to), wide_register(from), 0, out);
	else
		add_transfer(MOVE_LOAD, wide_register(to), from, out);
}

static void add_arithmetic(ZydisMnemonic mnemonic, const ZydisDecodedOperand *to, const ZydisDecodedOperand *from,
			   struct moves *out)
{
	const uint8_t subject = wide_register(to);
	const bool is_twice = from->type == ZYDIS_OPERAND_TYPE_REGISTER && from->reg.value == to->reg.value;
	const bool is_number = from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	if (mnemonic == ZYDIS_MNEMONIC_XOR && is_twice && to->size >= 32)
		add_set(number_of(to->reg.value), NO_REGISTER, 0, out);
	else if (subject == NO_REGISTER)
		return;
	else if (mnemonic == ZYDIS_MNEMONIC_TEST && is_twice)
		moves_add(out, (struct move){ .kind = MOVE_TEST, .subject = subject });
	else if (mnemonic == ZYDIS_MNEMONIC_LEA && is_plain_memory(from))
		add_set(subject, number_of(from->mem.base), from->mem.disp.value, out);
	else if ((mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) && is_number)
		add_set(subject, subject, mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s : -from->imm.value.s, out);
}

static void add_atomic(ZydisMnemonic mnemonic, const ZydisDecodedOperand *word, const ZydisDecodedOperand *from,
		       struct moves *out)
{
	if (word->size != 64)
		return;
	if (mnemonic == ZYDIS_MNEMONIC_CMPXCHG)
		add_transfer(MOVE_SWAP, wide_register(from), word, out);
	if (mnemonic == ZYDIS_MNEMONIC_XADD)
		add_transfer(MOVE_ADD, NO_REGISTER, word, out);
	if (mnemonic == ZYDIS_MNEMONIC_AND && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		add_transfer(MOVE_CLEAR, NO_REGISTER, word, out);
		out->items[0].other = (uint8_t)~from->imm.value.u;
	}
}

static void add_moves(const struct decoded *decoded, struct moves *out)
{
	const ZydisDecodedInstruction *instruction = &decoded->instruction;
	const ZydisDecodedOperand *to = &decoded->operands[0];
	const ZydisDecodedOperand *from = &decoded->operands[MAX(instruction->operand_count_visible, 1) - 1];
	const ZydisMnemonic mnemonic = instruction->mnemonic;
	if (instruction->attributes & ZYDIS_ATTRIB_HAS_LOCK)
		add_atomic(mnemonic, to, from, out);
	else if (is_plain_move(mnemonic))
		add_plain_move(to, from, out);
	else if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_POP)
		add_set(X86_RSP, X86_RSP, mnemonic == ZYDIS_MNEMONIC_POP ? 8 : -8, out);
	else if (instruction->meta.category == ZYDIS_CATEGORY_CMOV && wide_register(from) != NO_REGISTER)
		moves_add(out, (struct move){ .kind = MOVE_CHOOSE,
					      .subject = wide_register(to),
					      .base = wide_register(to),
					      .other = wide_register(from) });
	else if (instruction->attributes & ZYDIS_ATTRIB_HAS_REP && (instruction->opcode & ~1) == 0xa4) /* rep movs */
		moves_add(out, (struct move){ .kind = MOVE_COPY,
					      .subject = X86_RDI,
					      .base = X86_RSI,
					      .other = X86_RCX,
					      .size = instruction->operand_width / 8 });
	else if (to->type == ZYDIS_OPERAND_TYPE_REGISTER)
		add_arithmetic(mnemonic, to, from, out);
	else if (to->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
		add_transfer(MOVE_STORE, NO_REGISTER, to, out);
}

static struct moves describe(const struct instruction *instruction, struct reader code)
{
	struct moves moves = { 0 };
	struct decoded decoded;
	if (instruction->is_call || instruction->flow != FLOW_ONWARD)
		return moves;
	if (!decode_without_operands(&code, &decoded) || !decode_operands(&decoded))
		return (struct moves){ .changed = UINT64_MAX };
	for (size_t i = 0; i < decoded.instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded.operands[i];
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		moves.changed |= register_bit(number_of(operand->reg.value));
		moves.sets_flags |= operand->reg.value == ZYDIS_REGISTER_RFLAGS;
	}
	moves.repeats = decoded.instruction.meta.category == ZYDIS_CATEGORY_STRINGOP;
	if (decoded.instruction.operand_count)
		add_moves(&decoded, &moves);
	return moves;
}

const struct machine_moves x86_moves = {
	.describe = describe,
	.sp = X86_RSP,
	.fp = X86_RBP,
	.result = X86_RAX,
	.arguments = { X86_RDI, X86_RSI, X86_RDX },
	.kept_by_calls =
		1 << X86_RBX | 1 << X86_RBP | 1 << X86_RSP | 1 << X86_R12 | 1 << X86_R13 | 1 << X86_R14 | 1 << X86_R15,
};

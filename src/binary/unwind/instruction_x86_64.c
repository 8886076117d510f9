#include "binary/unwind/instruction.h"

#ifdef __x86_64__

#include <Zydis/Zydis.h>

static enum tracked track(ZydisRegister name)
{
	return name == ZYDIS_REGISTER_RSP ? TRACK_SP : name == ZYDIS_REGISTER_RBP ? TRACK_FP : TRACK_OTHER;
}

static enum tracked track_operand(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? track(operand->reg.value) : TRACK_OTHER;
}

static enum tracked track_base(const ZydisDecodedOperand *memory)
{
	return memory->mem.index == ZYDIS_REGISTER_NONE ? track(memory->mem.base) : TRACK_OTHER;
}

static void add_pop(struct instruction *out, enum tracked subject)
{
	instruction_add(out, (struct effect){ EFFECT_LOAD, subject, TRACK_SP, 0 });
	instruction_add(out, (struct effect){ EFFECT_SET, TRACK_SP, TRACK_SP, 8 });
}

static void add_move(struct instruction *out, const ZydisDecodedOperand *to, const ZydisDecodedOperand *from)
{
	if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
		instruction_add(
			out, (struct effect){ EFFECT_STORE, track_operand(from), track_base(to), to->mem.disp.value });
	else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
		instruction_add(out,
				(struct effect){ from->mem.type == ZYDIS_MEMOP_TYPE_AGEN ? EFFECT_SET : EFFECT_LOAD,
						 track_operand(to), track_base(from), from->mem.disp.value });
	else
		instruction_add(out, (struct effect){ EFFECT_SET, track_operand(to), track_operand(from), 0 });
}

/* False for an instruction whose effect is not followed exactly. */
static bool add_exact_effects(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
			      struct instruction *out)
{
	enum tracked first = decoded->operand_count_visible ? track_operand(&operands[0]) : TRACK_OTHER;
	if (decoded->operand_width != 64)
		return false;
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		instruction_add(out, (struct effect){ EFFECT_STORE, first, TRACK_SP, -8 });
		instruction_add(out, (struct effect){ EFFECT_SET, TRACK_SP, TRACK_SP, -8 });
		return true;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		add_pop(out, first);
		return true;
	case ZYDIS_MNEMONIC_LEAVE:
		instruction_add(out, (struct effect){ EFFECT_SET, TRACK_SP, TRACK_FP, 0 });
		add_pop(out, TRACK_FP);
		return true;
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_LEA:
		add_move(out, &operands[0], &operands[1]);
		return true;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return false;
		int64_t amount = operands[1].imm.value.s;
		instruction_add(out, (struct effect){ EFFECT_SET, first, first,
						      decoded->mnemonic == ZYDIS_MNEMONIC_ADD ? amount : -amount });
		return true;
	default:
		return false;
	}
}

static void add_clobbers(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
			 struct instruction *out)
{
	for (unsigned i = 0; i < decoded->operand_count; i++) {
		if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		enum tracked subject =
			track(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value));
		if (subject != TRACK_OTHER)
			instruction_add(out, (struct effect){ EFFECT_SET, subject, TRACK_OTHER, 0 });
	}
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands)
{
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_CALL:
		return FLOW_CALL;
	case ZYDIS_CATEGORY_RET:
		return FLOW_RETURN;
	case ZYDIS_CATEGORY_COND_BR:
		return decoded->raw.imm[0].is_relative ? FLOW_BRANCH : FLOW_NEXT;
	case ZYDIS_CATEGORY_UNCOND_BR:
		if (decoded->raw.imm[0].is_relative)
			return FLOW_JUMP;
		return operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY && operands[0].mem.base == ZYDIS_REGISTER_RIP
			       ? FLOW_RETURN
			       : FLOW_LOST;
	default:
		return decoded->mnemonic == ZYDIS_MNEMONIC_UD2 || decoded->mnemonic == ZYDIS_MNEMONIC_INT3 ||
				       decoded->mnemonic == ZYDIS_MNEMONIC_HLT
			       ? FLOW_LOST
			       : FLOW_NEXT;
	}
}

bool instruction_decode(struct reader code, uint64_t address, struct instruction *out)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	if (ZYAN_FAILED(ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64)) ||
	    ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.at, reader_left(&code), &decoded, operands)))
		return false;
	*out = (struct instruction){
		.length = decoded.length,
		.flow = flow_of(&decoded, operands),
		.target = address + decoded.length + decoded.raw.imm[0].value.u,
		.is_padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP || decoded.mnemonic == ZYDIS_MNEMONIC_INT3,
	};
	if (out->flow == FLOW_NEXT && !add_exact_effects(&decoded, operands, out))
		add_clobbers(&decoded, operands, out);
	return true;
}

bool instruction_follows_call(struct reader code)
{
	enum { SHORTEST_CALL = 2, LONGEST_CALL = 7 };
	struct instruction instruction;
	for (size_t length = SHORTEST_CALL; length <= MIN(LONGEST_CALL, reader_offset(&code)); length++)
		if (instruction_decode(reader_of(code.at - length, length), 0, &instruction) &&
		    instruction.flow == FLOW_CALL && instruction.length == length)
			return true;
	return false;
}

static bool starts_with(struct reader code, const char *bytes, size_t size)
{
	return reader_left(&code) >= size && memcmp(code.at, bytes, size) == 0;
}

#define STARTS_WITH(code, bytes) starts_with(code, bytes, sizeof(bytes) - 1)

bool instruction_follows_clone(struct reader code)
{
	/* mov $56 (or $435), %eax; syscall */
	return reader_seek(&code, reader_offset(&code) - 7) &&
	       (STARTS_WITH(code, "\xb8\x38\0\0\0\x0f\x05") || STARTS_WITH(code, "\xb8\xb3\x01\0\0\x0f\x05"));
}

bool instruction_returns_from_signal(struct reader code)
{
	/* mov $15, %rax (or %eax); syscall */
	return STARTS_WITH(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") || STARTS_WITH(code, "\xb8\x0f\0\0\0\x0f\x05");
}

bool instruction_ends_context(struct reader code)
{
	/* Perhaps endbr64; mov %rbx, %rsp; mov (%rsp), %rdi */
	return STARTS_WITH(code, "\x48\x89\xdc\x48\x8b\x3c\x24") ||
	       STARTS_WITH(code, "\xf3\x0f\x1e\xfa\x48\x89\xdc\x48\x8b\x3c\x24");
}

#endif

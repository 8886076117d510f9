/* What the files that decode x86-64 share. */
#pragma once

#include <Zydis/Zydis.h>

#include "binary/object/instruction.h"

struct decoded {
	ZydisDecoder decoder;
	ZydisDecoderContext context;
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static inline bool decode_without_operands(const struct reader *code, struct decoded *out)
{
	ZydisDecoderInit(&out->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return reader_left(code) && ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&out->decoder, &out->context, code->at,
									       reader_left(code), &out->instruction));
}

/* Most instructions can do without this, which takes as long again. */
static inline bool decode_operands(struct decoded *decoded)
{
	return ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoded->decoder, &decoded->context, &decoded->instruction,
						       decoded->operands, decoded->instruction.operand_count));
}

static inline uint8_t register_number(ZydisRegister name)
{
	static const uint8_t in_encoding_order[] = { X86_RAX, X86_RCX, X86_RDX, X86_RBX, X86_RSP, X86_RBP,
						     X86_RSI, X86_RDI, X86_R8,	X86_R9,	 X86_R10, X86_R11,
						     X86_R12, X86_R13, X86_R14, X86_R15 };
	if (name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15)
		return in_encoding_order[name - ZYDIS_REGISTER_RAX];
	return name == ZYDIS_REGISTER_RIP ? X86_RIP : NO_REGISTER;
}

static inline uint8_t whole_register_number(ZydisRegister name)
{
	return register_number(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name));
}

#include "binary/object/zydis.h"

enum { MODRM_REGISTER = 3, MODRM_RIP_RELATIVE = 5, OPCODE_JRCXZ = 0xe3, OPCODE_PUSH = 0x50, PREFIX_REX_B = 0x41 };

/* `code` is the low four bits of a conditional jump's opcode. The last of them negates the rest. */
static bool is_taken(unsigned code, unsigned flags)
{
	bool is_less = !(flags & X86_SIGN) != !(flags & X86_OVERFLOW);
	const bool answers[] = {
		flags & X86_OVERFLOW, flags & X86_CARRY,  flags & X86_ZERO, flags & (X86_CARRY | X86_ZERO),
		flags & X86_SIGN,     flags & X86_PARITY, is_less,	    is_less || flags & X86_ZERO,
	};
	return answers[code >> 1] != (code & 1);
}

static void describe_conditional_jump(const ZydisDecodedInstruction *jump, struct instruction *out)
{
	unsigned family = jump->opcode & 0xf0;
	if (family == (jump->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80)) {
		out->condition.kind = CONDITION_FLAGS;
		for (unsigned flags = 0; flags < 2 * X86_OVERFLOW; flags++)
			out->condition.mask |= (uint64_t)is_taken(jump->opcode & 0xf, flags) << flags;
	} else if (jump->opcode == OPCODE_JRCXZ) {
		out->condition = (struct condition){ CONDITION_ZERO, UINT64_MAX,
						     operand_of_register(X86_RCX, jump->address_width / 8) };
	} else {
		return; /* `loop` and `xbegin`, which no compiler uses to leave a function. */
	}
	out->flow = FLOW_JUMP;
}

static void describe_indirect_jump(struct decoded *decoded, struct instruction *out)
{
	out->is_switch = decoded->instruction.attributes & ZYDIS_ATTRIB_HAS_NOTRACK;
	if (out->is_switch || !decode_operands(decoded))
		return;
	const ZydisDecodedOperand *target = &decoded->operands[0];
	struct operand *operand = &out->condition.operand;
	out->flow = FLOW_INDIRECT_JUMP;
	if (target->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		*operand = operand_of_register(register_number(target->reg.value), 8);
		return;
	}
	*operand = operand_of_register(register_number(target->mem.base), 8);
	operand->is_memory = true;
	operand->index = register_number(target->mem.index);
	operand->scale = target->mem.scale;
	operand->displacement = target->mem.disp.value + (operand->base == X86_RIP ? out->size : 0);
	out->is_tail_call = operand->base == X86_RIP;
}

static void describe_flow(struct decoded *decoded, struct instruction *out)
{
	const ZydisDecodedInstruction *instruction = &decoded->instruction;
	if (instruction->raw.imm[0].is_relative)
		out->target = out->address + out->size + instruction->raw.imm[0].value.s;

	if (instruction->mnemonic == ZYDIS_MNEMONIC_RET)
		out->flow = FLOW_RETURN;
	else if (instruction->meta.category == ZYDIS_CATEGORY_COND_BR && instruction->raw.imm[0].is_relative)
		describe_conditional_jump(instruction, out);
	else if (instruction->mnemonic == ZYDIS_MNEMONIC_JMP && instruction->raw.imm[0].is_relative)
		out->flow = FLOW_JUMP;
	else if (instruction->mnemonic == ZYDIS_MNEMONIC_JMP)
		describe_indirect_jump(decoded, out);
}

static void describe_reference(const ZydisDecodedInstruction *instruction, struct instruction *out)
{
	if (instruction->attributes & ZYDIS_ATTRIB_HAS_MODRM && instruction->raw.modrm.mod == 0 &&
	    instruction->raw.modrm.rm == MODRM_RIP_RELATIVE) {
		out->reference = out->address + out->size + instruction->raw.disp.value;
		out->reads_reference = instruction->mnemonic != ZYDIS_MNEMONIC_LEA && !out->is_nop;
	} else if (instruction->mnemonic == ZYDIS_MNEMONIC_MOV && instruction->raw.imm[0].size >= 32) {
		out->reference = instruction->raw.imm[0].value.u;
	}
}

/* Whether it writes no memory, unless that is a global variable and `may_write_global`. */
static bool can_be_passed(struct decoded *decoded, bool may_write_global, uint32_t *integer_registers)
{
	if (!decode_operands(decoded))
		return false;
	for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];
		if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		if (may_write_global && operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    operand->mem.base == ZYDIS_REGISTER_RIP)
			continue;
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
			return false;
		uint8_t number = whole_register_number(operand->reg.value);
		if (number != NO_REGISTER)
			*integer_registers |= 1 << number;
	}
	return true;
}

static bool keeps_result(struct decoded *decoded)
{
	if (!decode_operands(decoded))
		return false;
	for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
		if (whole == ZYDIS_REGISTER_RAX || whole == ZYDIS_REGISTER_RSP ||
		    operand->reg.value == ZYDIS_REGISTER_RIP)
			return false;
	}
	return decoded->instruction.mnemonic != ZYDIS_MNEMONIC_HLT;
}

/* The kernel turns most of these down itself, but only by failing a whole batch of sites. */
static void describe_refusal(struct decoded *decoded, struct instruction *out)
{
	const ZydisDecodedInstruction *instruction = &decoded->instruction;
	if (instruction->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) {
		/* It judges these by their opcode byte alone, as if they were the old instruction of that number. */
		out->refusal = "a vector instruction, which uprobes cannot step safely";
		out->can_be_passed = can_be_passed(decoded, false, &out->changed_registers);
	} else if (instruction->meta.category == ZYDIS_CATEGORY_INTERRUPT ||
		   instruction->mnemonic == ZYDIS_MNEMONIC_HLT) {
		out->refusal = "a trap instruction";
	} else if (instruction->mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
		/* The kernel steps a copy. The next instruction runs there too, and a new thread starts there and dies.
		 */
		out->refusal = "a system call instruction, which uprobes cannot step safely";
	}
	for (size_t i = 0; i < instruction->raw.prefix_count; i++) {
		uint8_t prefix = instruction->raw.prefixes[i].value;
		if (prefix == 0xf0) {
			/* Many functions start by counting their calls so. */
			out->refusal = "uprobes cannot step an instruction with a lock prefix";
			out->can_be_passed = can_be_passed(decoded, true, &out->changed_registers);
		} else if (prefix == 0x26 || prefix == 0x2e || prefix == 0x36 || prefix == 0x3e) {
			out->refusal = "uprobes cannot step an instruction with a segment prefix";
		}
	}
	out->keeps_result = out->refusal && keeps_result(decoded);
}

/* Linux has emulated longer nops only since 6.16, and may then put a call in their place. */
static bool is_emulated(const ZydisDecodedInstruction *instruction, const struct instruction *described)
{
	if (described->refusal || instruction->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE)
		return false;
	if (instruction->mnemonic == ZYDIS_MNEMONIC_PUSH)
		return (instruction->opcode & 0xf8) == OPCODE_PUSH &&
		       (instruction->length == 1 ||
			(instruction->length == 2 && instruction->raw.prefixes[0].value == PREFIX_REX_B));
	if (described->is_nop)
		return instruction->length == 1;
	return (described->is_call && instruction->raw.imm[0].is_relative) ||
	       (described->flow == FLOW_JUMP && described->condition.kind != CONDITION_ZERO);
}

static void describe_role(const ZydisDecodedInstruction *instruction, struct instruction *out)
{
	ZydisInstructionCategory category = instruction->meta.category;
	bool is_two_zeros = instruction->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && !instruction->opcode &&
			    instruction->length == 2 && !instruction->raw.modrm.mod && !instruction->raw.modrm.reg &&
			    !instruction->raw.modrm.rm;
	out->is_call = instruction->mnemonic == ZYDIS_MNEMONIC_CALL;
	out->is_system_call = instruction->mnemonic == ZYDIS_MNEMONIC_SYSCALL;
	out->is_halt = instruction->mnemonic == ZYDIS_MNEMONIC_HLT || instruction->mnemonic == ZYDIS_MNEMONIC_UD1 ||
		       instruction->mnemonic == ZYDIS_MNEMONIC_UD2;
	out->is_atomic =
		instruction->attributes & ZYDIS_ATTRIB_HAS_LOCK ||
		(instruction->mnemonic == ZYDIS_MNEMONIC_XCHG && instruction->attributes & ZYDIS_ATTRIB_HAS_MODRM &&
		 instruction->raw.modrm.mod != MODRM_REGISTER);
	out->is_padding = out->is_nop || instruction->mnemonic == ZYDIS_MNEMONIC_INT3;
	out->is_unlikely = is_two_zeros || category == ZYDIS_CATEGORY_IO || category == ZYDIS_CATEGORY_IOSTRINGOP ||
			   instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
			   (out->flow == FLOW_RETURN && instruction->raw.imm[0].size) ||
			   (instruction->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED && !out->is_halt);
}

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
	instruction_add_effect(out, EFFECT_LOAD, subject, TRACK_SP, 0);
	instruction_add_effect(out, EFFECT_SET, TRACK_SP, TRACK_SP, 8);
}

static void add_move(struct instruction *out, const ZydisDecodedOperand *to, const ZydisDecodedOperand *from)
{
	if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
		instruction_add_effect(out, EFFECT_STORE, track_operand(from), track_base(to), to->mem.disp.value);
	else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
		instruction_add_effect(out, from->mem.type == ZYDIS_MEMOP_TYPE_AGEN ? EFFECT_SET : EFFECT_LOAD,
				       track_operand(to), track_base(from), from->mem.disp.value);
	else
		instruction_add_effect(out, EFFECT_SET, track_operand(to), track_operand(from), 0);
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
		instruction_add_effect(out, EFFECT_STORE, first, TRACK_SP, -8);
		instruction_add_effect(out, EFFECT_SET, TRACK_SP, TRACK_SP, -8);
		return true;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		add_pop(out, first);
		return true;
	case ZYDIS_MNEMONIC_LEAVE:
		instruction_add_effect(out, EFFECT_SET, TRACK_SP, TRACK_FP, 0);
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
		instruction_add_effect(out, EFFECT_SET, first, first,
				       decoded->mnemonic == ZYDIS_MNEMONIC_ADD ? amount : -amount);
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
		instruction_add_effect(out, EFFECT_SET, subject, TRACK_OTHER, 0);
	}
}

static bool describe_effects(struct decoded *decoded, struct instruction *out)
{
	if (out->flow != FLOW_ONWARD || out->is_call)
		return true;
	if (!decode_operands(decoded))
		return false;
	if (!add_exact_effects(&decoded->instruction, decoded->operands, out))
		add_clobbers(&decoded->instruction, decoded->operands, out);
	return true;
}

bool decode_x86(const struct decoder *decoder, struct instruction *out)
{
	struct decoded decoded;
	if (!decode_without_operands(&decoder->code, &decoded))
		return false;
	out->size = decoded.instruction.length;
	out->is_nop = decoded.instruction.mnemonic == ZYDIS_MNEMONIC_NOP;
	describe_flow(&decoded, out);
	describe_role(&decoded.instruction, out);
	describe_reference(&decoded.instruction, out);
	describe_refusal(&decoded, out);
	out->is_emulated = is_emulated(&decoded.instruction, out);
	return !decoder->wants_effects || describe_effects(&decoded, out);
}

#include "binary/object/straight.h"

#include "binary/object/zydis.h"

static const struct operand unknown = { 0 };

void straight_init(struct straight *run, uint64_t start, uint8_t safe_base)
{
	*run = (struct straight){ .start = start, .safe_base = safe_base };
	for (size_t number = 0; number < X86_REGISTERS; number++)
		run->values[number] = operand_of_register(number, 8);
}

static struct operand constant(int64_t value)
{
	struct operand result = operand_of_register(NO_REGISTER, 8);
	result.displacement = value;
	return result;
}

/* Whether it is a sum whose low `size` bytes are right. */
static bool is_sum(struct operand value, int size)
{
	return !value.is_memory && abs(value.size) >= size;
}

/* The low bytes of the value, extended by the sign of `size`. */
static struct operand narrowed(struct operand value, int8_t size)
{
	if (abs(size) <= abs(value.size))
		value.size = size;
	else if (value.size < 0 && size != 8 && size > 0)
		return unknown;
	return value;
}

/* a + b * scale, in `size` bytes. */
static struct operand sum(struct operand a, struct operand b, uint8_t scale, int8_t size)
{
	if (!is_sum(a, size) || !is_sum(b, size) || b.index != NO_REGISTER ||
	    (b.base != NO_REGISTER && a.index != NO_REGISTER))
		return unknown;
	if (b.base != NO_REGISTER) {
		a.index = b.base;
		a.scale = scale;
	}
	a.displacement = (int64_t)((uint64_t)a.displacement + (uint64_t)b.displacement * scale);
	a.size = size;
	return a;
}

static struct operand value_of_register(const struct straight *run, ZydisRegister name)
{
	if (name == ZYDIS_REGISTER_NONE)
		return constant(0);
	const uint8_t number = whole_register_number(name);
	return number == NO_REGISTER || (name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH) ? unknown
												 : run->values[number];
}

/* One instruction on its way through a run. */
struct step {
	const struct straight *before;
	uint64_t end;
	struct decoded decoded;
};

static bool is_thread_local(const ZydisDecodedOperand *memory)
{
	return memory->mem.segment == ZYDIS_REGISTER_FS;
}

static struct operand address_of(const struct step *step, const ZydisDecodedOperand *memory, int8_t size)
{
	if (step->decoded.instruction.address_width != 64 || is_thread_local(memory) ||
	    memory->mem.segment == ZYDIS_REGISTER_GS)
		return unknown;
	struct operand base = memory->mem.base == ZYDIS_REGISTER_RIP
				      ? sum(operand_of_register(X86_RIP, 8),
					    constant((int64_t)(step->end - step->before->start)), 1, 8)
				      : value_of_register(step->before, memory->mem.base);
	base = sum(base, constant(memory->mem.disp.value), 1, size);
	return sum(base, value_of_register(step->before, memory->mem.index), memory->mem.scale, size);
}

static bool is_offset_from(struct operand value, uint8_t base)
{
	return is_sum(value, 8) && value.base == base && value.index == NO_REGISTER;
}

static bool is_on_stack(const struct straight *run, struct operand address)
{
	return is_offset_from(address, X86_RSP) ||
	       (run->safe_base != NO_REGISTER && is_offset_from(address, run->safe_base));
}

/* Only the stack is sure to hold the same when the instruction runs as it did before the run. */
static struct operand loaded(const struct straight *run, struct operand address)
{
	if (run->accesses & ACCESS_STORE || !is_on_stack(run, address))
		return unknown;
	address.is_memory = true;
	return address;
}

static struct operand value_of(const struct step *step, const ZydisDecodedOperand *operand)
{
	switch (operand->type) {
	case ZYDIS_OPERAND_TYPE_REGISTER:
		return value_of_register(step->before, operand->reg.value);
	case ZYDIS_OPERAND_TYPE_MEMORY:
		return loaded(step->before, address_of(step, operand, 8));
	default:
		return constant(operand->imm.value.s);
	}
}

static int8_t size_of(const ZydisDecodedOperand *operand)
{
	return (int8_t)(operand->size / 8);
}

/* What the instruction leaves in its first operand, which is a register of 4 or 8 bytes. */
static struct operand result_of(const struct step *step)
{
	const ZydisDecodedOperand *to = &step->decoded.operands[0], *from = to + 1;
	const int8_t size = size_of(to);
	switch (step->decoded.instruction.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		return narrowed(value_of(step, from), size);
	case ZYDIS_MNEMONIC_MOVZX:
		return narrowed(narrowed(value_of(step, from), size_of(from)), size);
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_CDQE:
		return narrowed(narrowed(value_of(step, from), (int8_t)-size_of(from)), size);
	case ZYDIS_MNEMONIC_LEA:
		return address_of(step, from, size);
	case ZYDIS_MNEMONIC_XOR:
		return from->type == to->type && from->reg.value == to->reg.value ? constant(0) : unknown;
	case ZYDIS_MNEMONIC_ADD:
		return sum(value_of(step, to), value_of(step, from), 1, size);
	case ZYDIS_MNEMONIC_SUB:
		return from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE
			       ? sum(value_of(step, to), constant(-from->imm.value.s), 1, size)
			       : unknown;
	case ZYDIS_MNEMONIC_INC:
		return sum(value_of(step, to), constant(1), 1, size);
	case ZYDIS_MNEMONIC_DEC:
		return sum(value_of(step, to), constant(-1), 1, size);
	case ZYDIS_MNEMONIC_POP:
		return loaded(step->before, step->before->values[X86_RSP]);
	default:
		return unknown;
	}
}

static unsigned access_of(const struct step *step, const ZydisDecodedOperand *memory)
{
	if (memory->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
		return 0;
	const struct operand address = address_of(step, memory, 8);
	const bool stores = memory->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
	if (is_thread_local(memory) || is_on_stack(step->before, address))
		return stores ? ACCESS_STORE : 0;
	if (is_offset_from(address, X86_RIP))
		return stores ? ACCESS_STORE | ACCESS_GLOBAL_STORE : 0;
	return ACCESS_MAY_TRAP | (stores ? ACCESS_STORE | ACCESS_POINTER_STORE : 0);
}

static bool is_quick(const ZydisDecodedInstruction *instruction)
{
	switch (instruction->meta.category) {
	case ZYDIS_CATEGORY_BINARY:
		return instruction->mnemonic != ZYDIS_MNEMONIC_DIV && instruction->mnemonic != ZYDIS_MNEMONIC_IDIV;
	case ZYDIS_CATEGORY_MISC:
		return instruction->mnemonic == ZYDIS_MNEMONIC_LEA || instruction->mnemonic == ZYDIS_MNEMONIC_LEAVE;
	case ZYDIS_CATEGORY_PUSH:
	case ZYDIS_CATEGORY_POP:
		return instruction->operand_width == 64 &&
		       (instruction->mnemonic == ZYDIS_MNEMONIC_PUSH || instruction->mnemonic == ZYDIS_MNEMONIC_POP);
	case ZYDIS_CATEGORY_AVX:
	case ZYDIS_CATEGORY_AVX2:
	case ZYDIS_CATEGORY_BITBYTE:
	case ZYDIS_CATEGORY_BMI1:
	case ZYDIS_CATEGORY_BMI2:
	case ZYDIS_CATEGORY_BROADCAST:
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_CONVERT:
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_LOGICAL_FP:
	case ZYDIS_CATEGORY_ROTATE:
	case ZYDIS_CATEGORY_SEMAPHORE:
	case ZYDIS_CATEGORY_SETCC:
	case ZYDIS_CATEGORY_SHIFT:
	case ZYDIS_CATEGORY_SSE:
		return !(instruction->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED);
	default:
		return false;
	}
}

/* These classes can raise a floating-point exception, if the program has asked for those. */
static bool is_arithmetic(const ZydisDecodedInstruction *instruction)
{
	switch (instruction->meta.exception_class) {
	case ZYDIS_EXCEPTION_CLASS_SSE2:
	case ZYDIS_EXCEPTION_CLASS_SSE3:
	case ZYDIS_EXCEPTION_CLASS_AVX2:
	case ZYDIS_EXCEPTION_CLASS_AVX3:
	case ZYDIS_EXCEPTION_CLASS_E2:
	case ZYDIS_EXCEPTION_CLASS_E3:
		return true;
	default:
		return false;
	}
}

static void move_stack(const struct step *step, struct straight *after)
{
	const struct operand *values = step->before->values;
	const ZydisDecodedOperand *first = &step->decoded.operands[0];
	const ZydisMnemonic mnemonic = step->decoded.instruction.mnemonic;
	const bool pops_sp = first->type == ZYDIS_OPERAND_TYPE_REGISTER && first->reg.value == ZYDIS_REGISTER_RSP;
	if (mnemonic == ZYDIS_MNEMONIC_PUSH)
		after->values[X86_RSP] = sum(values[X86_RSP], constant(-8), 1, 8);
	else if (mnemonic == ZYDIS_MNEMONIC_POP && !pops_sp)
		after->values[X86_RSP] = sum(values[X86_RSP], constant(8), 1, 8);
	else if (mnemonic == ZYDIS_MNEMONIC_LEAVE)
		after->values[X86_RSP] = sum(values[X86_RBP], constant(8), 1, 8);
}

bool straight_add(struct straight *run, uint64_t address, struct reader code)
{
	const struct straight before = *run;
	struct step step = { .before = &before };
	const ZydisDecodedInstruction *instruction = &step.decoded.instruction;
	if (!decode_without_operands(&code, &step.decoded))
		return false;
	if (instruction->mnemonic == ZYDIS_MNEMONIC_NOP || instruction->mnemonic == ZYDIS_MNEMONIC_ENDBR64)
		return true;
	if (!is_quick(instruction) || !decode_operands(&step.decoded))
		return false;
	step.end = address + instruction->length;
	run->accesses |= is_arithmetic(instruction) ? ACCESS_MAY_TRAP : 0;
	for (size_t i = 0; i < instruction->operand_count; i++) {
		const ZydisDecodedOperand *operand = &step.decoded.operands[i];
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			run->accesses |= access_of(&step, operand);
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		if (ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_SEGMENT)
			return false;
		const uint8_t number = whole_register_number(operand->reg.value);
		if (number != NO_REGISTER)
			run->values[number] = !i && size_of(operand) >= 4 ? result_of(&step) : unknown;
	}
	move_stack(&step, run);
	return true;
}

bool straight_offset_from(const struct straight *run, uint8_t number, uint8_t base, int32_t *out)
{
	const struct operand value = run->values[number];
	*out = (int32_t)value.displacement;
	return is_offset_from(value, base) && *out == value.displacement;
}

bool straight_keeps(const struct straight *run, uint8_t number)
{
	int32_t offset;
	return straight_offset_from(run, number, number, &offset) && !offset;
}

bool straight_find_old(const struct straight *run, uint8_t number, struct operand *out)
{
	for (size_t holder = 0; holder < X86_REGISTERS; holder++) {
		int32_t offset;
		if (straight_offset_from(run, holder, number, &offset)) {
			*out = operand_of_register(holder, 8);
			out->displacement = -(int64_t)offset;
			return true;
		}
	}
	return false;
}

bool straight_is_ordinary(struct reader code)
{
	/* Linux 6.18 and later put a call in place of nops of one of these lengths. */
	enum { OLD_CALL_ROOM = 5, CALL_ROOM = 10 };
	struct decoded decoded;
	if (!decode_without_operands(&code, &decoded))
		return false;
	const ZydisDecodedInstruction *instruction = &decoded.instruction;
	switch (instruction->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
		return instruction->opcode_map == ZYDIS_OPCODE_MAP_0F && instruction->length != OLD_CALL_ROOM &&
		       instruction->length < CALL_ROOM;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_LEA:
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_XOR:
		return instruction->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;
	default:
		return false;
	}
}

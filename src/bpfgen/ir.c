#include "bpfgen/ir.h"

#include "base/text.h"

void ir_init(struct ir_function *ir)
{
	*ir = (struct ir_function){ 0 };
	VEC_PUSH(&ir->registers, IR_NUMBER);
	VEC_PUSH(&ir->registers, IR_POINTER);
}

void ir_deinit(struct ir_function *ir)
{
	vec_deinit(&ir->instructions);
	vec_deinit(&ir->registers);
	vec_deinit(&ir->labels);
}

static void emit(struct ir_function *ir, struct ir_instruction instruction)
{
	if (ir->unreachable)
		return;
	VEC_PUSH(&ir->instructions, instruction);
	if (instruction.opcode == IR_LINKED)
		ir->linked = instruction;
	else if (instruction.opcode == IR_LABEL || instruction.opcode == IR_CALL)
		ir->linked.name = NULL;
}

static struct ir_value new_register(struct ir_function *ir, enum ir_class class)
{
	VEC_PUSH(&ir->registers, class);
	return (struct ir_value){ .reg = ir->registers.count - 1 };
}

static struct ir_value define(struct ir_function *ir, enum ir_class class, struct ir_instruction instruction)
{
	struct ir_value result = new_register(ir, class);
	instruction.result = result.reg;
	emit(ir, instruction);
	return result;
}

#define INSTRUCTION(...) ((struct ir_instruction){ __VA_ARGS__ })
#define ONE(a) .operand_count = 1, .operands = { a }
#define TWO(a, b) .operand_count = 2, .operands = { a, b }

struct ir_value ir_variable(struct ir_function *ir)
{
	return new_register(ir, IR_MERGED);
}

struct ir_value ir_unknown_variable(struct ir_function *ir)
{
	return new_register(ir, IR_NUMBER);
}

void ir_assign(struct ir_function *ir, struct ir_value variable, struct ir_value value)
{
	emit(ir, INSTRUCTION(IR_MOVE, .result = variable.reg, ONE(value)));
}

struct ir_value ir_input(struct ir_function *ir)
{
	return define(ir, IR_NUMBER, INSTRUCTION(IR_INPUT));
}

struct ir_value ir_context(struct ir_function *ir)
{
	return define(ir, IR_POINTER, INSTRUCTION(IR_CONTEXT));
}

/* As BPF computes it. */
static uint64_t fold(enum ir_operator operation, uint64_t a, uint64_t b)
{
	switch (operation) {
	case IR_ADD:
		return a + b;
	case IR_SUB:
		return a - b;
	case IR_MUL:
		return a * b;
	case IR_UDIV:
		return b ? a / b : 0;
	case IR_UMOD:
		return b ? a % b : a;
	case IR_AND:
		return a & b;
	case IR_OR:
		return a | b;
	case IR_XOR:
		return a ^ b;
	case IR_SHL:
		return a << (b & 63);
	case IR_SHR:
		return a >> (b & 63);
	case IR_SAR:
		return (int64_t)a >> (b & 63);
	}
	return 0;
}

static bool is_identity(enum ir_operator operation, int64_t b)
{
	if (operation == IR_MUL || operation == IR_UDIV)
		return b == 1;
	return operation == IR_AND ? b == -1 : operation != IR_UMOD && b == 0;
}

struct ir_value ir_binary(struct ir_function *ir, enum ir_operator operation, struct ir_value a, struct ir_value b)
{
	if (ir_is_constant(b)) {
		if (operation == IR_SHL || operation == IR_SHR || operation == IR_SAR)
			b.constant &= 63;
		if (ir_is_constant(a))
			return ir_constant(fold(operation, a.constant, b.constant));
		if (is_identity(operation, b.constant))
			return a;
	}
	enum ir_class class = ir->registers.items[a.reg] == IR_POINTER ? IR_POINTER : IR_NUMBER;
	return define(ir, class, INSTRUCTION(IR_BINARY, .operation = operation, TWO(a, b)));
}

struct ir_value ir_add_constant(struct ir_function *ir, struct ir_value a, int64_t constant)
{
	return ir_binary(ir, IR_ADD, a, ir_constant(constant));
}

/* The last instruction, if that is what made the value. */
static const struct ir_instruction *fresh_definition(const struct ir_function *ir, struct ir_value value)
{
	const struct ir_instruction *last = ir->instructions.count ? VEC_LAST(&ir->instructions) : NULL;
	return last && !ir_is_constant(value) && last->result == value.reg ? last : NULL;
}

/* D converts at every turn, mostly what has just been loaded or converted. A load extends with zeros. */
static bool is_extended(const struct ir_function *ir, struct ir_value value, unsigned size, bool is_signed)
{
	const struct ir_instruction *last = fresh_definition(ir, value);
	if (!last || (last->opcode != IR_EXTEND && last->opcode != IR_LOAD))
		return false;
	return last->is_signed == is_signed ? last->size <= size : is_signed && last->size < size;
}

struct ir_value ir_extend(struct ir_function *ir, struct ir_value value, unsigned size, bool is_signed)
{
	if (size >= 8 || is_extended(ir, value, size, is_signed))
		return value;
	unsigned unused = 64 - 8 * size;
	if (ir_is_constant(value))
		return ir_constant(fold(is_signed ? IR_SAR : IR_SHR, fold(IR_SHL, value.constant, unused), unused));
	return define(ir, IR_NUMBER, INSTRUCTION(IR_EXTEND, .size = size, .is_signed = is_signed, ONE(value)));
}

struct ir_value ir_swap(struct ir_function *ir, struct ir_value value, unsigned size)
{
	return define(ir, IR_NUMBER, INSTRUCTION(IR_SWAP, .size = size, ONE(value)));
}

struct ir_value ir_load(struct ir_function *ir, struct ir_value pointer, int32_t offset, unsigned size)
{
	return define(ir, IR_NUMBER, INSTRUCTION(IR_LOAD, .offset = offset, .size = size, ONE(pointer)));
}

void ir_store(struct ir_function *ir, struct ir_value pointer, int32_t offset, unsigned size, struct ir_value value)
{
	emit(ir, INSTRUCTION(IR_STORE, .offset = offset, .size = size, TWO(pointer, value)));
}

struct ir_value ir_linked(struct ir_function *ir, enum ir_class class, const char *name, int32_t offset)
{
	if (ir->linked.name && text_equal(ir->linked.name, name) && ir->linked.offset == offset)
		return (struct ir_value){ .reg = ir->linked.result };
	return define(ir, class, INSTRUCTION(IR_LINKED, .name = name, .offset = offset));
}

struct ir_value ir_index(struct ir_function *ir, const char *name, const char *mask, struct ir_value offset)
{
	return define(ir, IR_POINTER, INSTRUCTION(IR_INDEX, .name = name, .mask = mask, ONE(offset)));
}

static struct ir_value call(struct ir_function *ir, enum ir_class class, struct ir_instruction instruction,
			    const struct ir_arguments *arguments)
{
	instruction.operand_count = arguments->count;
	for (size_t i = 0; i < arguments->count; i++)
		instruction.operands[i] = arguments->values[i];
	return define(ir, class, instruction);
}

struct ir_value ir_call(struct ir_function *ir, const char *name, struct ir_arguments arguments)
{
	return call(ir, IR_NUMBER, INSTRUCTION(IR_CALL, .name = name), &arguments);
}

struct ir_value ir_helper(struct ir_function *ir, enum ir_class class, int helper, struct ir_arguments arguments)
{
	return call(ir, class, INSTRUCTION(IR_CALL, .offset = helper), &arguments);
}

ir_label ir_new_label(struct ir_function *ir)
{
	VEC_PUSH(&ir->labels, { .facts = ~0U });
	return ir->labels.count - 1;
}

static bool holds(enum ir_condition condition, int64_t a, int64_t b)
{
	bool negated = condition & 1;
	switch (condition & ~1U) {
	case IR_ULT:
		return ((uint64_t)a < (uint64_t)b) != negated;
	case IR_UGT:
		return ((uint64_t)a > (uint64_t)b) != negated;
	case IR_SLT:
		return (a < b) != negated;
	case IR_SGT:
		return (a > b) != negated;
	default:
		return (a == b) != negated;
	}
}

static void emit_jump(struct ir_function *ir, struct ir_instruction instruction)
{
	if (ir->unreachable)
		return;
	ir->labels.items[instruction.label].is_used = true;
	ir->labels.items[instruction.label].facts &= ir->facts;
	emit(ir, instruction);
}

void ir_branch(struct ir_function *ir, enum ir_condition condition, struct ir_value a, struct ir_value b,
	       ir_label label)
{
	if (!ir_is_constant(a) || !ir_is_constant(b))
		emit_jump(ir, INSTRUCTION(IR_BRANCH, .condition = condition, .size = 8, .label = label, TWO(a, b)));
	else if (holds(condition, a.constant, b.constant))
		ir_jump(ir, label);
}

void ir_jump(struct ir_function *ir, ir_label label)
{
	emit_jump(ir, INSTRUCTION(IR_JUMP, .label = label));
	ir->unreachable = true;
}

void ir_place(struct ir_function *ir, ir_label label)
{
	if (!ir->labels.items[label].is_used)
		return;
	ir->facts = ir->labels.items[label].facts & (ir->unreachable ? ~0U : ir->facts);
	const struct ir_instruction *last = VEC_LAST(&ir->instructions);
	if (last->opcode == IR_JUMP && last->label == label)
		ir->instructions.count--;
	ir->unreachable = false;
	emit(ir, INSTRUCTION(IR_LABEL, .label = label));
}

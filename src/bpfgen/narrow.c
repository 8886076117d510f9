/*
 * D's int is kept sign-extended in a 64-bit register, which takes two instructions after each load and each sum. Most
 * such values are only compared, or stored as an int again. Every use comes after its definition, so one pass from the
 * end learns how many bytes of each register are needed.
 */
#include "bpfgen/narrow.h"

enum { INT_SIZE = 4, WHOLE = 8 };

static bool is_int(const bool *holds_int, struct ir_value value)
{
	return ir_is_constant(value) ? value.constant == (int32_t)value.constant : holds_int[value.reg];
}

/* Sign extension keeps the order of numbers, both signed and unsigned. */
static void narrow_branches(struct ir_function *ir)
{
	AUTO_FREE bool *holds_int = xcalloc(ir->registers.count, sizeof(*holds_int));
	VEC_FOR (instruction, &ir->instructions) {
		if (instruction->opcode == IR_EXTEND)
			holds_int[instruction->result] = instruction->is_signed && instruction->size == INT_SIZE;
		else if (instruction->opcode == IR_BRANCH && is_int(holds_int, instruction->operands[0]) &&
			 is_int(holds_int, instruction->operands[1]))
			instruction->size = INT_SIZE;
	}
}

/* Whether the low bytes of the result depend on the low bytes of the operands alone. */
static bool carries_upward(enum ir_operator operation)
{
	return operation == IR_ADD || operation == IR_SUB || operation == IR_MUL || operation == IR_AND ||
	       operation == IR_OR || operation == IR_XOR;
}

static uint8_t bytes_used(const struct ir_function *ir, const struct ir_instruction *instruction, size_t operand,
			  uint8_t result_needed)
{
	switch (instruction->opcode) {
	case IR_STORE:
		return operand == 1 ? instruction->size : WHOLE;
	case IR_BRANCH:
		return instruction->size;
	case IR_EXTEND:
		return MIN(instruction->size, result_needed);
	case IR_BINARY:
		return carries_upward(instruction->operation) && ir->registers.items[instruction->result] == IR_NUMBER
			       ? result_needed
			       : WHOLE;
	default:
		return WHOLE;
	}
}

void ir_narrow(struct ir_function *ir)
{
	narrow_branches(ir);
	AUTO_FREE uint8_t *needed = xcalloc(ir->registers.count, sizeof(*needed));
	for (size_t i = ir->instructions.count; i--;) {
		struct ir_instruction *instruction = &ir->instructions.items[i];
		for (size_t j = 0; j < instruction->operand_count; j++) {
			uint8_t used = bytes_used(ir, instruction, j, needed[instruction->result]);
			uint8_t *most = &needed[instruction->operands[j].reg];
			*most = MAX(*most, used);
		}
		if (instruction->opcode == IR_EXTEND && needed[instruction->result] <= instruction->size)
			instruction->opcode = IR_MOVE;
	}
}

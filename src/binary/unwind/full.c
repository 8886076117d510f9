#include "binary/unwind/full.h"

#include <dwarf.h>

/* An expression can branch backwards, so its length does not bound its work. */
enum { MAX_OPERATIONS = 1000 };

struct machine {
	const struct full_frame *frame;
	struct reader code;
	uint64_t stack[64];
	size_t depth;
};

static bool frame_register(const struct full_frame *frame, uint64_t number, uint64_t *out)
{
	if (number >= UNWIND_REGISTERS || !(frame->known >> number & 1))
		return false;
	*out = frame->registers.value[number];
	return true;
}

static bool push(struct machine *machine, uint64_t value)
{
	if (machine->depth == ARRAY_LEN(machine->stack))
		return false;
	machine->stack[machine->depth++] = value;
	return true;
}

static bool pop(struct machine *machine, uint64_t *out)
{
	if (!machine->depth)
		return false;
	*out = machine->stack[--machine->depth];
	return true;
}

static bool pick(struct machine *machine, size_t from_top)
{
	return from_top < machine->depth && push(machine, machine->stack[machine->depth - 1 - from_top]);
}

static bool push_register(struct machine *machine, uint64_t number)
{
	uint64_t value;
	int64_t offset;
	return frame_register(machine->frame, number, &value) && read_sleb128(&machine->code, &offset) &&
	       push(machine, value + offset);
}

/* DW_OP_const1u to DW_OP_const8s come in pairs of one size. */
static bool push_constant(struct machine *machine, unsigned form)
{
	size_t size = (size_t)1 << form / 2;
	uint64_t value = 0, sign = form % 2 ? (uint64_t)1 << (8 * size - 1) : 0;
	return read_bytes(&machine->code, size, &value) && push(machine, (value ^ sign) - sign);
}

static bool dereference(struct machine *machine, uint8_t size)
{
	uint64_t address, value;
	return size && size <= 8 && pop(machine, &address) &&
	       machine->frame->read(machine->frame->context, address, &value) &&
	       push(machine, value & UINT64_MAX >> (64 - 8 * size));
}

static bool jump(struct machine *machine, bool taken)
{
	uint16_t distance;
	return read_u16(&machine->code, &distance) &&
	       (!taken || reader_seek(&machine->code, reader_offset(&machine->code) + (int16_t)distance));
}

static bool run_binary(struct machine *machine, uint8_t operation)
{
	uint64_t a, b;
	if (!pop(machine, &b) || !pop(machine, &a))
		return false;
	switch (operation) {
	case DW_OP_swap:
		return push(machine, b) && push(machine, a);
	case DW_OP_and:
		return push(machine, a & b);
	case DW_OP_or:
		return push(machine, a | b);
	case DW_OP_xor:
		return push(machine, a ^ b);
	case DW_OP_plus:
		return push(machine, a + b);
	case DW_OP_minus:
		return push(machine, a - b);
	case DW_OP_mul:
		return push(machine, a * b);
	case DW_OP_div:
		return b && push(machine, b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b));
	case DW_OP_mod:
		return b && push(machine, a % b);
	case DW_OP_shl:
		return push(machine, b < 64 ? a << b : 0);
	case DW_OP_shr:
		return push(machine, b < 64 ? a >> b : 0);
	case DW_OP_shra:
		return push(machine, (int64_t)a >> MIN(b, 63));
	case DW_OP_eq:
	case DW_OP_ne:
		return push(machine, (a == b) == (operation == DW_OP_eq));
	case DW_OP_lt:
	case DW_OP_ge:
		return push(machine, ((int64_t)a < (int64_t)b) == (operation == DW_OP_lt));
	case DW_OP_gt:
	case DW_OP_le:
		return push(machine, ((int64_t)a > (int64_t)b) == (operation == DW_OP_gt));
	default:
		return false;
	}
}

static bool run_operation(struct machine *machine, uint8_t operation)
{
	struct reader *code = &machine->code;
	uint64_t a, b, c;
	uint8_t byte;
	switch (operation) {
	case DW_OP_nop:
		return true;
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(machine, operation - DW_OP_lit0);
	case DW_OP_const1u ... DW_OP_const8s:
		return push_constant(machine, operation - DW_OP_const1u);
	case DW_OP_constu:
		return read_uleb128(code, &a) && push(machine, a);
	case DW_OP_consts:
		return read_sleb128(code, (int64_t *)&a) && push(machine, a);
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(machine, operation - DW_OP_breg0);
	case DW_OP_bregx:
		return read_uleb128(code, &a) && push_register(machine, a);
	case DW_OP_deref:
		return dereference(machine, 8);
	case DW_OP_deref_size:
		return read_u8(code, &byte) && dereference(machine, byte);
	case DW_OP_dup:
	case DW_OP_over:
		return pick(machine, operation == DW_OP_over);
	case DW_OP_pick:
		return read_u8(code, &byte) && pick(machine, byte);
	case DW_OP_drop:
		return pop(machine, &a);
	case DW_OP_rot:
		return pop(machine, &a) && pop(machine, &b) && pop(machine, &c) && push(machine, a) &&
		       push(machine, c) && push(machine, b);
	case DW_OP_abs:
		return pop(machine, &a) && push(machine, (int64_t)a < 0 ? -a : a);
	case DW_OP_neg:
		return pop(machine, &a) && push(machine, -a);
	case DW_OP_not:
		return pop(machine, &a) && push(machine, ~a);
	case DW_OP_plus_uconst:
		return pop(machine, &a) && read_uleb128(code, &b) && push(machine, a + b);
	case DW_OP_skip:
		return jump(machine, true);
	case DW_OP_bra:
		return pop(machine, &a) && jump(machine, a != 0);
	default:
		return run_binary(machine, operation);
	}
}

/* A register's expression starts with the CFA on its stack. The CFA's own starts with nothing. */
static bool evaluate(const struct cfi_function *function, const struct full_frame *frame, uint32_t expression,
		     const uint64_t *cfa, uint64_t *out)
{
	struct machine machine = { .frame = frame };
	if (!cfi_expression(function->section, expression, &machine.code) || (cfa && !push(&machine, *cfa)))
		return false;
	uint8_t operation;
	for (int count = 0; read_u8(&machine.code, &operation); count++)
		if (count == MAX_OPERATIONS || !run_operation(&machine, operation))
			return false;
	return pop(&machine, out);
}

static bool find_cfa(const struct cfi_function *function, const struct full_frame *frame, uint64_t *out)
{
	if (function->row.cfa_expression)
		return evaluate(function, frame, function->row.cfa_expression, NULL, out);
	if (!frame_register(frame, function->row.cfa_register, out))
		return false;
	*out += function->row.cfa_offset;
	return true;
}

static bool recover(const struct cfi_function *function, const struct full_frame *frame, uint64_t cfa, unsigned number,
		    uint64_t *out)
{
	struct cfi_register rule = function->row.registers[number];
	uint64_t slot = cfa + rule.value;
	switch (rule.how) {
	case CFI_SAME:
		*out = cfa + cfi_uncounted_bytes(function);
		return number == UNWIND_SP || frame_register(frame, number, out);
	case CFI_IS_OFFSET:
		*out = slot;
		return true;
	case CFI_IN_REGISTER:
		return frame_register(frame, rule.value, out);
	case CFI_IS_EXPRESSION:
		return evaluate(function, frame, rule.value, &cfa, out);
	case CFI_AT_EXPRESSION:
		if (!evaluate(function, frame, rule.value, &cfa, &slot))
			return false;
		/* fall through */
	case CFI_AT_OFFSET:
		/* As in the compact step: a slot below sp that cannot be read has been popped. */
		return frame->read(frame->context, slot, out) ||
		       (slot < frame->registers.value[UNWIND_SP] && frame_register(frame, number, out));
	default:
		return false;
	}
}

bool full_step(const struct cfi_function *function, struct full_frame *frame)
{
	uint64_t cfa, ra_register = function->common->ra_register;
	if (!find_cfa(function, frame, &cfa))
		return false;
	struct full_frame caller = *frame;
	caller.known = 0;
	for (unsigned number = 0; number < UNWIND_REGISTERS; number++)
		if (recover(function, frame, cfa, number, &caller.registers.value[number]))
			caller.known |= (uint64_t)1 << number;
	if (!(caller.known >> UNWIND_SP & 1) ||
	    !frame_register(&caller, ra_register, &caller.registers.value[UNWIND_PC]))
		return false;
	*frame = caller;
	return true;
}

/* Subroutines on numbers. */
#include "d/builtin/builtins.h"
#include "d/compile/lower.h"

/* Of a device number, as the kernel keeps it. */
enum { MINOR_BITS = 20 };

static struct ir_value only_argument(struct lowerer *lowerer, const struct expr *call)
{
	return lower_value(lowerer, call->call.arguments.items[0]);
}

static struct operand lower_byte_order(struct lowerer *lowerer, const struct expr *call)
{
	return operand_of(ir_swap(lowerer->ir, only_argument(lowerer, call), type_size(call->type)));
}

static struct operand lower_major(struct lowerer *lowerer, const struct expr *call)
{
	return operand_of(ir_binary(lowerer->ir, IR_SHR, only_argument(lowerer, call), ir_constant(MINOR_BITS)));
}

static struct operand lower_minor(struct lowerer *lowerer, const struct expr *call)
{
	return operand_of(
		ir_binary(lowerer->ir, IR_AND, only_argument(lowerer, call), ir_constant((1 << MINOR_BITS) - 1)));
}

/* Never negative, so that `rand() % n` is not. */
static struct operand lower_rand(struct lowerer *lowerer, UNUSED const struct expr *call)
{
	struct ir_value bits = ir_helper(lowerer->ir, IR_NUMBER, BPF_FUNC_get_prandom_u32, IR_NO_ARGUMENTS);
	return operand_of(ir_binary(lowerer->ir, IR_AND, bits, ir_constant(INT32_MAX)));
}

const struct builtin builtin_numbers[] = {
	SUBROUTINE("htons", "uint16_t(uint16_t)", .lower = lower_byte_order),
	SUBROUTINE("htonl", "uint32_t(uint32_t)", .lower = lower_byte_order),
	SUBROUTINE("htonll", "uint64_t(uint64_t)", .lower = lower_byte_order),
	SUBROUTINE("ntohs", "uint16_t(uint16_t)", .lower = lower_byte_order),
	SUBROUTINE("ntohl", "uint32_t(uint32_t)", .lower = lower_byte_order),
	SUBROUTINE("ntohll", "uint64_t(uint64_t)", .lower = lower_byte_order),
	SUBROUTINE("getmajor", "uint32_t(uint32_t)", .lower = lower_major),
	SUBROUTINE("getminor", "uint32_t(uint32_t)", .lower = lower_minor),
	SUBROUTINE("rand", "int()", .lower = lower_rand),
	SUBROUTINE("speculation", "int()", "speculation_new"),
	{ "lost", BUILTIN_SUBROUTINE, "uint64_t()", .flags = BUILTIN_UNRESERVED, .lowering = LOWERING("d_lost") },
	{ 0 },
};

/* Calls of built-ins, and the faults that they and other operations can raise. */
#include "d/compile/lower.h"

struct ir_value firing_offset(struct lowerer *lowerer)
{
	return ir_load(lowerer->ir, IR_FRAME, FIRING(offset), 4);
}

struct ir_value lower_probe_argument(struct lowerer *lowerer, unsigned index)
{
	lowerer->clause->arguments_used |= 1U << index;
	return ir_load(lowerer->ir, IR_FRAME, FIRING(arg) + 8 * (int32_t)index, 8);
}

struct ir_value lower_context(struct lowerer *lowerer)
{
	lowerer->clause->uses_context = true;
	return ir_context(lowerer->ir);
}

void check_fault(struct lowerer *lowerer)
{
	struct ir_function *ir = lowerer->ir;
	ir_store(ir, IR_FRAME, FIRING(fault.action), 4, ir_constant(lowerer->action_number));
	ir_branch(ir, IR_NE, ir_load(ir, IR_FRAME, FIRING(fault.kind), 4), ir_constant(0), lowerer->fault);
}

void require(struct lowerer *lowerer, enum ir_condition condition, struct ir_value a, struct ir_value b,
	     enum fault_kind kind, struct ir_value fault_value)
{
	struct ir_function *ir = lowerer->ir;
	ir_label holds = ir_new_label(ir);
	ir_branch(ir, condition, a, b, holds);
	ir_store(ir, IR_FRAME, FIRING(fault.kind), 4, ir_constant(kind));
	ir_store(ir, IR_FRAME, FIRING(fault.action), 4, ir_constant(lowerer->action_number));
	ir_store(ir, IR_FRAME, FIRING(fault.value), 8, fault_value);
	ir_jump(ir, lowerer->fault);
	ir_place(ir, holds);
}

struct operand lower_runtime_call(struct lowerer *lowerer, const struct expr *call)
{
	const struct lowering *lowering = call->call.builtin->lowering;
	bool has_leader = lowering->flags & (LOWER_FIRING | LOWER_FAULTS | LOWER_TASK);
	bool has_room = !fits_register(call->type);
	struct operand result = { .location =
					  has_room ? new_temporary_for(lowerer, call->type) : (struct reference){ 0 } };
	uint64_t top = lowerer->temporaries_top;

	/* What comes first is computed last, since it need not be kept while the arguments are. */
	struct ir_arguments arguments = { .count = has_leader + has_room };
	const struct expr_list *given = &call->call.arguments;
	for (size_t i = 0; i < given->count; i++) {
		struct operand operand =
			lower_before(lowerer, given->items[i], given->items + i + 1, given->count - i - 1);
		arguments.values[arguments.count++] = argument_of(lowerer, given->items[i]->type, operand);
	}
	if (given->count < lowering->parameter_count)
		arguments.values[arguments.count++] = ir_constant(lowering->fallback);
	if (has_leader)
		arguments.values[0] = lowering->flags & LOWER_TASK ? ir_load(lowerer->ir, IR_FRAME, FIRING(task), 8)
								   : firing_offset(lowerer);
	if (has_room)
		arguments.values[has_leader] = offset_of(lowerer, result.location);

	result.value = wrap(lowerer, call->type, ir_call(lowerer->ir, lowering->function, arguments));
	if (lowering->flags & LOWER_FAULTS)
		check_fault(lowerer);
	release_temporaries(lowerer, top);
	return result;
}

struct operand lower_helper_call(struct lowerer *lowerer, const struct expr *call)
{
	return operand_of(ir_helper(lowerer->ir, IR_NUMBER, (int)parameter_of(call), IR_NO_ARGUMENTS));
}

struct operand lower_call(struct lowerer *lowerer, const struct expr *call)
{
	const struct lowering *lowering = call->call.builtin->lowering;
	return lowering->lower ? lowering->lower(lowerer, call) : lower_runtime_call(lowerer, call);
}

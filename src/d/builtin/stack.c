/* Stacks, and addresses that the consumer is to name. */
#include "d/builtin/action.h"
#include "d/builtin/builtins.h"
#include "d/compile/lower.h"

enum { KERNEL, USER };

/* Only the current task's stack can be walked. A probe about another gets one marked as cut, or else 0. */
static struct operand call_for_current_task(struct lowerer *lowerer, const struct expr *call,
					    const struct ir_value *frames)
{
	struct ir_function *ir = lowerer->ir;
	struct ir_value result = ir_variable(ir);
	ir_label is_current = ir_new_label(ir);
	ir_label done = ir_new_label(ir);
	ir_branch(ir, IR_EQ, ir_load(ir, IR_FRAME, FIRING(task), 8), ir_constant(0), is_current);
	ir_assign(ir, result, frames ? ir_call(ir, "stack_of_other_task", IR_NO_ARGUMENTS) : ir_constant(0));
	ir_jump(ir, done);
	ir_place(ir, is_current);

	struct ir_arguments arguments = IR_NO_ARGUMENTS;
	if (parameter_of(call) == KERNEL) {
		arguments.values[arguments.count++] = lower_context(lowerer);
	} else {
		arguments.values[arguments.count++] = ir_load(ir, IR_FRAME, FIRING(frame_pc), 8);
		arguments.values[arguments.count++] = ir_load(ir, IR_FRAME, FIRING(frame_sp), 8);
		lowerer->clause->uses_stacks = true;
	}
	if (frames)
		arguments.values[arguments.count++] = *frames;
	ir_assign(ir, result, ir_call(ir, call->call.builtin->lowering->function, arguments));
	ir_place(ir, done);
	return operand_of(result);
}

static struct operand lower_stack(struct lowerer *lowerer, const struct expr *call)
{
	const struct d_options *options = lowerer->options;
	uint64_t wanted = call->call.arguments.count ? call->call.arguments.items[0]->integer : 0;
	uint64_t usual = parameter_of(call) == USER ? options->ustackframes : options->stackframes;
	struct ir_value frames = ir_constant((int64_t)(wanted ? wanted : usual));
	lowerer->script->limits_stacks |= wanted != 0;
	if (parameter_of(call) == USER)
		lowerer->script->deepest_ustack = MAX(lowerer->script->deepest_ustack, frames.constant);
	return call_for_current_task(lowerer, call, &frames);
}

static struct operand lower_stack_fact(struct lowerer *lowerer, const struct expr *call)
{
	return call_for_current_task(lowerer, call, NULL);
}

static struct operand lower_kernel_address(struct lowerer *lowerer, const struct expr *call)
{
	return lower_expression(lowerer, call->call.arguments.items[0]);
}

static struct operand lower_user_address(struct lowerer *lowerer, const struct expr *call)
{
	struct reference pair = new_temporary_for(lowerer, call->type);
	struct ir_value address = lower_value(lowerer, call->call.arguments.items[0]);
	lowerer->clause->uses_stacks = true;
	store_bytes(lowerer, displaced(pair, 8), 8, address);
	store_bytes(lowerer, pair, 8, ir_call(lowerer->ir, "stack_space", IR_ARGUMENTS(address)));
	return operand_at(pair);
}

#define STACK(name, signature, check, function, side)                                                                  \
	{                                                                                                              \
		name, BUILTIN_SUBROUTINE, signature, check,                                                            \
			.lowering = LOWERING(function, .lower = lower_stack, .parameter = side)                        \
	}

const struct builtin builtin_stacks[] = {
	STACK("stack", "_stack(...)", check_stack, "stack_kernel", KERNEL),
	STACK("ustack", "_ustack(...)", check_ustack, "stack_user", USER),
	STACK("jstack", "_ustack(...)", check_ustack, "stack_user", USER),
	VARIABLE("stackdepth", "uint32_t", "stack_kernel_depth", .lower = lower_stack_fact, .parameter = KERNEL),
	VARIABLE("caller", "uintptr_t", "stack_kernel_caller", .lower = lower_stack_fact, .parameter = KERNEL),
	VARIABLE("ustackdepth", "uint32_t", "stack_user_depth", .lower = lower_stack_fact, .parameter = USER),
	VARIABLE("ucaller", "uint64_t", "stack_user_caller", .lower = lower_stack_fact, .parameter = USER),
	SUBROUTINE("func", "_symbol(uintptr_t)", .lower = lower_kernel_address),
	SUBROUTINE("sym", "_symbol(uintptr_t)", .lower = lower_kernel_address),
	SUBROUTINE("mod", "_module(uintptr_t)", .lower = lower_kernel_address),
	SUBROUTINE("ufunc", "_usymbol(uintptr_t)", .lower = lower_user_address),
	SUBROUTINE("usym", "_usymbol(uintptr_t)", .lower = lower_user_address),
	SUBROUTINE("umod", "_umodule(uintptr_t)", .lower = lower_user_address),
	SUBROUTINE("uaddr", "_uaddr(uintptr_t)", .lower = lower_user_address),
	{ 0 },
};

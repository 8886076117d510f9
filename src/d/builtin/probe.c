/* Variables that describe the probe and its firing. */
#include "d/builtin/builtins.h"
#include "d/compile/lower.h"

static struct operand lower_arg(struct lowerer *lowerer, const struct expr *call)
{
	return operand_of(lower_probe_argument(lowerer, parameter_of(call)));
}

/* A member of the firing, by its offset. */
static struct operand lower_field(struct lowerer *lowerer, const struct expr *call)
{
	return operand_of(ir_load(lowerer->ir, IR_FRAME, (int32_t)parameter_of(call), 4));
}

static struct operand lower_id(struct lowerer *lowerer, UNUSED const struct expr *call)
{
	struct ir_function *ir = lowerer->ir;
	struct ir_value row = ir_index(ir, "sites", "sites_mask", ir_load(ir, IR_FRAME, FIRING(site), 4));
	return operand_of(ir_load(ir, row, offsetof(struct site_row, probe_id), 4));
}

static struct operand lower_name(struct lowerer *lowerer, const struct expr *call)
{
	struct reference name = new_temporary_for(lowerer, call->type);
	ir_call(lowerer->ir, "probe_name",
		IR_ARGUMENTS(firing_offset(lowerer), offset_of(lowerer, name), ir_constant(parameter_of(call))));
	return operand_at(name);
}

/* As firing_timestamp() does, without its call. */
static struct operand lower_timestamp(struct lowerer *lowerer, UNUSED const struct expr *call)
{
	struct ir_function *ir = lowerer->ir;
	if (!(ir->facts & FACT_TIMESTAMP)) {
		ir_label is_set = ir_new_label(ir);
		ir_branch(ir, IR_NE, ir_load(ir, IR_FRAME, FIRING(timestamp), 8), ir_constant(0), is_set);
		ir_store(ir, IR_FRAME, FIRING(timestamp), 8,
			 ir_helper(ir, IR_NUMBER, BPF_FUNC_ktime_get_ns, IR_NO_ARGUMENTS));
		ir_place(ir, is_set);
		ir->facts |= FACT_TIMESTAMP;
	}
	return operand_of(ir_load(ir, IR_FRAME, FIRING(timestamp), 8));
}

/* Linux has no interrupt priority levels, so all code runs at DTrace's lowest. */
static struct operand lower_ipl(UNUSED struct lowerer *lowerer, UNUSED const struct expr *call)
{
	return operand_of(ir_constant(0));
}

#define ARG(n) VARIABLE("arg" #n, "int64_t", .lower = lower_arg, .parameter = n)

const struct builtin builtin_probe_variables[] = {
	ARG(0),
	ARG(1),
	ARG(2),
	ARG(3),
	ARG(4),
	ARG(5),
	ARG(6),
	ARG(7),
	ARG(8),
	ARG(9),
	ARG(10),
	ARG(11),
	VARIABLE("errno", "int", .lower = lower_field, .parameter = FIRING(error_number)),
	{ "pausetime", BUILTIN_VARIABLE, "uint64_t", .flags = BUILTIN_UNRESERVED,
	  .lowering = LOWERING(.function = "firing_pause_time", .flags = LOWER_FIRING) },
	VARIABLE("epid", "uint_t", .lower = lower_field, .parameter = FIRING(epid)),
	VARIABLE("id", "uint_t", .lower = lower_id),
	VARIABLE("probeprov", "string", .lower = lower_name, .parameter = NAME_PROVIDER),
	VARIABLE("probemod", "string", .lower = lower_name, .parameter = NAME_MODULE),
	VARIABLE("probefunc", "string", .lower = lower_name, .parameter = NAME_FUNCTION),
	VARIABLE("probename", "string", .lower = lower_name, .parameter = NAME_NAME),
	VARIABLE("cpu", "int", .lower = lower_helper_call, .parameter = BPF_FUNC_get_smp_processor_id),
	VARIABLE("ipl", "uint_t", .lower = lower_ipl),
	VARIABLE("timestamp", "uint64_t", .lower = lower_timestamp),
	VARIABLE("walltimestamp", "int64_t", "firing_wall_timestamp", LOWER_FIRING),
	{ 0 },
};

/* Built-ins about the kernel's objects. Those that start with __ are for the library in dlib/. */
#include <stdio.h>
#include <string.h>

#include "d/builtin/builtins.h"
#include "d/compile/lower.h"

static struct operand lower_page_size(UNUSED struct lowerer *lowerer, UNUSED const struct expr *call)
{
	return operand_of(ir_constant(sysconf(_SC_PAGESIZE)));
}

enum { FIRST_KERNEL_ERROR = 512, ERROR_COUNT = 532, ERROR_NAME_SIZE = 24 };

static const char *name_of_error(int number)
{
	/* The C library does not know these, but a tracer sees them. */
	static const char *const kernel_errors[ERROR_COUNT - FIRST_KERNEL_ERROR] = {
		"ERESTARTSYS", "ERESTARTNOINTR",	"ERESTARTNOHAND",
		"ENOIOCTLCMD", "ERESTART_RESTARTBLOCK", [12] = "ENOTSUPP",
	};
	return number >= FIRST_KERNEL_ERROR ? kernel_errors[number - FIRST_KERNEL_ERROR]
	       : number			    ? strerrorname_np(number)
					    : NULL;
}

/* A row of a table among the literals, which is "" for a number with no name. */
static struct operand lower_error_name(struct lowerer *lowerer, const struct expr *call)
{
	char names[ERROR_COUNT][ERROR_NAME_SIZE] = { 0 };
	for (int number = 0; number < ERROR_COUNT; number++)
		snprintf(names[number], MIN(ERROR_NAME_SIZE, lowerer->strsize), "%s", name_of_error(number) ?: "");
	struct ir_function *ir = lowerer->ir;
	struct ir_value row = ir_variable(ir);
	ir_label is_within = ir_new_label(ir);
	ir_assign(ir, row, lower_value(lowerer, call->call.arguments.items[0]));
	ir_branch(ir, IR_ULT, row, ir_constant(ERROR_COUNT), is_within);
	ir_assign(ir, row, ir_constant(0));
	ir_place(ir, is_within);
	struct reference name = constant_location(lowerer, names, sizeof(names));
	name.base = ir_binary(ir, IR_MUL, row, ir_constant(ERROR_NAME_SIZE));
	return operand_at(name);
}

const struct builtin builtin_kernel[] = {
	SUBROUTINE("d_path", "string(struct path *)", "d_path", LOWER_FAULTS),
	VARIABLE("execargs", "string", "d_execargs", LOWER_TASK),
	VARIABLE("uregs", "uint64_t[uint32_t]", "d_uregs", LOWER_FAULTS),
	SUBROUTINE("__dentry_path", "string(void *, void *, void *)", "dentry_path"),
	SUBROUTINE("__error_name", "string(int)", .lower = lower_error_name),
	USER_READER("__message_bytes", "size_t(uintptr_t, size_t)", "message_bytes", LOWER_FAULTS),
	USER_READER("__messages_bytes", "size_t(uintptr_t, size_t)", "messages_bytes", LOWER_FAULTS),
	VARIABLE("__page_size", "size_t", .lower = lower_page_size),
	SUBROUTINE("__pid_number", "pid_t(void *)", "pid_number"),
	SUBROUTINE("__task_arguments", "string(void *)", "task_arguments"),
	{ 0 },
};

/* Built-ins about the kernel's objects. Those that start with __ are for the library in dlib/. */
#include "d/builtin/builtins.h"
#include "d/compile/lower.h"

static struct operand lower_page_size(UNUSED struct lowerer *lowerer, UNUSED const struct expr *call)
{
	return operand_of(ir_constant(sysconf(_SC_PAGESIZE)));
}

const struct builtin builtin_kernel[] = {
	SUBROUTINE("d_path", "string(struct path *)", "d_path", LOWER_FAULTS),
	VARIABLE("execargs", "string", "d_execargs", LOWER_TASK),
	VARIABLE("uregs", "uint64_t[uint32_t]", "d_uregs", LOWER_FAULTS),
	SUBROUTINE("__dentry_path", "string(void *, void *, void *)", "dentry_path"),
	VARIABLE("__page_size", "size_t", .lower = lower_page_size),
	SUBROUTINE("__pid_number", "pid_t(void *)", "pid_number"),
	SUBROUTINE("__task_arguments", "string(void *)", "task_arguments"),
	{ 0 },
};

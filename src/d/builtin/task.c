/* Variables that describe the task that the probe is about. */
#include "d/builtin/builtins.h"
#include "d/compile/lower.h"

const struct builtin builtin_task_variables[] = {
	VARIABLE("pid", "pid_t", "task_pid", LOWER_TASK),
	VARIABLE("ppid", "pid_t", "task_ppid", LOWER_TASK),
	VARIABLE("tid", "pid_t", "task_tid", LOWER_TASK),
	VARIABLE("uid", "uid_t", "task_uid", LOWER_TASK),
	VARIABLE("gid", "gid_t", "task_gid", LOWER_TASK),
	VARIABLE("execname", "string", "task_execname", LOWER_TASK | LOWER_PACKS),
	VARIABLE("curthread", "struct task_struct *", "task_address", LOWER_TASK),
	VARIABLE("vtimestamp", "uint64_t", "task_cpu_time", LOWER_TASK),
	SUBROUTINE("progenyof", "int(pid_t)", "task_is_progeny", LOWER_TASK),
	{ 0 },
};

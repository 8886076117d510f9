/* These run at every system call of every process, so a call that no clause wants must leave at once. */
#include "provider/syscall.h"

#include "abi/syscall.h"
#include "d/firing.h"

INLINE u64 site_of(u64 number)
{
	return number < SYSCALL_SITE_UNKNOWN ? number : SYSCALL_SITE_UNKNOWN;
}

INLINE bool may_fire(u64 number)
{
	return CONSTANT(site_count) > SYSCALL_SITE_32BIT || site_row(site_of(number));
}

INLINE void add_kinds(struct firing *firing, u64 site)
{
	const struct site_row *row = CONSTANT(uses_args) >> SYSCALL_KINDS_ARG & 1 ? site_row(site) : NULL;
	if (row)
		firing->arg[SYSCALL_KINDS_ARG] = *(const u64 *)site_data(row);
}

int syscall_entry(struct bpf_raw_tracepoint_args *ctx)
{
	u64 number = ctx->args[1];
	if (!may_fire(number))
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	bool is_32bit = syscall_is_32bit(task);
	u64 site = is_32bit ? SYSCALL_SITE_32BIT : site_of(number);
	struct firing *firing = firing_begin(site);
	if (!firing)
		return 0;
	if (CONSTANT(uses_args)) {
		syscall_read_arguments(task, is_32bit, firing->arg);
		firing->arg[SYSCALL_NUMBER_ARG] = number;
	}
	add_kinds(firing, site);
	firing_run(ctx, firing);
	return 0;
}

int syscall_return(struct bpf_raw_tracepoint_args *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	s64 number = user_registers(task)->syscall_number;
	/* rt_sigreturn does not return: it restores other registers, and wipes its number. */
	if (!may_fire(number) || number == -1)
		return 0;

	u64 site = syscall_was_32bit(task, number) ? SYSCALL_SITE_32BIT : site_of(number);
	struct firing *firing = firing_begin(site);
	if (!firing)
		return 0;
	s64 result = ctx->args[1];
	if (syscall_failed(result)) {
		firing->error_number = -result;
		result = -1;
	}
	firing->arg[0] = firing->arg[1] = result;
	firing->arg[SYSCALL_NUMBER_ARG] = number;
	add_kinds(firing, site);
	firing_run(ctx, firing);
	return 0;
}

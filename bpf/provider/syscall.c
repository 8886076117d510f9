/* These run at every system call of every process, so a call that no clause wants must leave at once. */
#include "provider/syscall.h"

#include "abi/syscall.h"
#include "d/claim.h"

INLINE bool has_nameless_sites(void)
{
	return CONSTANT(site_count) > SYSCALL_SITE_UNKNOWN;
}

/* Without the sites for nameless calls, a number that is too large has no row. */
INLINE bool may_fire(u64 number)
{
	return has_nameless_sites() || site_row(number);
}

/* For a call that may fire. */
INLINE struct firing *begin(struct task_struct *task, u64 number, bool is_32bit)
{
	u64 site = number;
	if (has_nameless_sites()) {
		site = is_32bit ? SYSCALL_SITE_32BIT : at_most(number, SYSCALL_SITE_UNKNOWN);
		if (!site_row(site))
			return NULL;
	} else if (is_32bit) {
		return NULL;
	}
	u64 offset = is_wanted(task, 0) ? claim_frame() : 0;
	if (!offset)
		return NULL;
	struct firing *firing = firing_at(offset);
	prepare_frame(firing, site, 0);
	const struct site_row *row = CONSTANT(uses_args) >> SYSCALL_KINDS_ARG & 1 ? site_row(site) : NULL;
	if (row)
		firing->arg[SYSCALL_KINDS_ARG] = *(const u64 *)site_data(row);
	return firing;
}

int syscall_entry(struct bpf_raw_tracepoint_args *ctx)
{
	u64 number = ctx->args[1];
	if (!may_fire(number))
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	bool is_32bit = syscall_is_32bit(task);
	struct firing *firing = begin(task, number, is_32bit);
	if (!firing)
		return 0;
	if (SETTING(uses_args)) {
		syscall_read_arguments(task, is_32bit, firing->arg);
		firing->arg[SYSCALL_NUMBER_ARG] = number;
	}
	firing_run(ctx, firing);
	return 0;
}

int syscall_return(struct bpf_raw_tracepoint_args *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	s64 number = user_registers(task)->syscall_number;
	/* rt_sigreturn does not return: it restores other registers, and wipes its number. */
	if (!may_fire(number) || (has_nameless_sites() && number == -1))
		return 0;

	struct firing *firing = begin(task, number, syscall_was_32bit(task, number));
	if (!firing)
		return 0;
	s64 result = ctx->args[1];
	if (syscall_failed(result)) {
		firing->error_number = -result;
		result = -1;
	}
	if (SETTING(uses_args)) {
		firing->arg[0] = firing->arg[1] = result;
		firing->arg[SYSCALL_NUMBER_ARG] = number;
	}
	firing_run(ctx, firing);
	return 0;
}

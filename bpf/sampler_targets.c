/* The programs of `dowse flame` that keep the set of its targets. */
#include "sampler.h"

INLINE u64 pid_of(u64 task)
{
	return stack_task_id(KERNEL_MEMBER(u64, task, task_struct, group_leader));
}

/*
 * A task that has been reaped runs on for a moment, with no ids but the kernel's own. So in any other namespace they
 * are remembered, below the rest of the kernel's tid.
 */
NOINLINE u64 sample_ids(u64 task)
{
	u64 own_tid = KERNEL_MEMBER(u32, task, task_struct, pid), tag = own_tid / REMEMBERED_IDS;
	if (!SHARED->pid_level)
		return process_of(task) << 32 | own_tid;
	volatile u64 *entry = &SAMPLER->ids[pinned(own_tid) % REMEMBERED_IDS];
	u64 pid = pid_of(task), tid = stack_task_id(task);
	if (KERNEL_MEMBER(u64, task, task_struct, thread_pid)) {
		*entry = (tag << PID_BITS | pid) << PID_BITS | tid;
		return pid << 32 | tid;
	}
	u64 remembered = *entry;
	if (remembered >> 2 * PID_BITS != tag)
		return 0;
	return (remembered >> PID_BITS) % PID_LIMIT << 32 | remembered % PID_LIMIT;
}

INLINE void set_target(u64 process, bool is_wanted)
{
	u64 bit = 1ULL << process % 64;
	if (is_wanted)
		__sync_fetch_and_or(target_word(process), bit);
	else if (is_target(process))
		__sync_fetch_and_and(target_word(process), ~bit);
}

/* task_newtask(child), before the child first runs. A pid's bit is settled as it is given out, not as it is freed. */
u64 sample_creating(const struct bpf_raw_tracepoint_args *context)
{
	u64 child = context->args[0], process = process_of(child), parent = current_process();
	if (CONSTANT(sampler_filters) && process != parent)
		set_target(process, CONSTANT(sampler_follows_children) && is_target(parent));
	if (is_target(process)) {
		/* They are remembered now, in case it is first sampled in its last moment. */
		sample_ids(child);
		note_change(child, THREAD_CREATED);
	}
	return 0;
}

/* sched_process_exec. Until then the command's process is a copy of dowse. */
u64 sample_executing(UNUSED void *context)
{
	u64 task = bpf_get_current_task();
	if (!SAMPLER->held_pid || sample_ids(task) >> 32 != SAMPLER->held_pid)
		return 0;
	SAMPLER->held_pid = 0;
	set_target(current_process(), true);
	sample_charge(task);
	note_change(task, THREAD_SCHEDULED);
	return 0;
}

/* An iterator over tasks. It adds the named process and the targets' children, and writes the pid of each. */
u64 sample_adopting(const volatile struct task_iteration *context)
{
	struct task_struct *task = context->task;
	if (!task)
		return 0;
	u64 address = address_of(task), process = process_of(address);
	u64 parent = process_of(KERNEL_MEMBER(u64, address, task_struct, real_parent));
	u32 pid = sample_ids(address) >> 32;
	bool is_wanted = pid == SAMPLER->named_pid ||
			 (CONSTANT(sampler_follows_children) && is_target(parent) && process != current_process());
	/* If there is no room to write, the kernel comes back with the same task. */
	if (pid && is_wanted && !is_target(process) && bpf_seq_write(context->meta->file, &pid, sizeof(pid)) == 0)
		set_target(process, true);
	return 0;
}

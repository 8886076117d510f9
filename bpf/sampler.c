/* The programs of `dowse flame` that take stacks. */
#include "sampler.h"
#include "stack/uprobes.h"

/* A perf event's context starts with the registers that it interrupted. */
INLINE bool is_in_kernel(const volatile struct saved_registers *registers)
{
#ifdef UNWIND_X86_64
	return (s64)registers->ip < 0;
#else
	return (s64)registers->pc < 0;
#endif
}

/* The end of the ring is kept for changes of state: without its stack, a wait still has its time. */
INLINE bool has_room(void)
{
	return !CONSTANT(sampler_times_waits) ||
	       bpf_ringbuf_query(MAP(stack_ring), BPF_RB_AVAIL_DATA) < CONSTANT(stack_ring_size) / 8 * 7;
}

/* Puts the kernel's frames after the user's, and returns the number of both. */
INLINE u64 add_kernel_frames(void *context, struct stack_scratch *scratch, bool has_any)
{
	u64 count = at_most(scratch->header.id ? 0 : scratch->count, CONSTANT(stack_capacity) - MAX_KERNEL_FRAMES);
	long size = has_any ? bpf_get_stack(context, &scratch->frames[count], 8 * MAX_KERNEL_FRAMES, 0) : 0;
	scratch->sample.kernel_count = size > 0 ? (u64)size / 8 : 0;
	return count + scratch->sample.kernel_count;
}

/* The stack is the current task's, and the action is about `subject`. */
INLINE bool send_stack(void *context, enum thread_action action, u64 subject, bool has_kernel_frames)
{
	u64 time = bpf_ktime_get_ns(), slot = has_room() ? stack_claim() : NO_SLOT;
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return false;
	if (action == THREAD_WAKING_FROM_OUTSIDE || is_exiting(bpf_get_current_task_btf()))
		scratch->header.id = scratch->header.cut = scratch->count = 0;
	else
		stack_walk_sample(slot, CONSTANT(sampler_depth));

	struct sample_header *sample = &scratch->sample;
	u64 task = bpf_get_current_task();
	describe_thread(sample, task, SHARED->pid_level ? sample_ids(task) : bpf_get_current_pid_tgid(), action);
	sample->task = subject;
	scratch->header.slot = slot;
	scratch->header.pid = sample->pid;
	scratch->header.time = sample->time = time;
	u64 count = add_kernel_frames(context, scratch, has_kernel_frames), flags = stack_wakeup(false);
	u64 size = sizeof(*sample) + sizeof(scratch->header) + frames_size(count);
	bool is_sent = bpf_ringbuf_output(MAP(stack_ring), sample, size, flags) == 0;
	sample->earlier_cost_ns = bpf_ktime_get_ns() - time;
	stack_release(scratch);
	return is_sent;
}

/* On a CPU's clock. */
u64 sample_running(void *context)
{
	if (!is_target(current_process()))
		return 0;
	sample_charge(bpf_get_current_task());
	this_account()->samples++;
	if (!send_stack(context, THREAD_SAMPLED, bpf_get_current_task(), is_in_kernel(context)))
		__sync_fetch_and_add(&SHARED->lost_samples, 1);
	return 0;
}

/*
 * On perf's event for context switches, whose kernel stack has none of a tracepoint's frames. A stack that is not sent
 * needs no count, as its wait is then marked as cut.
 */
u64 sample_leaving(void *context)
{
	if (is_target(current_process()) && !SAMPLER->gap_at &&
	    TYPED_MEMBER(u32, bpf_get_current_task_btf(), task_struct, __state) != TASK_DEAD)
		send_stack(context, THREAD_LEAVING, bpf_get_current_task(), is_in_kernel(context));
	return 0;
}

/* sched_waking(task), which runs as the waker. sched_wakeup can run later, on the CPU that the task is given. */
u64 sample_waking(struct bpf_raw_tracepoint_args *context)
{
	if (is_target(process_of(context->args[0])) && !SAMPLER->gap_at)
		send_stack(context, is_target(current_process()) ? THREAD_WAKING : THREAD_WAKING_FROM_OUTSIDE,
			   context->args[0], true);
	return 0;
}

/* An iterator over tasks. A thread that sleeps or runs from start to end is never seen in a switch. */
u64 sample_finding(const volatile struct task_iteration *context)
{
	struct task_struct *task = context->task;
	if (!task || !is_target(TYPED_MEMBER(u32, task, task_struct, tgid)))
		return 0;
	u32 state = TYPED_MEMBER(u32, task, task_struct, __state);
	if (state == TASK_DEAD)
		return 0;
	struct found_thread *out = &SAMPLER->found;
	u64 address = address_of(task);
	bool is_on_cpu = TYPED_MEMBER(u8, task, task_struct, on_cpu);
	describe_thread(&out->header, address, sample_ids(address),
			is_on_cpu		? THREAD_SCHEDULED
			: state == TASK_RUNNING ? THREAD_PREEMPTED
						: THREAD_BLOCKED);
	out->header.cpu = TYPED_MEMBER(u32, task, task_struct, thread_info.cpu);
	out->has_user_stack = has_user_stack(task) && !is_exiting(task);
	out->is_32_bit = !stack_read_registers(&out->registers, task);
	read_uprobe_state(&out->uprobes, address);
	out->kernel_size = is_on_cpu ? 0 : bpf_get_task_stack(task, out->kernel, sizeof(out->kernel), 0);
	bpf_seq_write(context->meta->file, out, sizeof(*out));
	return 0;
}

/* The programs of `dowse flame` that follow the scheduler: for the CPU time that it charges, and for threads' states.
 */
#include "sampler.h"

/* The kernel's figure is exact at a switch. Otherwise it is from the last tick, which can be a second ago. */
NOINLINE u64 sample_charge(u64 task)
{
	struct cpu_account *account = this_account();
	u64 task_ns = KERNEL_MEMBER(u64, task, task_struct, se.sum_exec_runtime);
	if (account->task == task && account->task_ns != task_ns) {
		account->charged_ns += task_ns - account->task_ns;
		account->charged_samples = account->samples;
	}
	account->task = task;
	account->task_ns = task_ns;
	return 0;
}

/* dowse runs this on each CPU at the start and at the end, for the threads that are running then. */
u64 sample_charging(UNUSED void *context)
{
	if (is_target(current_process()))
		sample_charge(bpf_get_current_task());
	return 0;
}

NOINLINE u64 sample_send_change(u64 task, u64 action)
{
	u64 ids = sample_ids(task);
	/* With no ids, the task is outside dowse's namespace, or has been reaped and forgotten. */
	if (!ids && action != THREAD_EXITED)
		return 0;
	struct sample_header change = { .time = bpf_ktime_get_ns() };
	describe_thread(&change, task, ids, action);
	if (!SAMPLER->gap_at &&
	    bpf_ringbuf_output(MAP(stack_ring), &change, sizeof(change), stack_wakeup(false)) != 0 &&
	    CONSTANT(sampler_times_waits))
		SAMPLER->gap_at = change.time;
	if (SAMPLER->gap_at && action == THREAD_SCHEDULED)
		__sync_fetch_and_add(&SAMPLER->lost_waits, 1);
	return 0;
}

/* A task that is preempted on its way to sleep stays runnable, whatever its state says. */
INLINE enum thread_action way_of_leaving(bool is_preempted)
{
	u32 state = TYPED_MEMBER(u32, bpf_get_current_task_btf(), task_struct, __state);
	if (is_preempted || state == TASK_RUNNING)
		return THREAD_PREEMPTED;
	return state == TASK_DEAD ? THREAD_EXITED : THREAD_BLOCKED;
}

/*
 * A clock cannot find a thread at the ends of its turn. The kernel can charge it from its waking, while its CPU is
 * still idle or another task's, and a timer that is due as it leaves goes off in the next task. Each time that the most
 * which this can hide comes to a period, the thread that is leaving stands for it, so each gets its share.
 */
INLINE void note_hidden_time(struct cpu_account *account, u64 task)
{
	enum { MOST_HIDDEN_NS = 100000 };
	account->hidden_ns += at_most(account->task_ns - account->arrived_with_ns, MOST_HIDDEN_NS);
	if (account->hidden_ns < CONSTANT(sampler_period))
		return;
	account->hidden_ns %= CONSTANT(sampler_period);
	sample_send_change(task, THREAD_HIDDEN);
}

/* sched_switch(preempt, prev, next), which runs as the outgoing task. */
u64 sample_switching(const struct bpf_raw_tracepoint_args *context)
{
	u64 previous = context->args[1], next = context->args[2];
	if (is_target(current_process())) {
		sample_charge(previous);
		this_account()->task = 0;
		if (CONSTANT(sampler_times_waits))
			sample_send_change(previous, way_of_leaving(context->args[0]));
		else
			note_hidden_time(this_account(), previous);
	}
	if (is_target(process_of(next))) {
		sample_charge(next);
		this_account()->arrived_with_ns = this_account()->task_ns;
		note_change(next, THREAD_SCHEDULED);
	}
	return 0;
}

/* sched_wakeup(task) */
u64 sample_woken(const struct bpf_raw_tracepoint_args *context)
{
	if (is_target(process_of(context->args[0])))
		sample_send_change(context->args[0], THREAD_WOKEN);
	return 0;
}

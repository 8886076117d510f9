/* The probes of a task that has just got a CPU. src/trace/provider/switch_in.c chooses the entry function. */
#include "provider/fire.h"

/* `subject` is 0 if `task` is already the current one. */
INLINE void switched_in(void *ctx, u64 task, u64 subject)
{
	/* A task that has never left a CPU is about to run its first instruction. */
	if ((enabled(SITE_START) || enabled(SITE_LWP_START)) && !KERNEL_MEMBER(u64, task, task_struct, nvcsw) &&
	    !KERNEL_MEMBER(u64, task, task_struct, nivcsw)) {
		if (is_first_thread(task))
			fire_for(ctx, SITE_START, subject, 0, 0, 0);
		fire_for(ctx, SITE_LWP_START, subject, 0, 0, 0);
	}
	fire_for(ctx, SITE_ON_CPU, subject, 0, 0, 0);
}

/* sched_exit_tp(bool is_switch) */
int switch_in_tracepoint(struct bpf_raw_tracepoint_args *ctx)
{
	if (ctx->args[0])
		switched_in(ctx, bpf_get_current_task(), 0);
	return 0;
}

int switch_in_kprobe(void *ctx)
{
	switched_in(ctx, bpf_get_current_task(), 0);
	return 0;
}

/* sched_switch(preempt, prev, next) */
int switch_in_early(struct bpf_raw_tracepoint_args *ctx)
{
	switched_in(ctx, ctx->args[2], ctx->args[2]);
	return 0;
}

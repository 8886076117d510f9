/* What the programs of `dowse flame` share. They run for every task on every CPU, so each starts with is_target(). */
#pragma once

#include "stack/parts.h"
#include "stack/registers.h"

#define SAMPLER MAP_VALUE(struct sampler_shared, sampler_shared)

enum { TASK_RUNNING = 0, TASK_DEAD = 0x80 };

/*
 * Processes are known by the kernel's own pids. A task has those in every namespace, and to its last instruction, which
 * comes after it has given up the others.
 */
INLINE u64 current_process(void)
{
	return bpf_get_current_pid_tgid() >> 32;
}

INLINE u64 process_of(u64 task)
{
	return KERNEL_MEMBER(u32, task, task_struct, tgid);
}

INLINE u64 *target_word(u64 process)
{
	return &SAMPLER->targets[pinned(process / 64) % (PID_LIMIT / 64)];
}

/* 0 is the idle task. */
INLINE bool is_target(u64 process)
{
	return CONSTANT(sampler_filters) ? *target_word(process) >> process % 64 & 1 : process != 0;
}

INLINE struct cpu_account *this_account(void)
{
	return &SAMPLER->cpus[at_most(bpf_get_smp_processor_id(), CONSTANT(sampler_last_cpu))];
}

/* What a thread's memory holds once it has begun to exit is no longer its stack: whoever joins it may reuse that. */
INLINE bool is_exiting(struct task_struct *task)
{
	enum { PF_EXITING = 4 };
	return TYPED_MEMBER(u32, task, task_struct, flags) & PF_EXITING;
}

/* sampler_targets.c: the pid above the tid, as dowse sees them. */
u64 sample_ids(u64 task);

/* sampler_switch.c */
/* Brings this CPU's account up to date with the target that is running. */
u64 sample_charge(u64 task);
/* Sends an action that has no stack. */
u64 sample_send_change(u64 task, u64 action);

INLINE void note_change(u64 task, enum thread_action action)
{
	if (CONSTANT(sampler_times_waits))
		sample_send_change(task, action);
}

INLINE void describe_thread(struct sample_header *out, u64 task, u64 ids, enum thread_action action)
{
	out->type = RECORD_SAMPLE;
	out->action = action;
	out->cpu = bpf_get_smp_processor_id();
	out->pid = ids >> 32;
	out->tid = ids;
	out->task = task;
	bpf_probe_read_kernel(out->thread_name, sizeof(out->thread_name),
			      (void *)(task + KERNEL_OFFSET(task_struct, comm)));
}

/* The context of an iterator over tasks. */
struct task_iteration {
	struct {
		struct seq_file *file;
	} * meta;
	struct task_struct *task;
};

/* Through memory, so that the verifier forgets that it is a pointer. */
INLINE u64 address_of(struct task_struct *task)
{
	volatile u64 *word = &SAMPLER->found.header.task;
	*word = (u64)task;
	return *word;
}

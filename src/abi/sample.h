/* What the programs of bpf/sampler*.c share with user space. */
#pragma once

#include "abi/uprobes.h"

enum { THREAD_NAME_SIZE = 16 };

enum thread_action {
	/* These four come with a stack. */
	THREAD_SAMPLED,
	THREAD_LEAVING, /* Follows THREAD_PREEMPTED or THREAD_BLOCKED. */
	/*
	 * Comes before THREAD_WOKEN, and perhaps before THREAD_BLOCKED. Only `task` is the thread that is woken: the
	 * rest is of the one that has the CPU.
	 */
	THREAD_WAKING,
	THREAD_WAKING_FROM_OUTSIDE, /* The same, where that one is no target. It has no user frames. */

	THREAD_CREATED,
	THREAD_WOKEN,
	THREAD_SCHEDULED,
	THREAD_PREEMPTED,
	THREAD_BLOCKED,
	THREAD_EXITED,

	THREAD_HIDDEN, /* Stands for a period of CPU time that switches may have hidden from the clocks. */
};

/*
 * If the action has a stack, a stack_header follows, then the user frames unless they went as a late copy, and then the
 * kernel's addresses. So user space keeps nothing from one sample for the next.
 */
struct sample_header {
	uint16_t type;
	uint8_t action; /* An enum thread_action. */
	uint8_t kernel_count;
	uint32_t cpu;
	uint32_t pid; /* In dowse's namespace, and 0 outside it. */
	uint32_t tid;
	uint64_t task; /* Tells the thread from all others that live. Its id does not: an exec can change that. */
	uint64_t time;
	uint64_t earlier_cost_ns; /* The time that this slot's last sample took, up to its sending. */
	char thread_name[THREAD_NAME_SIZE];
};

/* A thread that was there when sampling began. Its action is the one that would have led to its state. */
struct found_thread {
	struct sample_header header;
	uint32_t has_user_stack;
	uint32_t is_32_bit;
	struct unwind_registers registers;
	struct uprobe_state uprobes;
	int64_t kernel_size; /* In bytes. */
	uint64_t kernel[127];
};

/* What the kernel has charged to the targets on one CPU. It fills a cache line. */
struct cpu_account {
	uint64_t charged_ns;
	uint64_t task;	  /* The target that is running, or 0. */
	uint64_t task_ns; /* Its CPU time, as far as that is in `charged_ns`. */
	uint64_t samples;
	uint64_t charged_samples; /* Those whose time is known to be in `charged_ns`, which can lag. */
	uint64_t arrived_with_ns; /* The task's CPU time when it got the CPU. */
	uint64_t hidden_ns;	  /* See note_hidden_time(). */
	uint64_t padding;
};

enum { PID_BITS = 22, PID_LIMIT = 1 << PID_BITS, REMEMBERED_IDS = 1 << 14 };

/* Mapped into user space. Pids are those of dowse's namespace, unless they are said to be the kernel's own. */
struct sampler_shared {
	uint32_t held_pid;  /* Becomes a target at its exec. */
	uint32_t named_pid; /* Becomes one in sample_adopting(). */
	/* When a change of state found the ring full. No more are sent until user space has cleared this. */
	uint64_t gap_at;
	uint64_t lost_waits;
	uint64_t padding[5];

	uint64_t targets[PID_LIMIT / 64]; /* A bit for each of the kernel's own pids. */
	uint64_t ids[REMEMBERED_IDS];	  /* See sample_ids(). */
	struct found_thread found;	  /* Too large for BPF's stack. */
	_Alignas(64) struct cpu_account cpus[];
};

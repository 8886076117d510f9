/* What /proc tells of processes and threads, without stopping them. */
#pragma once

#include <sys/types.h>

#include "abi/sample.h"
#include "system/kernel/perf_event.h"

/* Fails if /proc is missing, or is that of another pid namespace, where our pids would name strangers. */
MUST_USE struct error *proc_check(void);

void list_processes(struct int_list *out);
void list_children(pid_t pid, struct int_list *out);
void list_children_of_thread(pid_t pid, pid_t tid, struct int_list *out);
/* The id that was last given to a new process or thread. */
pid_t latest_pid(void);

/* The number after `label`, such as "TracerPid", in the thread's status. 0 if it is gone. */
uint64_t status_number(pid_t tid, const char *label, int base);
/* The process that a thread is part of, or 0 if it is gone. */
pid_t thread_process(pid_t tid);
/* A thread's id in its own pid namespace, or 0 if it is gone. */
pid_t innermost_tid(pid_t tid);
/* From the vector that the kernel gave the program, by its AT_ type. 0 if there is none. */
uint64_t auxiliary_value(pid_t pid, uint64_t wanted);

struct thread_status {
	char name[THREAD_NAME_SIZE];
	bool is_running; /* Or waiting for a CPU. */
	bool is_stopped;
	bool is_exiting;
	bool handles_sigchld;
	int cpu;	      /* On which it last ran. */
	uint64_t cpu_ns;      /* Only to the clock tick, which is 10 ms. */
	uint64_t stack_start; /* An exec changes it. */
};

/* False if the thread is gone. */
MUST_USE bool thread_status_read(pid_t pid, pid_t tid, struct thread_status *out);
/* The thread's CPU time, which is exact while it is stopped. Fails on a kernel without CONFIG_SCHED_INFO. */
MUST_USE bool thread_cpu_time(pid_t pid, pid_t tid, uint64_t *out);
/* False if the thread is running, or has gone. */
MUST_USE bool thread_sleeps_at(pid_t pid, pid_t tid, uint64_t *sp, uint64_t *pc);
/* That of all its threads, past and present. Fails once the process has been reaped. */
MUST_USE bool process_cpu_time(pid_t pid, uint64_t *out);
/* On the real-time clock, rounded down to a clock tick. 0 if it has gone. */
uint64_t process_start_ns(pid_t pid);
/* By this much the CPU time of a thread that is running can lag. */
uint64_t kernel_tick_ns(void);

struct process_status {
	char name[THREAD_NAME_SIZE];
	pid_t parent;
	bool is_reaped;	      /* Its parent has taken over its CPU time, and it is about to go. */
	uint64_t children_ns; /* The CPU time of the descendants that have been waited for. To the clock tick. */
};

/* False if the process is gone. */
MUST_USE bool process_status_read(pid_t pid, struct process_status *out);

/* A live thread is one that has not begun to exit. */
bool is_live_thread(pid_t pid, pid_t tid);
bool has_live_thread(pid_t pid);

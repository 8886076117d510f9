/* A process's tasks end with it, and with its program. */
#include "provider/async_table.h"

enum { SIGNAL_GROUP_EXIT = 4 };

/* Only its thread knows of a drop, so one that was cut short is kept, under a key that no thread has. */
INLINE void forget_thread(void)
{
	const u64 key = bpf_get_current_task();
	struct task_thread *thread = thread_by_key(key);
	if (!thread)
		return;
	u64 id = 0;
#pragma unroll
	for (u64 i = 0; i < MOST_NESTED_POLLS; i++) {
		if (i < thread->depth && thread->polls[i].is_drop)
			id = thread->polls[i].identity.id;
	}
	if (id)
		bpf_map_update_elem(MAP(async_threads), &id, thread, BPF_ANY);
	bpf_map_delete_elem(MAP(async_threads), &key);
}

INLINE void end_process(bool is_gone)
{
	const u32 pid = task_pid(0);
	const u32 *serial = bpf_map_lookup_elem(MAP(async_serials), &pid);
	struct task_process *process = serial ? bpf_map_lookup_elem(MAP(async_processes), serial) : NULL;
	if (process && !process->ended_at)
		process->ended_at = bpf_ktime_get_ns();
	if (serial && is_gone)
		bpf_map_delete_elem(MAP(async_serials), &pid);
}

/* sched_process_exit. The last thread can take long to free the memory, so the first to go tells the time. */
int async_thread_exits(UNUSED void *ctx)
{
	const u64 signal = KERNEL_MEMBER(u64, bpf_get_current_task(), task_struct, signal);
	const bool is_last = !KERNEL_MEMBER(u32, signal, signal_struct, live);
	forget_thread();
	if (is_last || KERNEL_MEMBER(u32, signal, signal_struct, flags) & SIGNAL_GROUP_EXIT)
		end_process(is_last);
	return 0;
}

/* sched_process_exec */
int async_process_execs(UNUSED void *ctx)
{
	forget_thread();
	end_process(true);
	return 0;
}

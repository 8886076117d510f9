/* Claiming a scratch frame: see scratch.c. An entry function that cannot spare a call has this inline. */
#pragma once

#include "d/d.h"

u64 claim_other_frame(u64 cpu_index);

INLINE u64 index_of(u64 cpu)
{
	return SETTING(cpu_indexes_offset) ? *(u16 *)memory_at(CONSTANT(cpu_indexes_offset) + cpu * sizeof(u16)) : cpu;
}

/* `current` is the running task, and `task` the one that the probe is about, or 0. */
INLINE bool is_wanted(struct task_struct *current, u64 task)
{
	if (SETTING(only_pid) &&
	    (task || SETTING(pid_level) ? task_pid(task) : global_pid_of(current)) != CONSTANT(only_pid))
		return false;
	if (!SETTING(gated))
		return true;
	if (SETTING(only_cpu_plus_one) && bpf_get_smp_processor_id() + 1 != CONSTANT(only_cpu_plus_one))
		return false;
	return control()->gate_and_exited == GATE_OPEN;
}

INLINE void prepare_frame(volatile struct firing *firing, u64 site_index, u64 task)
{
	if (SETTING(uses_args)) {
#pragma unroll
		for (int i = 0; i < FIRING_ARGS; i++)
			firing->arg[i] = 0;
	}
	firing->error_number = 0;
	firing->pause_time = 0;
	firing->frame_pc = 0;
	firing->task = task;
	firing->allocated = 0;
	firing->token = 0;
	firing->thread = 0;
	u64 site = pinned(site_index) * CONSTANT(site_size);
	firing->site = site;
	firing->enablings = site + CONSTANT(site_enablings);
}

/* Returns the frame's offset, or 0. */
INLINE u64 claim_frame(void)
{
	u64 aggregator = 2 * index_of(bpf_get_smp_processor_id());
	u64 offset = CONSTANT(frames_offset) + aggregator * pinned(CONSTANT(frame_size) * FRAMES_PER_CPU / 2);
	volatile struct firing *firing = firing_at(offset);
	u64 unheld = firing->lease & ~(u64)LEASE_HELD;
	if (__builtin_expect(!SWAPS(&firing->lease, unheld, unheld | LEASE_HELD), false))
		return claim_other_frame(aggregator / 2);
	firing->aggregator = aggregator;
	firing->offset = offset;
	/* Read back, it is as unknown to the verifier as the other, so what follows is verified once. */
	return firing->offset;
}

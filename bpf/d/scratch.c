/*
 * Scratch frames. A probe can interrupt another on the same CPU, and one in a user program can be preempted or sleep,
 * so a firing claims a frame for itself: one of its CPU's own, else one from a shared pool. A CPU that came online
 * after the start has none of its own, and takes turns at another's.
 *
 * The leases also tell the consumer when every firing that was under way at some moment is over. It needs that to read
 * a half of the aggregation buffer, and to know that no older record is still to come.
 */
#include "d/d.h"

INLINE u64 frame_offset(u64 index)
{
	return CONSTANT(frames_offset) + index * CONSTANT(frame_size);
}

INLINE u64 index_of(u64 cpu)
{
	return CONSTANT(cpu_indexes_offset) ? *(u16 *)memory_at(CONSTANT(cpu_indexes_offset) + cpu * sizeof(u16)) : cpu;
}

INLINE bool try_claim(u64 offset)
{
	u64 *lease = &firing_at(offset)->lease;
	u64 seen = *(volatile u64 *)lease;
	return !(seen & LEASE_HELD) && __sync_val_compare_and_swap(lease, seen, seen | LEASE_HELD) == seen;
}

struct search {
	u64 cpu_index;
	u64 start;
	u64 found;
};

LOOP_BODY(try_next, u64 attempt, struct search *search)
{
	u64 index = attempt < FRAMES_PER_CPU
			    ? search->cpu_index * FRAMES_PER_CPU + attempt
			    : CONSTANT(online_count) * FRAMES_PER_CPU + (search->start + attempt) % CONSTANT(pool_size);
	if (!try_claim(frame_offset(index)))
		return LOOP_NEXT;
	search->found = frame_offset(index);
	return LOOP_STOP;
}

NOINLINE u64 claim_other_frame(u64 cpu_index)
{
	struct search search = { cpu_index, bpf_get_prandom_u32(), 0 };
	LOOP(FRAMES_PER_CPU + CONSTANT(pool_size), try_next, &search);
	if (!search.found)
		count_drop(DROP_SCRATCH);
	return search.found;
}

INLINE bool is_wanted(u64 task, u64 cpu)
{
	if (!CONSTANT(gated))
		return true;
	if (control()->gate != GATE_OPEN || control()->exited)
		return false;
	if (CONSTANT(only_cpu_plus_one) && cpu + 1 != CONSTANT(only_cpu_plus_one))
		return false;
	return !CONSTANT(only_pid) ||
	       (task || CONSTANT(pid_level) ? task_pid(task) : current_global_pid()) == CONSTANT(only_pid);
}

NOINLINE u64 firing_claim(u64 site_index, u64 task)
{
	u64 cpu = bpf_get_smp_processor_id();
	if (!is_wanted(task, cpu))
		return 0;
	u64 cpu_index = index_of(cpu), offset = frame_offset(cpu_index * FRAMES_PER_CPU);
	if (!try_claim(offset) && !(offset = claim_other_frame(cpu_index)))
		return 0;

	volatile struct firing *firing = firing_at(offset);
	if (CONSTANT(uses_args)) {
#pragma unroll
		for (int i = 0; i < FIRING_ARGS; i++)
			firing->arg[i] = 0;
	}
	firing->error_number = 0;
	firing->pause_time = 0;
	firing->frame_pc = 0;
	firing->task = task;
	firing->offset = offset;
	firing->site = site_index * CONSTANT(site_size);
	firing->enablings = firing->site + CONSTANT(site_enablings);
	firing->allocated = 0;
	firing->token = 0;
	firing->thread = 0;
	return offset;
}

NOINLINE u64 count_drop(u64 kind)
{
	u64 offset = CONSTANT(drops_offset) + bpf_get_smp_processor_id() * sizeof(struct drop_counts) + 8 * kind;
	__sync_fetch_and_add(word_at(offset & ~7ULL), 1);
	return 0;
}

NOINLINE u64 firing_count_missed(void)
{
	return count_drop(DROP_MISSED);
}

/*
 * Scratch frames. A probe can interrupt another on the same CPU, and one in a user program can be preempted or sleep,
 * so a firing claims a frame for itself: one of its CPU's own, else one from a shared pool. A CPU that came online
 * after the start has none of its own, and takes turns at another's.
 *
 * The leases also tell the consumer when every firing that was under way at some moment is over. It needs that to read
 * a half of the aggregation buffer, and to know that no older record is still to come.
 */
#include "d/claim.h"

INLINE u64 frame_offset(u64 index)
{
	return CONSTANT(frames_offset) + index * CONSTANT(frame_size);
}

INLINE bool try_claim(u64 offset)
{
	u64 *lease = &firing_at(offset)->lease;
	u64 seen = *(volatile u64 *)lease;
	return !(seen & LEASE_HELD) && SWAPS(lease, seen, seen | LEASE_HELD);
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
		return count_drop(DROP_SCRATCH);
	firing_at(search.found)->aggregator = 2 * cpu_index + AGGREGATOR_SHARED;
	firing_at(search.found)->offset = search.found;
	return search.found;
}

NOINLINE u64 firing_claim(u64 site_index, u64 task)
{
	struct task_struct *current = SETTING(only_pid) ? bpf_get_current_task_btf() : NULL;
	u64 offset = is_wanted(current, task) ? claim_frame() : 0;
	if (offset)
		prepare_frame(firing_at(offset), site_index, task);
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

/* Claiming scratch memory, and sending what was built in it. */
#include "stack/parts.h"

INLINE bool try_claim(u64 slot)
{
	struct stack_scratch *scratch = scratch_at(slot);
	return scratch && !__sync_lock_test_and_set(&scratch->is_claimed, 1);
}

LOOP_BODY(claim_next, u64 attempt, u64 *claimed)
{
	u64 slot = CONSTANT(stack_slots) - 1 - attempt;
	if (!try_claim(slot))
		return LOOP_NEXT;
	*claimed = slot;
	return LOOP_STOP;
}

/* Each CPU that was online at the start has a slot of its own. A probe that finds its slot held takes any other. */
NOINLINE u64 stack_claim(void)
{
	u64 own = SHARED->cpu_slots[pinned(bpf_get_smp_processor_id()) % MAX_CPUS];
	if (try_claim(own))
		return own;
	u64 claimed = NO_SLOT;
	LOOP(CONSTANT(stack_slots), claim_next, &claimed);
	return claimed;
}

NOINLINE u64 stack_lost(void)
{
	__sync_fetch_and_add(&SHARED->cuts[CUT_LOST], 1);
	return STACK_ID_LOST;
}

NOINLINE u64 stack_of_other_task(void)
{
	__sync_fetch_and_add(&SHARED->cuts[CUT_OTHER_TASK], 1);
	return STACK_ID_OTHER_TASK;
}

/* 0 for a task outside dowse's pid namespace. */
NOINLINE u64 stack_task_id(u64 task)
{
	u64 pid = KERNEL_MEMBER(u64, task, task_struct, thread_pid);
	u64 level = SHARED->pid_level;
	if (KERNEL_MEMBER(u32, pid, pid, level) < level)
		return 0;
	u64 number = pid + KERNEL_OFFSET(pid, numbers) + level * KERNEL_SIZE(upid);
	if (level && KERNEL_MEMBER(u64, number, upid, ns) != SHARED->pid_namespace)
		return 0;
	return KERNEL_MEMBER(u32, number, upid, nr);
}

/* A wakeup costs more than a walk, and the reader comes by often enough for all but late stacks and floods. */
NOINLINE u64 stack_wakeup(u64 is_urgent)
{
	if (SHARED->reader_woken ||
	    (!is_urgent && bpf_ringbuf_query(MAP(stack_ring), BPF_RB_AVAIL_DATA) < CONSTANT(stack_ring_size) / 16))
		return BPF_RB_NO_WAKEUP;
	SHARED->reader_woken = 1;
	return BPF_RB_FORCE_WAKEUP;
}

INLINE u64 send_frames(struct stack_scratch *scratch, u64 slot, u64 type, u64 id)
{
	struct stack_header *header = &scratch->header;
	header->type = type;
	header->slot = slot;
	header->id = id;
	header->pid = type == RECORD_SPACE || scratch->has_generated ? stack_current_pid() : 0;
	header->time = bpf_ktime_get_ns();
	u64 flags = stack_wakeup(false), count = scratch->count;
	if (count > CONSTANT(stack_capacity) ||
	    bpf_ringbuf_output(MAP(stack_ring), header, sizeof(*header) + frames_size(count), flags) != 0)
		return stack_lost();
	return id;
}

/* Ids are below 2^63. No branch depends on which entry it is, since that cannot be predicted. */
INLINE bool has_id(const volatile u64 *set, u64 id)
{
	u64 signs = 0;
#pragma unroll
	for (u64 way = 0; way < SEEN_WAYS; way++)
		signs |= (set[way] ^ id) - 1;
	return (s64)signs < 0;
}

INLINE u64 send_once(struct stack_scratch *scratch, u64 slot, u64 type)
{
	u64 id = stack_mix(stack_mix(scratch->hash, scratch->header.cut), type) >> 1;
	id = id < STACK_ID_FIRST_HASH ? STACK_ID_FIRST_HASH : id;
	volatile u64 *seen = SHARED->seen[pinned(id) % SEEN_SETS];
	if (has_id(seen, id))
		return id;
	if (send_frames(scratch, slot, type, id) != id)
		return STACK_ID_LOST;
#pragma unroll
	for (u64 way = SEEN_WAYS - 1; way; way--)
		seen[way] = seen[way - 1];
	seen[0] = id;
	return id;
}

NOINLINE u64 stack_send(u64 slot, u64 type)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return stack_lost();
	u64 id = send_once(scratch, slot, type), cut = scratch->header.cut;
	if (cut && cut < CUT_COUNT && id != STACK_ID_LOST)
		__sync_fetch_and_add(&SHARED->cuts[at_most(cut, CUT_COUNT - 1)], 1);
	stack_release(scratch);
	return id;
}

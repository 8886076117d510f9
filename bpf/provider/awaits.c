/* The walk through a suspended future (src/abi/awaits.h). Only a sleepable program can call it. */
#include "provider/awaits.h"

#include "abi/awaits.h"
#include "loop.h"

INLINE bool await_read(UNUSED struct await_memory *memory, u64 address, u64 size, u64 *out)
{
	return !bpf_copy_from_user(out, at_most(size, 2 * sizeof(u64)), (const void *)address);
}

INLINE const struct await_row *await_row_at(UNUSED struct await_memory *memory, u64 number)
{
	return MAP_PLACE(awaits_rows, awaits_rows_mask, sizeof(struct await_row), number * sizeof(struct await_row));
}

INLINE u64 await_index(u64 index, u64 count)
{
	return pinned(index) & (count - 1);
}

INLINE struct await_walk *walk_at(u64 slot)
{
	return (struct await_walk *)(MAP_VALUE(char, awaits_walks) + await_index(slot, AWAIT_WALKS) * AWAIT_WALK_SIZE);
}

INLINE bool try_claim(u64 slot)
{
	return !__sync_lock_test_and_set(&walk_at(slot)->is_claimed, 1);
}

LOOP_BODY(claim_next, u64 attempt, u64 *claimed)
{
	if (!try_claim(AWAIT_WALKS - 1 - attempt))
		return LOOP_NEXT;
	*claimed = AWAIT_WALKS - 1 - attempt;
	return LOOP_STOP;
}

LOOP_BODY(step, UNUSED u64 index, const u64 *slot)
{
	return await_step(NULL, walk_at(*slot)) ? LOOP_NEXT : LOOP_STOP;
}

/* User space reads a chain when it meets its id. */
INLINE u64 publish(const struct await_walk *walk)
{
	u64 id = await_id(walk);
	if (bpf_map_lookup_elem(MAP(awaits_chains), &id))
		return id;
	bpf_map_update_elem(MAP(awaits_chains), &id, &walk->chain, BPF_NOEXIST);
	return bpf_map_lookup_elem(MAP(awaits_chains), &id) ? id : CHAIN_TOO_MANY;
}

NOINLINE u64 awaits_walk(u64 row, u64 future, u64 bias)
{
	u64 slot = bpf_get_smp_processor_id() % AWAIT_WALKS;
	if (!try_claim(slot)) {
		slot = AWAIT_WALKS;
		LOOP(AWAIT_WALKS, claim_next, &slot);
		if (slot == AWAIT_WALKS)
			return CHAIN_NO_SCRATCH;
	}
	struct await_walk *walk = walk_at(slot);
	await_begin(walk, row, future, bias);
	LOOP(AWAIT_STEPS, step, &slot);
	const u64 id = publish(walk);
	/* With a plain store, arm64 could let the next owner write before this one has read. */
#if defined(DOWSE_TARGET_x86_64)
	*(volatile u64 *)&walk->is_claimed = 0;
#else
	__sync_lock_test_and_set(&walk->is_claimed, 0);
#endif
	return id;
}

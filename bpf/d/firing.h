/*
 * How a provider's entry function fires a probe:
 *
 *	int syscall_entry(struct bpf_raw_tracepoint_args *ctx)
 *	{
 *		struct firing *firing = firing_begin(ctx->args[1]);
 *		if (!firing)
 *			return 0;
 *		if (CONSTANT(uses_args))
 *			firing->arg[0] = ...;
 *		firing_run(ctx, firing);
 *		return 0;
 *	}
 *
 * The number is the index of one of the hook's sites (src/trace/provider/provider.h). An entry function may fire
 * several probes in turn, and should keep under 64 bytes of stack. CONSTANT(uses_args) has bit N if a clause reads
 * argN.
 */
#pragma once

#include "runtime.h"

#include "abi/firing.h"
#include "abi/memory.h"

/* NULL if the hook has no site of that index. */
INLINE const struct site_row *site_row(u64 index)
{
	if (index >= CONSTANT(site_count))
		return NULL;
	index = at_most(index, CONSTANT(site_count) - 1);
	/* Linux 6.1 bounds a product only if the constant is the second operand. */
	asm("%0 *= %1" : "+r"(index) : "r"(CONSTANT(site_size)));
	const struct site_row *row = (const void *)(MAP_VALUE(char, sites) + index);
	return row->probe_id ? row : NULL;
}

/* What the provider gave to hook_add_site(). */
INLINE const void *site_data(const struct site_row *row)
{
	return row + 1;
}

/* Scratch memory and variables are all in one map, in which any offset can be made a pointer that verifies. */
INLINE void *memory_at(u64 offset)
{
	return MAP_PLACE(memory, memory_mask, 1, offset);
}

/* For what atomic operations use. */
INLINE void *aligned_memory_at(u64 offset)
{
	return MAP_PLACE(memory, memory_mask, 8, offset);
}

/* Returns the firing's offset, or 0. */
u64 firing_claim(u64 site_index, u64 task);
void clauses_run(void *ctx, struct firing *firing);

INLINE void firing_release(struct firing *firing)
{
	u64 next = (firing->lease | LEASE_FLAGS) + 1;
#ifdef DOWSE_TARGET_x86_64
	/* Stores are not reordered here, so a plain one releases. */
	*(volatile u64 *)&firing->lease = next;
#else
	__sync_lock_test_and_set(&firing->lease, next);
#endif
}

/*
 * For a probe that is about another task than the current one: pid, execname, curthread and self-> follow `task`.
 * NULL if the site is not enabled, no clause can want this task, tracing has stopped, or scratch memory has run out.
 */
INLINE struct firing *firing_begin_for(u64 site_index, u64 task)
{
	if (!site_row(site_index))
		return NULL;
	u64 offset = firing_claim(site_index, task);
	return offset ? aligned_memory_at(offset) : NULL;
}

INLINE struct firing *firing_begin(u64 site_index)
{
	return firing_begin_for(site_index, 0);
}

/* Runs the clauses, and ends the firing. firing_release() ends it without them. */
INLINE void firing_run(void *ctx, struct firing *firing)
{
	clauses_run(ctx, firing);
	firing_release(firing);
}

/* A task's process or thread id in dowse's pid namespace, or 0 if it has none there. A `task` of 0 is the current. */
u64 task_pid(u64 task);
u64 task_tid(u64 task);
/* The same for a `struct pid *`. */
u64 pid_number(u64 pid);
/* Whether the task is process `pid`, or descends from it. */
u64 task_is_progeny(u64 task, u64 pid);

/* Counts an event that the provider saw and could not fire, for the report at exit. */
u64 firing_count_missed(void);

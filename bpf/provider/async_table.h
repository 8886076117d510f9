/* What the files of the async provider share. */
#pragma once

#include "d/d.h"
#include "provider/async.h"

#include "abi/async_table.h"

INLINE struct task_thread *thread_by_key(u64 key)
{
	return bpf_map_lookup_elem(MAP(async_threads), &key);
}

INLINE struct task_thread *this_thread(void)
{
	return thread_by_key(bpf_get_current_task());
}

/* NULL if it is another hook's. */
INLINE const struct kind_row *kind_row(u64 number)
{
	const u32 index = number - CONSTANT(async_first_kind);
	return bpf_map_lookup_elem(MAP(async_kinds), &index);
}

INLINE u64 mark_of(const struct task_entry *task)
{
	return *(const volatile u64 *)&task->mark;
}

INLINE struct task_entry *task_at(const struct task_thread *thread, u64 address)
{
	struct task_key key = { .address = address, .process = thread->process };
	struct task_entry *task = bpf_map_lookup_elem(MAP(async_tasks), &key);
	if (task && mark_phase(mark_of(task)) != PHASE_ENDED)
		return task;
	key.slot = 1;
	task = bpf_map_lookup_elem(MAP(async_tasks), &key);
	return task && mark_phase(mark_of(task)) != PHASE_ENDED ? task : NULL;
}

INLINE struct poll_frame *frame_at(struct task_thread *thread, u64 depth)
{
	return &thread->polls[pinned(depth) & (MOST_NESTED_POLLS - 1)];
}

INLINE struct poll_frame *top_frame(struct task_thread *thread)
{
	return thread->depth ? frame_at(thread, thread->depth - 1) : NULL;
}

/* The thread's innermost frame, if that is the drop of this task. */
INLINE struct poll_frame *drop_of(struct task_thread *thread, u64 address)
{
	struct poll_frame *frame = top_frame(thread);
	return frame && frame->is_drop && frame->address == address ? frame : NULL;
}

/* For an event of abi/async_block_on.h. */
u64 block_on_hit(u64 event, u64 kind, u64 value);

/* async_pop(), but it leaves the frame on the stack. */
u64 async_close_poll(u64 phase, u64 chain, u64 outcome);
/* Starts the drop of a task's future, unless it has started or the address has no task. */
u64 async_drop_starts(u64 address);
/* Makes the innermost poll, which has ended its task, the drop of its output. */
u64 async_output_drop_starts(void);
/* Ends the innermost drop. async_pop() is for one whose end was not seen, and gives it no time. */
u64 async_drop_ends(void);
/* The innermost poll gives up its worker, or has it again. */
u64 async_hand_over(u64 is_away);
/* Ends a task that this thread is not polling. */
u64 async_drop(u64 address, u64 phase_of_poll, u64 outcome);
/* Ends the polls whose stack pointers are below this one, since a panic has unwound them. */
u64 async_unwind(u64 sp);
/* For one who knows that the poll which has this mark is over, although its thread has not yet said so. */
u64 async_overtake(u64 address, u64 mark, u64 phase);
/* Whether the thread is polling the task. If so, that is now its innermost poll. */
u64 async_return_to(u64 address);
/* async_woken(), if the task still has the mark. */
u64 async_woken_in(u64 address, u64 mark);
/* If dowse has found the thread in a poll that is older than the trace, gives it the frame. */
u64 async_resume_older_poll(void);
/* Finds the chain of a task that has none. No thread may be able to poll it meanwhile. */
u64 async_mend_chain(u64 address);

/* These are inline because calls nest only eight deep. */

/* Ends the thread's innermost poll. With PHASE_ENDED the task ends too, with that outcome. */
INLINE u64 async_pop(u64 phase, u64 chain, u64 outcome)
{
	async_close_poll(phase, chain, outcome);
	struct task_thread *thread = this_thread();
	if (thread && thread->depth)
		thread->depth--;
	return 0;
}

/* async_ended(), but the frame stays, so what the executor wakes on its way out is woken by the task. */
INLINE u64 async_finish(u64 address, u64 outcome)
{
	if (!async_return_to(address))
		return async_drop(address, PHASE_QUEUED, outcome);
	async_close_poll(PHASE_ENDED, 0, outcome);
	return 1;
}

/* Nothing, unless the address has a task. It also ends the thread's poll of it. `outcome` is an enum task_outcome. */
INLINE u64 async_ended(u64 address, u64 outcome)
{
	return async_finish(address, outcome) ? async_pop(PHASE_ENDED, 0, outcome) : 0;
}

/*
 * Each thread has a stack of the calls of block_on that it is in. One becomes a task at its first poll.
 *
 * The sites of several calls can share a frame, and some are passed by code that is in no call. So an event counts only
 * for a call of its own kind, and only if the stack pointer fits.
 *
 * A waker is known to be a call's when one of its polls clones it, as whatever waits must do.
 */
#include "provider/async_table.h"

INLINE struct block_on_call *call_at(struct task_thread *thread, u64 depth)
{
	return &thread->block_on.calls[pinned(depth) & (BLOCK_ON_DEPTH - 1)];
}

INLINE struct block_on_call *top_call(struct task_thread *thread)
{
	return thread && thread->block_on.depth ? call_at(thread, thread->block_on.depth - 1) : NULL;
}

NOINLINE u64 block_on_pop(void)
{
	struct task_thread *thread = this_thread();
	const struct block_on_call *call = top_call(thread);
	if (!call)
		return 0;
	thread->block_on.depth--;
	return call->task ? async_ended(call->task, TASK_FINISHED) : 0;
}

/* Ends the calls whose frames lie below `sp`. */
INLINE void pop_below(struct task_thread *thread, u64 sp)
{
#pragma unroll
	for (int i = 0; i < BLOCK_ON_DEPTH; i++) {
		const struct block_on_call *call = top_call(thread);
		if (!call || call->sp >= sp)
			return;
		block_on_pop();
	}
}

INLINE struct block_on_call *push(struct task_thread *thread, u64 kind, bool was_seen_called)
{
	if (thread->block_on.depth >= BLOCK_ON_DEPTH) {
		count_drop(DROP_TASK);
		return NULL;
	}
	struct block_on_call *call = call_at(thread, thread->block_on.depth++);
	*call = (struct block_on_call){ .sp = thread->sp, .kind = kind, .was_seen_called = was_seen_called };
	return call;
}

INLINE void called(struct task_thread *thread, u64 kind)
{
	pop_below(thread, thread->sp);
	struct block_on_call *call = top_call(thread);
	if (call && call->sp == thread->sp && call->kind == kind)
		return;
	/* A site before the end of a prologue, or one that fired for nothing. */
	if (call && !call->task)
		thread->block_on.depth--;
	push(thread, kind, true);
}

INLINE void returned(struct task_thread *thread, u64 kind, bool is_sure)
{
	pop_below(thread, thread->sp);
	const struct block_on_call *call = top_call(thread);
	if (call && call->sp == thread->sp && call->kind == kind &&
	    (is_sure || !call->is_polling || call->is_in_last_poll))
		block_on_pop();
}

/* One whose call was not seen is older than the trace, and then nothing is known of the calls around it. */
INLINE void poll_starts(struct task_thread *thread, u64 kind, bool is_last)
{
	struct block_on_call *call = top_call(thread) ?: push(thread, kind, false);
	if (!call || call->is_polling || call->kind != kind)
		return;
	if (!call->task) {
		call->task = block_on_address(thread->tid, thread->block_on.depth - 1);
		if (call->was_seen_called)
			async_spawned(call->task, kind, TASK_SEEN_SPAWNED);
		else
			async_adopt(call->task, kind);
	}
	call->is_polling = true;
	call->is_in_last_poll = is_last;
	call->poll_sp = thread->sp;
	call->has_shown_future = false;
	async_poll_starts(call->task);
}

INLINE void poll_ends(struct task_thread *thread, u64 kind)
{
	struct block_on_call *call = top_call(thread);
	if (call && !call->task && call->sp < thread->sp) {
		thread->block_on.depth--;
		call = top_call(thread);
	}
	if (!call || !call->is_polling || call->kind != kind || thread->sp < call->poll_sp)
		return;
	call->is_polling = false;
	const struct kind_row *type = kind_row(call->future ? call->future_kind : kind);
	const u64 future = type && call->future ? call->future + type->layout.future_offset : 0;
	async_poll_ends(call->task, type ? async_chain(type->layout.awaits, future) : 0);
}

INLINE void note_future(struct task_thread *thread, u64 kind, u64 future)
{
	struct block_on_call *call = top_call(thread);
	if (call && call->is_polling && !call->has_shown_future) {
		call->has_shown_future = true;
		call->future = future;
		call->future_kind = kind;
	}
}

INLINE void note_waker(struct task_thread *thread, u64 data)
{
	struct block_on_call *call = top_call(thread);
	if (!call || !call->is_polling || call->waker == data)
		return;
	const struct block_on_waker key = { .data = data, .process = thread->process };
	const u64 owner = bpf_get_current_task();
	const u64 *known = bpf_map_lookup_elem(MAP(block_on_wakers), &key);
	call->waker = data;
	if ((!known || *known != owner) && bpf_map_update_elem(MAP(block_on_wakers), &key, &owner, BPF_ANY))
		count_drop(DROP_TASK);
}

/* Most block_ons keep a thread's waker for its next call, where will_wake() can spare the clone. */
INLINE void woken(const struct task_thread *thread, u64 data)
{
	const struct block_on_waker key = { .data = data, .process = thread->process };
	const u64 *owner_key = bpf_map_lookup_elem(MAP(block_on_wakers), &key);
	struct task_thread *owner = owner_key ? thread_by_key(*owner_key) : NULL;
	if (!owner || owner->process != thread->process)
		return;
	const u64 depth = owner->block_on.depth;
	u64 task = 0;
#pragma unroll
	for (u64 i = 0; i < BLOCK_ON_DEPTH; i++) {
		const struct block_on_call *call = &owner->block_on.calls[i];
		if (i < depth && (call->waker == data || (!call->waker && !task && i + 1 == depth)))
			task = call->task;
	}
	if (task)
		async_woken(task);
}

NOINLINE u64 block_on_hit(u64 event, u64 kind, u64 value)
{
	struct task_thread *thread = this_thread();
	if (!thread)
		return 0;
	if (event == BLOCK_ON_CALLED)
		called(thread, kind);
	else if (event == BLOCK_ON_POLL_START || event == BLOCK_ON_LAST_POLL)
		poll_starts(thread, kind, event == BLOCK_ON_LAST_POLL);
	else if (event == BLOCK_ON_POLL_END)
		poll_ends(thread, kind);
	else if (event == BLOCK_ON_RETURNED || event == BLOCK_ON_LEFT)
		returned(thread, kind, event == BLOCK_ON_LEFT);
	else if (event == BLOCK_ON_UNWOUND)
		pop_below(thread, thread->sp + 1);
	else if (event == BLOCK_ON_FUTURE)
		note_future(thread, kind, value);
	else if (event == BLOCK_ON_WAKER_CLONED)
		note_waker(thread, value);
	else if (event == BLOCK_ON_WOKEN)
		woken(thread, value);
	return 0;
}

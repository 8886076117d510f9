/*
 * The table of live tasks, and the steps of async.h.
 *
 * No step waits for another. The hard case is the end of a poll: the executor lets go of the task before the site is
 * hit, so another thread may wake it, poll it or end it first. Whoever comes first swaps the time of the end into the
 * poller's frame, and then both try to swap that same mark into the task. The poller reports the poll, from its frame.
 */
#include "loop.h"
#include "provider/async_table.h"
#include "provider/awaits.h"

INLINE u64 not_before(u64 time, u64 mark)
{
	return time > mark_time(mark) ? time : mark_time(mark);
}

/* Returns the arguments to fill in, or NULL if the probe is not enabled. */
INLINE u64 *add_firing(struct task_thread *thread, const struct task_identity *task, enum task_probe probe)
{
	const struct kind_row *kind = CONSTANT(async_probes) & 1 << probe ? kind_row(task->kind) : NULL;
	if (!kind || kind->rows[probe] == NO_TASK_ROW)
		return NULL;
	if (thread->firing_count >= MOST_TASK_FIRINGS) {
		count_drop(DROP_TASK);
		return NULL;
	}
	struct task_firing *firing = &thread->firings[pinned(thread->firing_count++) & (MOST_TASK_FIRINGS - 1)];
	*firing = (struct task_firing){
		.row = kind->rows[probe],
		.arg = { [0] = task->id, [2] = task->kind, [8] = task->origin, [9] = task->polls },
	};
	return firing->arg;
}

INLINE u64 *fire_with_cause(struct task_thread *thread, const struct task_identity *task, enum task_probe probe)
{
	u64 *arg = add_firing(thread, task, probe);
	const struct poll_frame *cause = top_frame(thread);
	if (arg && cause) {
		arg[3] = cause->identity.id;
		arg[4] = cause->identity.kind;
	}
	return arg;
}

INLINE void forget(const struct task_thread *thread, const struct task_entry *task, u64 address)
{
	const struct task_key key = { .address = address, .process = thread->process, .slot = task->slot };
	bpf_map_delete_elem(MAP(async_tasks), &key);
}

NOINLINE u64 async_chain(u64 row, u64 future)
{
	const struct task_thread *thread = SETTING(async_wants_chains) && row ? this_thread() : NULL;
	return thread ? awaits_walk(row, future, thread->bias) : 0;
}

NOINLINE u64 async_mend_chain(u64 address)
{
	const struct task_thread *thread = this_thread();
	struct task_entry *task = thread ? task_at(thread, address) : NULL;
	const struct kind_row *kind = task ? kind_row(task->identity.kind) : NULL;
	if (kind) {
		task->chain = async_chain(kind->layout.awaits, address + kind->layout.future_offset);
		task->chain_after = task->started;
	}
	return 0;
}

/* Returns the mark that ends the poll, which is `wanted` unless another thread was first. */
INLINE u64 agree_on_end(struct poll_frame *frame, u64 started, u64 wanted)
{
	const u64 seen = __sync_val_compare_and_swap(&frame->end, started, wanted);
	return mark_phase(seen) == PHASE_POLLING ? wanted : seen;
}

INLINE void leave_poll(const struct task_thread *thread, struct task_entry *task, u64 address, u64 started, u64 end)
{
	if (SWAPS(&task->mark, started, end) && mark_phase(end) == PHASE_ENDED)
		forget(thread, task, address);
}

NOINLINE u64 async_overtake(u64 address, u64 mark, u64 phase)
{
	const struct task_thread *thread = this_thread();
	struct task_entry *task = thread ? task_at(thread, address) : NULL;
	if (!task)
		return 0;
	u64 end = task_mark(phase, not_before(bpf_ktime_get_ns(), mark));
	struct task_thread *poller = thread_by_key(task->poller);
	if (poller)
		end = agree_on_end(frame_at(poller, task->depth), mark, end);
	leave_poll(thread, task, address, mark, end);
	return 0;
}

INLINE void report_poll(struct task_thread *thread, const struct poll_frame *frame, u64 end, u64 chain, u64 outcome)
{
	const u64 length = mark_time(end) - mark_time(frame->started);
	u64 *arg = add_firing(thread, &frame->identity, TASK_PROBE_DONE);
	if (arg) {
		arg[4] = frame->nested_ns < length ? frame->nested_ns : length;
		arg[3] = length - arg[4];
		arg[5] = chain;
	}
	arg = mark_phase(end) == PHASE_ENDED ? add_firing(thread, &frame->identity, TASK_PROBE_COMPLETE) : NULL;
	if (arg) {
		arg[6] = outcome;
		arg[7] = mark_time(end) - frame->identity.born;
	}
}

INLINE void add_nested(const struct task_thread *thread, struct poll_frame *outer, u64 length)
{
	outer->nested_ns += length;
	struct task_entry *task = task_at(thread, outer->address);
	if (task && mark_of(task) == outer->started)
		task->nested_ns = outer->nested_ns;
}

INLINE void report_drop(struct task_thread *thread, const struct poll_frame *frame, u64 length)
{
	u64 *arg = add_firing(thread, &frame->identity, TASK_PROBE_DROP_DONE);
	if (arg) {
		arg[4] = frame->nested_ns < length ? frame->nested_ns : length;
		arg[3] = length - arg[4];
	}
}

INLINE void open_drop(struct task_thread *thread, struct poll_frame *frame, u64 now)
{
	frame->started = frame->end = task_mark(PHASE_POLLING, now);
	frame->nested_ns = 0;
	frame->is_reported = false;
	frame->is_drop = true;
	add_firing(thread, &frame->identity, TASK_PROBE_DROP_START);
}

NOINLINE u64 async_drop_starts(u64 address)
{
	struct task_thread *thread = this_thread();
	const struct task_entry *task = thread ? task_at(thread, address) : NULL;
	if (!task || drop_of(thread, address))
		return 0;
	if (thread->depth >= MOST_NESTED_POLLS)
		return count_drop(DROP_TASK);
	struct poll_frame *frame = frame_at(thread, thread->depth++);
	*frame = (struct poll_frame){ .address = address, .sp = thread->sp };
	frame->identity = task->identity;
	open_drop(thread, frame, not_before(thread->now, mark_of(task)));
	return 0;
}

NOINLINE u64 async_output_drop_starts(void)
{
	struct task_thread *thread = this_thread();
	struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	if (frame) {
		frame->has_ended = true;
		open_drop(thread, frame, mark_time(frame->end));
	}
	return 0;
}

NOINLINE u64 async_drop_ends(void)
{
	struct task_thread *thread = this_thread();
	const struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	if (!frame)
		return 0;
	const u64 length = frame->has_ended ? not_before(thread->now, frame->started) - mark_time(frame->started) : 0;
	if (--thread->depth)
		add_nested(thread, frame_at(thread, thread->depth - 1), length);
	report_drop(thread, frame, length);
	return 0;
}

NOINLINE u64 async_close_poll(u64 phase, u64 chain, u64 outcome)
{
	struct task_thread *thread = this_thread();
	struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	if (!frame || frame->is_reported)
		return 0;
	frame->is_reported = true;
	if (frame->is_drop) {
		report_drop(thread, frame, 0);
		return 0;
	}
	struct task_entry *task = task_at(thread, frame->address);
	if (task && phase == PHASE_WAITING && task->woken_in == frame->started)
		phase = PHASE_QUEUED;
	const u64 wanted = task_mark(phase, not_before(thread->now, frame->started));
	const u64 end = agree_on_end(frame, frame->started, wanted);
	/* The next poll may have changed the future while it was being read. */
	if (end != wanted)
		chain = 0;
	if (task && chain) {
		task->chain = chain;
		task->chain_after = frame->started;
	}
	if (task)
		leave_poll(thread, task, frame->address, frame->started, end);
	if (thread->depth > 1)
		add_nested(thread, frame_at(thread, thread->depth - 2), mark_time(end) - mark_time(frame->started));
	report_poll(thread, frame, end, chain, outcome);
	return 0;
}

struct unwinding {
	u64 sp;
};

LOOP_BODY(unwind_one, UNUSED u64 index, struct unwinding *unwinding)
{
	struct task_thread *thread = this_thread();
	const struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	if (!frame || frame->sp >= unwinding->sp)
		return LOOP_STOP;
	async_pop(PHASE_ENDED, 0, TASK_FINISHED);
	return LOOP_NEXT;
}

NOINLINE u64 async_unwind(u64 sp)
{
	struct unwinding unwinding = { sp };
	LOOP(MOST_NESTED_POLLS, unwind_one, &unwinding);
	return 0;
}

/* How far down the thread's stack the task's poll is, from 1, or 0. */
NOINLINE u64 async_poll_depth(u64 address)
{
	struct task_thread *thread = this_thread();
	if (!thread)
		return 0;
#pragma unroll
	for (u64 i = 1; i <= MOST_NESTED_POLLS; i++) {
		if (i > thread->depth)
			break;
		const struct poll_frame *frame = frame_at(thread, thread->depth - i);
		if (frame->address == address && !frame->is_reported && !frame->is_drop)
			return i;
	}
	return 0;
}

struct popping {
	u64 unused;
};

LOOP_BODY(pop_one, UNUSED u64 index, UNUSED struct popping *popping)
{
	async_pop(PHASE_ENDED, 0, TASK_FINISHED);
	return LOOP_NEXT;
}

NOINLINE u64 async_return_to(u64 address)
{
	const u64 depth = async_poll_depth(address);
	struct popping popping = { 0 };
	if (depth > 1)
		LOOP(depth - 1, pop_one, &popping);
	return depth != 0;
}

NOINLINE u64 async_poll_ends(u64 address, u64 chain)
{
	return async_return_to(address) ? async_pop(PHASE_WAITING, chain, TASK_FINISHED) : 0;
}

INLINE void tell_of_wait(u64 *arg, const struct task_entry *task, u64 mark, u64 now, bool is_queued_unless_woken)
{
	arg[3] = task_waited(task, mark, now, is_queued_unless_woken);
	arg[4] = now - mark_time(mark) - arg[3];
	arg[5] = task->chain_after == task->started ? task->chain : 0;
}

NOINLINE u64 async_drop(u64 address, u64 phase_of_poll, u64 outcome)
{
	struct task_thread *thread = this_thread();
	struct task_entry *task = thread ? task_at(thread, address) : NULL;
	if (!task)
		return 0;
	u64 mark = mark_of(task);
	if (mark_phase(mark) == PHASE_POLLING) {
		const u64 id = task->identity.id;
		async_overtake(address, mark, phase_of_poll);
		mark = mark_of(task);
		if (task->identity.id != id)
			return 0;
	}
	struct poll_frame *drop = drop_of(thread, address);
	const u64 now = not_before(drop ? mark_time(drop->started) : thread->now, mark);
	if (mark_phase(mark) >= PHASE_POLLING || !SWAPS(&task->mark, mark, task_mark(PHASE_ENDED, now)))
		return 0;
	if (drop)
		drop->has_ended = true;
	u64 *arg = add_firing(thread, &task->identity, TASK_PROBE_COMPLETE);
	if (arg) {
		tell_of_wait(arg, task, mark, now, false);
		arg[6] = outcome;
		arg[7] = now - task->identity.born;
	}
	forget(thread, task, address);
	return 0;
}

INLINE bool insert(struct task_thread *thread, u64 address, u32 slot)
{
	const struct task_key key = { .address = address, .process = thread->process, .slot = slot };
	thread->fresh.slot = slot;
	return bpf_map_update_elem(MAP(async_tasks), &key, &thread->fresh, BPF_NOEXIST) == 0;
}

NOINLINE u64 async_add(u64 address, u64 kind, u64 origin)
{
	struct task_thread *thread = this_thread();
	if (!thread)
		return 0;
	thread->fresh = (struct task_entry){
		.mark = task_mark(PHASE_QUEUED, thread->now),
		.identity = { .id = __sync_fetch_and_add(&MAP_VALUE(struct task_counters, async_counters)->last_id, 1) +
				    1,
			      .born = thread->now,
			      .kind = kind,
			      .origin = origin },
	};
	if (!insert(thread, address, 0)) {
		/* Another thread, or dowse itself, may just have adopted it. */
		if (task_at(thread, address))
			return 0;
		if (!insert(thread, address, 1))
			return count_drop(DROP_TASK);
	}
	if (origin == TASK_SEEN_SPAWNED)
		fire_with_cause(thread, &thread->fresh.identity, TASK_PROBE_SPAWN);
	else if (origin == TASK_SEEN_LATE)
		add_firing(thread, &thread->fresh.identity, TASK_PROBE_SPAWN);
	return 0;
}

/* dowse can adopt an older task just after its end, and the address can be used again before it is taken back. */
INLINE void forget_unmet(u64 address)
{
	const struct task_thread *thread = this_thread();
	const struct task_entry *task = thread ? task_at(thread, address) : NULL;
	if (task && task->identity.origin == TASK_OLDER && mark_time(mark_of(task)) == task->identity.born &&
	    !task->poller && !task->woken_in)
		forget(thread, task, address);
}

NOINLINE u64 async_spawned(u64 address, u64 kind, u64 origin)
{
	if (SETTING(async_has_older))
		forget_unmet(address);
	async_drop(address, PHASE_ENDED, TASK_CANCELLED);
	return async_add(address, kind, origin);
}

NOINLINE u64 async_adopt(u64 address, u64 kind)
{
	const struct task_thread *thread = this_thread();
	const struct kind_row *row = kind_row(kind);
	if (!thread || !row || row->layout.is_worker || task_at(thread, address))
		return 0;
	return async_add(address, kind, row->is_launched ? TASK_SEEN_LATE : TASK_OLDER);
}

INLINE void fire_start(struct task_thread *thread, const struct task_entry *task, u64 mark, u64 now)
{
	u64 *arg = add_firing(thread, &task->identity, TASK_PROBE_START);
	const struct kind_row *kind = arg ? kind_row(task->identity.kind) : NULL;
	if (!kind)
		return;
	tell_of_wait(arg, task, mark, now, !kind->is_block_on);
	if (task->woken_in == mark) {
		arg[6] = task->waker_kind;
		arg[7] = task->waker_tid;
	}
}

INLINE void hand_over(struct task_thread *thread, struct poll_frame *frame, bool is_away)
{
	frame->is_away = is_away;
	u64 *arg = add_firing(thread, &frame->identity, TASK_PROBE_HAND_OVER);
	const u64 length = not_before(thread->now, frame->started) - mark_time(frame->started);
	if (arg) {
		arg[3] = frame->nested_ns < length ? length - frame->nested_ns : 0;
		arg[4] = is_away;
	}
}

NOINLINE u64 async_hand_over(u64 is_away)
{
	struct task_thread *thread = this_thread();
	struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	if (frame)
		hand_over(thread, frame, is_away);
	return 0;
}

NOINLINE u64 async_poll_starts(u64 address)
{
	struct task_thread *thread = this_thread();
	struct task_entry *task = thread ? task_at(thread, address) : NULL;
	if (!task)
		return 0;
	if (thread->depth >= MOST_NESTED_POLLS)
		return count_drop(DROP_TASK);
	u64 mark = mark_of(task);
	if (mark_phase(mark) == PHASE_POLLING) {
		async_overtake(address, mark, PHASE_QUEUED);
		mark = mark_of(task);
	}
	const u64 now = not_before(thread->now, mark), started = task_mark(PHASE_POLLING, now);
	struct poll_frame *frame = frame_at(thread, thread->depth);
	*frame = (struct poll_frame){ .address = address, .sp = thread->sp, .started = started, .end = started };
	task->depth = thread->depth;
	task->poller = bpf_get_current_task();
	task->poller_tid = thread->tid;
	if (mark_phase(mark) >= PHASE_POLLING || !SWAPS(&task->mark, mark, started))
		return 0;
	task->identity.polls++;
	fire_start(thread, task, mark, now);
	task->started = started;
	task->nested_ns = 0;
	frame->identity = task->identity;
	frame->executor_id = task->executor_id;
	/* A block_on has no worker but its caller's. */
	const struct poll_frame *outer = top_frame(thread);
	const struct kind_row *kind = outer && outer->is_away ? kind_row(frame->identity.kind) : NULL;
	if (kind && kind->is_block_on)
		hand_over(thread, frame, true);
	thread->depth++;
	return 0;
}

NOINLINE u64 async_resume_older_poll(void)
{
	struct task_thread *thread = this_thread();
	const u64 *found = thread ? bpf_map_lookup_elem(MAP(async_older_polls), &thread->tid) : NULL;
	if (!found)
		return 0;
	const u64 address = *found;
	bpf_map_delete_elem(MAP(async_older_polls), &thread->tid);
	struct task_entry *task = task_at(thread, address);
	const u64 mark = task ? mark_of(task) : 0;
	if (!task || task->poller || mark_phase(mark) != PHASE_POLLING)
		return 0;
	thread->polls[0] = (struct poll_frame){
		.address = address, .sp = UNKNOWN_SP, .started = mark, .end = mark, .identity = task->identity
	};
	thread->depth = 1;
	task->poller = bpf_get_current_task();
	return 0;
}

NOINLINE u64 async_woken_in(u64 address, u64 mark)
{
	struct task_thread *thread = this_thread();
	struct task_entry *task = thread ? task_at(thread, address) : NULL;
	if (!task || mark_of(task) != mark || task->woken_in == mark)
		return 0;
	const struct poll_frame *waker = top_frame(thread);
	task->woken_at = thread->now;
	task->waker_kind = waker ? waker->identity.kind : 0;
	task->waker_tid = thread->tid;
	*(volatile u64 *)&task->woken_in = mark;
	u64 *arg = mark_phase(mark) != PHASE_POLLING ? fire_with_cause(thread, &task->identity, TASK_PROBE_WAKE) : NULL;
	if (arg)
		arg[6] = thread->is_worker;
	return 0;
}

NOINLINE u64 async_woken(u64 address)
{
	const struct task_thread *thread = this_thread();
	const struct task_entry *task = thread ? task_at(thread, address) : NULL;
	return task ? async_woken_in(address, mark_of(task)) : 0;
}

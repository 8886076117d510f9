/* From the hit of a site, and what the executor's own state says, to the steps of async.h. */
#include "provider/async_table.h"
#include "provider/shift.h"

/* More than any task has. An allocator's links, in a task that has been freed, read as more. */
enum { MOST_REFERENCES = 1 << 22 };

#define UNREADABLE UINT64_MAX

NOINLINE u64 async_read_word(u64 address)
{
	u64 word;
	return bpf_copy_from_user(&word, sizeof(word), (const void *)address) ? UNREADABLE : word;
}

INLINE u64 state_of(u64 address, const struct task_layout *layout)
{
	return async_read_word(address + layout->state_offset);
}

INLINE u64 vtable_of(const struct task_thread *thread, u64 address, const struct task_layout *layout)
{
	return async_read_word(address + layout->vtable_offset) - thread->bias;
}

INLINE u64 executor_id_of(u64 address, const struct task_layout *layout)
{
	return layout->has_ending || layout->id_offset == NO_TASK_OFFSET ? 0
									 : async_read_word(address + layout->id_offset);
}

INLINE u64 outcome_of(u64 state, const struct task_layout *layout)
{
	const bool is_finished = layout->finished ? state & layout->finished : !(state & layout->cancelled);
	return is_finished ? TASK_FINISHED : TASK_CANCELLED;
}

/* 0 for a task that is not followed. */
NOINLINE u64 async_kind_by_vtable(u64 address, u64 first_kind)
{
	const struct task_thread *thread = this_thread();
	const struct kind_row *first = kind_row(first_kind);
	if (!thread || !first)
		return 0;
	const struct vtable_key key = { vtable_of(thread, address, &first->layout), first_kind };
	const u32 *kind = bpf_map_lookup_elem(MAP(async_vtables), &key);
	return kind ? *kind : 0;
}

INLINE struct task_entry *adopted(struct task_thread *thread, u64 address, u64 kind)
{
	async_adopt(address, kind);
	return task_at(thread, address);
}

INLINE bool lacks_chain(const struct task_entry *task)
{
	const bool has_run = task->identity.polls || task->identity.origin == TASK_OLDER;
	return SETTING(async_wants_chains) && has_run && (!task->chain || task->chain_after != task->started);
}

INLINE void abandon_poll(void)
{
	struct task_thread *thread = this_thread();
	struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	if (frame)
		frame->is_abandoned = true;
}

INLINE void leave_ended_task(void)
{
	struct task_thread *thread = this_thread();
	const struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	if (frame && frame->is_reported)
		thread->depth--;
	else if (frame && frame->is_drop && frame->has_ended)
		async_drop_ends();
}

INLINE void leave_drop(u64 address)
{
	struct task_thread *thread = this_thread();
	const struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	if (frame && frame->is_drop &&
	    (address ? frame->address == address : frame->sp == thread->sp || frame->sp == UNKNOWN_SP))
		async_drop_ends();
}

INLINE void note_awaiter(struct task_thread *thread, const struct poll_frame *frame, const struct task_layout *layout)
{
	const u64 waker = frame->address + layout->state_offset + sizeof(u64);
	thread->awaiter[0] = async_read_word(waker);
	thread->awaiter[1] = async_read_word(waker + sizeof(u64));
	thread->awaited = frame->started;
}

/* With a `known_state` of 0 the task's own is read. */
NOINLINE u64 async_at_poll_start(u64 address, u64 kind, u64 known_state)
{
	struct task_thread *thread = this_thread();
	const struct kind_row *row = kind_row(kind);
	if (!thread || !row)
		return 0;
	const struct task_layout *layout = &row->layout;
	if (layout->is_worker) {
		thread->is_worker = true;
		return 0;
	}
	const struct poll_frame *outer = top_frame(thread);
	if (outer && outer->is_reported)
		thread->depth--;
	if (outer && outer->sp <= thread->sp)
		async_unwind(thread->sp + 1);
	const u64 state = known_state ?: state_of(address, layout);
	/* A shutdown on another thread has taken it. */
	const bool is_taken = state & layout->cancelled && state & (known_state ? layout->notified : layout->running);
	if (state & layout->ended || (is_taken && layout->has_ending))
		return 0;

	const u64 executor_id = executor_id_of(address, layout);
	struct task_entry *task = task_at(thread, address);
	if (!task || task->identity.kind != kind ||
	    (task->executor_id && executor_id && task->executor_id != executor_id)) {
		if (task)
			async_spawned(address, kind, row->is_launched ? TASK_SEEN_LATE : TASK_OLDER);
		task = adopted(thread, address, kind);
		if (!task)
			return 0;
	}
	task->executor_id = executor_id;
	if (lacks_chain(task))
		async_mend_chain(address);
	if (!(state & layout->cancelled))
		return async_poll_starts(address);
	async_drop_starts(address);
	return layout->has_ending ? 0 : async_drop(address, PHASE_QUEUED, TASK_CANCELLED);
}

/* Whether the memory still holds the frame's task. */
INLINE bool is_intact(const struct task_thread *thread, const struct poll_frame *frame,
		      const struct task_layout *layout, u64 state)
{
	return state >> layout->reference_shift < MOST_REFERENCES &&
	       vtable_of(thread, frame->address, layout) == layout->vtable &&
	       (!frame->executor_id || executor_id_of(frame->address, layout) == frame->executor_id);
}

NOINLINE u64 async_at_poll_end(void)
{
	struct task_thread *thread = this_thread();
	const struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	if (frame && frame->sp < thread->sp) {
		async_unwind(thread->sp);
		frame = top_frame(thread);
	}
	const struct kind_row *row =
		frame && (frame->sp == thread->sp || frame->sp == UNKNOWN_SP) ? kind_row(frame->identity.kind) : NULL;
	if (!row)
		return 0;
	if (frame->is_drop)
		return async_drop_ends();
	if (frame->is_reported)
		return async_pop(PHASE_ENDED, 0, TASK_FINISHED);

	const struct task_layout *layout = &row->layout;
	const u64 state = state_of(frame->address, layout);
	if (frame->sp == UNKNOWN_SP && state & layout->running)
		return 0;
	if (!layout->has_ending) {
		if (!is_intact(thread, frame, layout, state))
			return async_pop(PHASE_ENDED, 0, TASK_FINISHED);
		if (state & layout->ended || (state & layout->cancelled && !(state & layout->notified)))
			return async_pop(PHASE_ENDED, 0, outcome_of(state, layout));
	}
	u64 chain = 0;
	if (SETTING(async_wants_chains) && !(state & (layout->running | layout->ended)))
		chain = async_chain(layout->awaits, frame->address + layout->future_offset);
	return async_pop(state & layout->notified ? PHASE_QUEUED : PHASE_WAITING, chain, TASK_FINISHED);
}

/* The mark is read before the state. So a task that is found idle has left the poll which the mark tells of. */
NOINLINE u64 async_at_wake(u64 address, u64 first_kind, u64 is_scheduled)
{
	struct task_thread *thread = this_thread();
	const struct kind_row *first = kind_row(first_kind);
	if (!thread || !first)
		return 0;
	const struct task_layout *layout = &first->layout;
	const struct task_entry *task = task_at(thread, address);
	u64 mark = task ? mark_of(task) : 0;
	if (!is_scheduled || !task) {
		const u64 state = state_of(address, layout);
		if (state & (layout->ended | layout->running) ||
		    (!is_scheduled && state & (layout->notified | layout->cancelled)))
			return 0;
	}
	if (!task) {
		task = adopted(thread, address, async_kind_by_vtable(address, first_kind));
		/* One that is new to the trace is being spawned. */
		if (!task || (is_scheduled && task->identity.origin != TASK_OLDER))
			return 0;
		mark = mark_of(task);
	} else if (mark_phase(mark) == PHASE_POLLING) {
		if (is_scheduled && task->poller == bpf_get_current_task())
			return 0;
		async_overtake(address, mark, PHASE_QUEUED);
		mark = mark_of(task);
	} else if (mark_phase(mark) == PHASE_QUEUED) {
		return 0;
	}
	return mark_phase(mark) < PHASE_POLLING ? async_woken_in(address, mark) : 0;
}

/* Unless `is_sure`, its end is left to a later site. */
NOINLINE u64 async_at_drop(u64 address, u64 first_kind, u64 is_sure)
{
	struct task_thread *thread = this_thread();
	const struct kind_row *first = kind_row(first_kind);
	if (!thread || !first)
		return 0;
	const struct task_layout *layout = &first->layout;
	const struct poll_frame *last = top_frame(thread);
	/* Another thread got that one. */
	if (last && last->is_drop && !last->has_ended && last->sp <= thread->sp)
		async_drop_ends();
	const u64 state = state_of(address, layout);
	if (state & (layout->running | layout->ended))
		return 0;
	/* Else it may be one that has just been counted. */
	if (!task_at(thread, address) && !(is_sure && state & layout->cancelled))
		async_adopt(address, async_kind_by_vtable(address, first_kind));
	async_drop_starts(address);
	if (!is_sure)
		return 0;
	const struct poll_frame *frame = drop_of(thread, address);
	if (frame && state & layout->awaited)
		note_awaiter(thread, frame, layout);
	return async_drop(address, PHASE_QUEUED, TASK_CANCELLED);
}

NOINLINE u64 async_at_end(u64 address, u64 first_kind)
{
	struct task_thread *thread = this_thread();
	const struct task_entry *task = thread ? task_at(thread, address) : NULL;
	const u64 kind = task ? task->identity.kind : async_kind_by_vtable(address, first_kind);
	const struct kind_row *row = kind_row(kind);
	if (!row)
		return 0;
	const struct task_layout *layout = &row->layout;
	const u64 state = state_of(address, layout);
	/* Else it may be one that has just been counted. */
	if (!task && layout->has_ending)
		async_adopt(address, kind);
	const struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	const bool has_returned = layout->tells_abandonment && frame && frame->address == address &&
				  !frame->is_abandoned && !frame->is_drop;
	const u64 outcome = has_returned ? TASK_FINISHED : outcome_of(state, layout);
	if (async_finish(address, outcome) && outcome == TASK_FINISHED && layout->wanted && !(state & layout->wanted))
		async_output_drop_starts();
	return 0;
}

NOINLINE u64 async_at_cancel(u64 address, u64 first_kind)
{
	const struct kind_row *first = kind_row(first_kind);
	if (!first || !(state_of(address, &first->layout) & first->layout.cancelled))
		return 0;
	return async_at_wake(address, first_kind, true);
}

/* A task's poll or drop is over before it wakes the one that awaits it. For that wake its frame is put back. */
INLINE bool wakes_awaiter(struct task_thread *thread, u64 event, u64 value)
{
	if (!thread->awaited || !value || (value != thread->awaiter[0] && value != thread->awaiter[1]))
		return false;
	const u64 awaited = thread->awaited;
	thread->awaited = 0;
	return (event == TASK_WOKEN || event == BLOCK_ON_WOKEN) && thread->depth < MOST_NESTED_POLLS &&
	       frame_at(thread, thread->depth)->started == awaited;
}

INLINE void release(u64 address, u64 state, bool shows_drop)
{
	struct task_thread *thread = this_thread();
	const struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	const struct kind_row *row = frame ? kind_row(frame->identity.kind) : NULL;
	if (!row)
		return;
	const struct task_layout *layout = &row->layout;
	if (state & (layout->ended | layout->cancelled)) {
		async_close_poll(PHASE_ENDED, 0, outcome_of(state, layout));
		if (shows_drop && state & layout->ended && state & layout->cancelled)
			async_output_drop_starts();
		else
			thread->depth--;
		if (state & layout->awaited)
			note_awaiter(thread, frame, layout);
		return;
	}
	/* Nothing could ever wake it, so the poller frees it. An executor with no such bit counts all that it holds. */
	if (layout->has_handle && state >> layout->reference_shift == 1 &&
	    !(state & (layout->has_handle | layout->notified))) {
		async_pop(PHASE_ENDED, 0, TASK_CANCELLED);
		return;
	}
	const u64 chain = async_chain(layout->awaits, address + layout->future_offset);
	async_pop(state & layout->notified ? PHASE_QUEUED : PHASE_WAITING, chain, TASK_FINISHED);
}

INLINE void end_cancelled(u64 address, u64 state, const struct task_layout *layout)
{
	async_drop(address, PHASE_QUEUED, TASK_CANCELLED);
	struct task_thread *thread = this_thread();
	const struct poll_frame *frame = thread ? drop_of(thread, address) : NULL;
	if (!frame)
		return;
	if (state & layout->awaited)
		note_awaiter(thread, frame, layout);
	async_drop_ends();
}

INLINE void take_change(const struct task_place_row *site, u64 address, u64 state)
{
	const struct kind_row *first = kind_row(site->first_kind);
	if (!first)
		return;
	const struct task_layout *layout = &first->layout;
	if (!site->state.size)
		state = state_of(address, layout);
	if (state & layout->running) {
		if (site->event == TASK_CLAIMED && (layout->has_ending || !(state & layout->cancelled)))
			async_at_poll_start(address, async_kind_by_vtable(address, site->first_kind), state);
	} else if (async_return_to(address)) {
		release(address, state, site->event == TASK_COMPLETED);
	} else if ((state & (layout->cancelled | layout->notified | layout->ended)) == layout->cancelled) {
		end_cancelled(address, state, layout);
	}
}

/* A task gives its worker to an heir. A block_on has none to give, and spawns workers only for a new runtime. */
NOINLINE u64 async_at_hand_over(u64 heir, u64 heir_kind)
{
	struct task_thread *thread = this_thread();
	struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	const struct kind_row *row = frame ? kind_row(frame->identity.kind) : NULL;
	if (!row || frame->is_reported || frame->is_away || row->is_block_on != (heir == NO_HEIR))
		return 0;
	frame->heir = heir;
	frame->heir_kind = heir_kind;
	return async_hand_over(true);
}

NOINLINE u64 async_at_take_back(void)
{
	struct task_thread *thread = this_thread();
	struct poll_frame *frame = thread ? top_frame(thread) : NULL;
	if (!frame || !frame->heir)
		return 0;
	const u64 heir = frame->heir;
	frame->heir = 0;
	const struct kind_row *row = heir == NO_HEIR ? NULL : kind_row(frame->heir_kind);
	if (row) {
		const struct task_layout *layout = &row->layout;
		if (vtable_of(thread, heir, layout) != layout->vtable ||
		    (state_of(heir, layout) & (layout->notified | layout->running | layout->ended)) != layout->notified)
			return 0;
	}
	return async_hand_over(false);
}

INLINE void spawn(u64 address, u64 kind)
{
	const struct kind_row *row = kind_row(kind);
	if (row && row->layout.is_worker)
		async_at_hand_over(address, kind);
	else
		async_spawned(address, kind, TASK_SEEN_SPAWNED);
}

NOINLINE u64 async_add_thread(void)
{
	struct task_counters *counters = MAP_VALUE(struct task_counters, async_counters);
	const u32 pid = task_pid(0);
	const u32 *serial = bpf_map_lookup_elem(MAP(async_serials), &pid);
	if (!serial) {
		const u32 fresh = __sync_fetch_and_add(&counters->last_process, 1) + 1;
		const struct task_process process = { .pid = pid };
		if (!bpf_map_update_elem(MAP(async_processes), &fresh, &process, BPF_NOEXIST))
			bpf_map_update_elem(MAP(async_serials), &pid, &fresh, BPF_NOEXIST);
		serial = bpf_map_lookup_elem(MAP(async_serials), &pid);
		if (!serial)
			return 0;
	}
	const u64 key = bpf_get_current_task();
	bpf_map_update_elem(MAP(async_threads), &key, &counters->blank_thread, BPF_NOEXIST);
	struct task_thread *thread = this_thread();
	if (thread) {
		thread->process = *serial;
		thread->tid = task_tid(0);
	}
	return 0;
}

INLINE void take_step(const struct task_place_row *site, u64 address, u64 state)
{
	const u32 event = site->event;
	u64 kind = site->kind;
	if (!kind && event <= TASK_POLL_START)
		kind = async_kind_by_vtable(address, site->first_kind);
	if (event >= FIRST_BLOCK_ON_EVENT)
		block_on_hit(event, kind, address);
	else if (event == TASK_POLL_START)
		async_at_poll_start(address, kind, 0);
	else if (event == TASK_POLL_END)
		async_at_poll_end();
	else if (event == TASK_WOKEN || event == TASK_SCHEDULED)
		async_at_wake(address, site->first_kind, event == TASK_SCHEDULED);
	else if (event == TASK_ENDING)
		async_at_end(address, site->first_kind);
	else if (event == TASK_DROPPING || event == TASK_DROPPED)
		async_at_drop(address, site->first_kind, event == TASK_DROPPED);
	else if (event == TASK_DROP_OVER)
		leave_drop(address);
	else if (event == TASK_ABANDONED)
		abandon_poll();
	else if (event == TASK_LEFT)
		leave_ended_task();
	else if (event == TASK_CANCELLING)
		async_at_cancel(address, site->first_kind);
	else if (event == TASK_CLAIMED || event == TASK_RELEASED || event == TASK_COMPLETED)
		take_change(site, address, state);
	else if (event == TASK_IN_PLACE)
		async_at_hand_over(NO_HEIR, 0);
	else if (event == TASK_OUT_OF_PLACE)
		async_at_take_back();
	else if (event == TASK_SPAWNED && kind && address)
		spawn(address, kind);
}

NOINLINE u64 async_hit(u64 site_index, u64 value, u64 state)
{
	const struct site_row *row = site_row(site_index);
	/* The table must hold nothing of which no probe could tell. */
	if (!row || control()->gate_and_exited != GATE_OPEN)
		return 0;
	struct task_thread *thread = this_thread();
	if (!thread) {
		async_add_thread();
		thread = this_thread();
		if (!thread)
			return count_drop(DROP_TASK) & 0;
	}
	const struct user_site *site = site_data(row);
	thread->now = bpf_ktime_get_ns();
	thread->sp = shifted_sp(site);
	thread->bias = shifted_pc(site) - site->task.address;
	thread->firing_count = 0;
	if (SETTING(async_has_older) && !thread->depth)
		async_resume_older_poll();
	const bool lends_frame = wakes_awaiter(thread, site->task.event, value);
	thread->depth += lends_frame;
	take_step(&site->task, value, state);
	thread->depth -= lends_frame;
	return thread->firing_count;
}

NOINLINE u64 async_claim_firing(u64 index)
{
	const struct task_thread *thread = this_thread();
	if (!thread)
		return 0;
	const struct task_firing *due = &thread->firings[pinned(index) & (MOST_TASK_FIRINGS - 1)];
	const u64 site_index = due->row;
	const struct site_row *row = site_row(site_index);
	const u64 offset = row ? firing_claim(site_index, 0) : 0;
	if (!offset)
		return 0;
	struct firing *firing = aligned_memory_at(offset);
#pragma unroll
	for (int i = 0; i < TASK_ARGUMENTS; i++)
		firing->arg[i] = due->arg[i];
	firing->arg[1] = (u64)MAP_PLACE(sites, sites_mask, 1, row->names[NAME_FUNCTION]);
	return offset;
}

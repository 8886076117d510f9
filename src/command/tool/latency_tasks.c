/* The timeline of a task is put together from those of the threads that poll it, and from the times between polls. */
#include "command/tool/latency_async.h"

enum { LEAST_WORTH_MERGING = 64 };

void task_take_call(struct watched_task *task, struct async_call *call)
{
	if (task == call->task && !call->has_lost_its_task)
		return;
	call->has_changed_tasks |= call->task || call->has_been_suspended;
	call->has_lost_its_task = false;
	task_remove_call(call);
	if (!task)
		return;
	call->task_paused = task->paused_ns;
	call->task = task;
	call->previous = NULL;
	call->next = task->calls;
	if (call->next)
		call->next->previous = call;
	task->calls = call;
	task->call_count++;
}

void task_remove_call(struct async_call *call)
{
	struct watched_task *task = TAKE(call->task);
	if (!task)
		return;
	*(call->previous ? &call->previous->next : &task->calls) = call->next;
	if (call->next)
		call->next->previous = call->previous;
	task->call_count--;
}

void task_free(struct watched_task *task)
{
	while (task->calls) {
		task->calls->has_lost_its_task = true;
		task_remove_call(task->calls);
	}
	timeline_deinit(&task->timeline);
	free(task);
}

/* Between polls, all the calls that have begun are known. */
static void merge_when_due(struct watched_task *task)
{
	if (timeline_size(&task->timeline) < task->merge_size + task->call_count + LEAST_WORTH_MERGING)
		return;
	AUTO_VEC struct time_list bounds = { 0 };
	for (const struct async_call *call = task->calls; call; call = call->next)
		VEC_PUSH(&bounds, call->started);
	timeline_merge(&task->timeline, task->until.time, &bounds);
	task->merge_size = 2 * timeline_size(&task->timeline);
}

void task_add_polling(struct watched_task *task, struct timeline *thread, struct moment to)
{
	const struct moment from = task->until;
	const struct period period = { .from = from.time, .to = MAX(from.time, to.time) };
	uint64_t ns[EVENT_STATES] = { [EVENT_RUNNING] = period.to - period.from };
	if (thread && task->calls && !timeline_split(thread, period, to.wait_count, ns)) {
		task->timeline.lost_until = period.to;
	} else if (thread && task->calls) {
		const struct piece_list pieces = timeline_pieces(thread, period);
		VEC_FOR (piece, &pieces)
			timeline_add_piece(&task->timeline, *piece);
	}
	if (from.paused && to.paused > from.paused)
		task->paused_ns += MIN(to.paused - from.paused, period.to - period.from);
	task->until = to;
	task->until.time = period.to;
}

void task_add_waiting(struct watched_task *task, uint64_t chain, uint64_t queued_ns, uint64_t to)
{
	const uint64_t from = task->until.time;
	if (!task->calls || to <= from)
		return;
	merge_when_due(task);
	const uint64_t woken = to - MIN(queued_ns, to - from);
	const struct stack_pair stacks = { .chain = chain };
	timeline_add_piece(
		&task->timeline,
		(struct piece){ .time = from, .weight = woken - from, .stacks = stacks, .state = EVENT_BLOCKED });
	timeline_add_piece(
		&task->timeline,
		(struct piece){ .time = woken, .weight = to - woken, .stacks = stacks, .state = EVENT_RUNNABLE });
}

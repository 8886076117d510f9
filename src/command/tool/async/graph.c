/* Gives the life of every task to the profile, each moment once. */
#include "command/tool/async/tally.h"

struct drawing {
	struct task_namer *namer;
	struct recorder *recorder;
	struct task_frames frames;
};

/* `kernel` may be NULL. */
static void draw(struct drawing *drawing, const struct stack *kernel, struct event event)
{
	if (!event.weight)
		return;
	event.cpu = EVENT_NO_CPU;
	event.stack = task_frames_record(&drawing->frames, drawing->recorder);
	if (kernel)
		event.stack = recorder_push_stack(drawing->recorder, event.stack, kernel);
	recorder_add_event(drawing->recorder, &event);
}

static void draw_wait(struct drawing *drawing, const struct wait_tally *wait)
{
	task_frames_of_chain(drawing->namer, wait->task->kind, wait->chain, &drawing->frames);
	draw(drawing, NULL, (struct event){ .weight = wait->queued, .state = EVENT_QUEUED });
	if (!wait->chain)
		VEC_PUSH(&drawing->frames, { .source.function = WAITING_FRAME, .kind = RECORDED_FUTURE });
	draw(drawing, NULL, (struct event){ .weight = wait->waited, .count = wait->count, .state = EVENT_WAITING });
}

/* The time is exact. The stacks only share it out, and a wait's stack gets no more than was measured there. */
static void draw_polls(struct drawing *drawing, const struct task_tally *task, enum event_state state, uint64_t ns)
{
	uint64_t weight = 0;
	VEC_FOR (stack, &task->stacks[state])
		weight += stack->weight;
	if (state != EVENT_RUNNING)
		weight = MAX(weight, ns);
	VEC_FOR (stack, &task->stacks[state]) {
		const uint64_t share = (uint64_t)((unsigned __int128)ns * stack->weight / MAX(weight, 1));
		ns -= share;
		weight -= stack->weight;
		task_frames_of_poll(drawing->namer, task->kind, stack->user, &drawing->frames);
		draw(drawing, stack->kernel,
		     (struct event){ .weight = share,
				     .count = state == EVENT_RUNNING ? stack->weight : 0,
				     .state = state,
				     .cut = stack->user->cut
						    ?: stack->kernel ? stack->kernel->cut
								     : CUT_NONE });
	}
	task_frames_of_poll(drawing->namer, task->kind, NULL, &drawing->frames);
	draw(drawing, NULL, (struct event){ .weight = ns, .state = state, .is_unsampled = true });
}

void async_tally_draw(struct async_tally *tally, struct recorder *recorder)
{
	struct drawing drawing = { .namer = &tally->namer, .recorder = recorder };
	recorder_start(recorder, RECORDING_ASYNC, 0, NULL);
	VEC_FOR (wait, &tally->waits)
		draw_wait(&drawing, wait);
	TABLE_FOR (entry, &tally->tasks) {
		const struct task_tally *task = entry->pointer;
		const struct poll_times *polls = &task->polls;
		/* Only a loss can make the parts exceed the whole. */
		draw_polls(&drawing, task, EVENT_RUNNING,
			   polls->busy - MIN(polls->blocked + polls->runnable, polls->busy));
		draw_polls(&drawing, task, EVENT_BLOCKED, polls->blocked);
		draw_polls(&drawing, task, EVENT_RUNNABLE, polls->runnable);
		task_frames_of_chain(drawing.namer, task->kind, 0, &drawing.frames);
		draw(&drawing, NULL, (struct event){ .weight = polls->in_probes, .state = EVENT_IN_PROBES });
	}
	vec_deinit(&drawing.frames);
}

/* Gives the time of slow calls to the profile, each moment of a thread once. */
#include "base/text.h"
#include "command/tool/async/frames.h"
#include "command/tool/latency.h"
#include "stack/recorder.h"

#define ACROSS_THREADS_FRAME "[between threads]"
#define UNSPLIT_FRAME "[not split]"

/* The keys of @unsampled. */
enum { KEY_THREAD_NAME, KEY_PID, KEY_TID, KEY_STACK };

struct canvas {
	struct recorder *recorder;
	struct task_namer *namer; /* NULL unless the call is async. */
};

static uint32_t push(struct recorder *recorder, struct event *event, const struct named_stack *stack)
{
	if (!stack)
		return event->stack;
	event->cut = event->cut ?: stack->stack->cut;
	return recorder_push_stack(recorder, event->stack, stack->stack);
}

/* An async call's stacks start at its task's future, so that its waits and its polls meet. */
static uint32_t push_async(const struct canvas *canvas, const struct timed_call *call, struct stack_pair stacks,
			   struct event *event)
{
	AUTO_VEC struct task_frames frames = { 0 };
	if (call->kind && stacks.user) {
		event->cut = stacks.user->stack->cut;
		task_frames_of_poll(canvas->namer, call->kind, stacks.user->stack, &frames);
	} else if (call->kind) {
		task_frames_of_chain(canvas->namer, call->kind, stacks.chain, &frames);
	}
	const uint32_t stack = task_frames_record(&frames, canvas->recorder);
	if (stacks.user || stacks.chain || (call->kind && text_equal(call->kind->name, call->frame_name)))
		return stack;
	return recorder_push_source(canvas->recorder, stack, RECORDED_FUTURE,
				    &(struct source_frame){ .function = call->frame_name });
}

/* `leaf` may be NULL. */
static void draw(const struct canvas *canvas, const struct timed_call *call, struct stack_pair stacks, const char *leaf,
		 struct event event)
{
	struct recorder *recorder = canvas->recorder;
	if (!event.weight)
		return;
	event.cpu = EVENT_NO_CPU;
	event.thread = call->is_async
			       ? 0
			       : recorder_thread(recorder, call->pid, call->ending_tid ?: call->tid, call->thread_name);
	event.stack = call->is_async ? push_async(canvas, call, stacks, &event) : push(recorder, &event, stacks.user);
	event.stack = push(recorder, &event, stacks.kernel);
	if (leaf)
		event.stack = recorder_push_label(recorder, event.stack, leaf);
	recorder_add_event(recorder, &event);
}

static void draw_unsampled(const struct canvas *canvas, const struct timed_call *call, enum event_state state,
			   uint64_t ns)
{
	draw(canvas, call, (struct stack_pair){ .user = call->stacks.user }, UNSAMPLED_FRAME,
	     (struct event){ .weight = ns, .state = state, .is_unsampled = true });
}

/* Returns their length, once they have lost what the split has lost to the probes. */
static uint64_t fit_waits(struct piece_list *pieces, uint64_t ns)
{
	uint64_t kept[EVENT_STATES] = { 0 };
	VEC_FOR (piece, pieces)
		kept[piece->state] += piece->state == EVENT_RUNNING ? 0 : piece->weight;
	const uint64_t waited = kept[EVENT_RUNNABLE] + kept[EVENT_BLOCKED];
	if (waited <= ns)
		return waited;
	leave_out_pause(kept, waited - ns);
	VEC_FOR (piece, pieces) {
		if (piece->state != EVENT_RUNNING) {
			piece->weight = MIN(piece->weight, kept[piece->state]);
			kept[piece->state] -= piece->weight;
		}
	}
	return ns;
}

void latency_draw_call(struct recorder *recorder, struct task_namer *namer, struct timeline *timeline,
		       const struct timed_call *call)
{
	const struct canvas *canvas = &(struct canvas){ .recorder = recorder, .namer = namer };
	if (call->split == SPLIT_ACROSS_THREADS) {
		draw(canvas, call, call->is_async ? (struct stack_pair){ 0 } : call->stacks,
		     call->is_async ? UNSPLIT_FRAME : ACROSS_THREADS_FRAME,
		     (struct event){ .weight = call_ns(call), .state = EVENT_UNKNOWN });
		return;
	}
	AUTO_VEC struct piece_list pieces = { 0 };
	uint64_t ns = timeline_take(timeline, call->period, call->paused_ns, &pieces);
	if (call->split == SPLIT_LOST) {
		draw_unsampled(canvas, call, EVENT_UNKNOWN, ns);
		return;
	}
	uint64_t samples = 0, running = ns - fit_waits(&pieces, ns);
	VEC_FOR (piece, &pieces)
		samples += piece->state == EVENT_RUNNING ? piece->weight : 0;
	VEC_FOR (piece, &pieces) {
		struct event event = { .weight = piece->weight, .count = 1, .state = piece->state };
		if (piece->state == EVENT_RUNNING && samples) {
			event.count = piece->weight;
			event.weight = (uint64_t)((unsigned __int128)running * piece->weight / samples);
			running -= event.weight;
			samples -= piece->weight;
		}
		if (piece_is_between_polls(piece))
			event.state = piece->state == EVENT_BLOCKED ? EVENT_WAITING : EVENT_QUEUED;
		draw(canvas, call, piece->stacks, NULL, event);
	}
	draw_unsampled(canvas, call, EVENT_RUNNING, running);
}

void latency_draw_unsampled(struct recorder *recorder, const struct report *report)
{
	AUTO_VEC struct value_list keys = { 0 };
	VEC_FOR (row, &report->rows) {
		load_keys(report->columns[0], row->key, &keys);
		struct timed_call calls = { .pid = (pid_t)keys.items[KEY_PID].integer,
					    .tid = (pid_t)keys.items[KEY_TID].integer,
					    .thread_name = (char *)keys.items[KEY_THREAD_NAME].bytes,
					    .stacks.user = keys.items[KEY_STACK].stack };
		draw_unsampled(&(struct canvas){ .recorder = recorder }, &calls, EVENT_RUNNING,
			       report_cell(report, row, 0)->value);
	}
}

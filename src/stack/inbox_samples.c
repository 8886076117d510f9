/* Reading what bpf/sampler.c sends. */
#include "stack/inbox.h"

static void forget(struct inbox *inbox, uint64_t id)
{
	struct table_entry *entry = table_find(&inbox->arrivals, &id, sizeof(id));
	if (entry) {
		free(entry->pointer);
		table_remove(&inbox->arrivals, entry);
	}
}

/* Its record came earlier. */
static const struct stack *take_stack(struct inbox *inbox, uint64_t id)
{
	const struct arrival *arrival = id == STACK_ID_EMPTY ? NULL : inbox_find(inbox, id);
	if (!arrival)
		return stack_intern(inbox->store, NULL, 0, id == STACK_ID_EMPTY ? CUT_NONE : CUT_LOST);
	const struct stack *stack = arrival->stack;
	if (id & STACK_ID_SERIAL)
		forget(inbox, id);
	return stack;
}

static enum stack_cut add_stack(struct frame_list *frames, const struct stack *stack)
{
	for (const struct stack *rest = stack; rest->count; rest = rest->caller)
		VEC_PUSH(frames, rest->frame);
	return stack->cut;
}

static enum stack_cut add_user_frames(struct inbox *inbox, const struct stack_header *header, size_t size)
{
	if (header->id != STACK_ID_EMPTY && (header->id & STACK_ID_SAMPLE) != STACK_ID_SAMPLE)
		return add_stack(&inbox->sample_frames, take_stack(inbox, header->id));
	return inbox_add_user_frames(inbox, header, (size - sizeof(*header)) / sizeof(uint64_t), &inbox->sample_frames);
}

void inbox_read_sample(struct inbox *inbox, const struct sample_header *sent, size_t size)
{
	const struct stack_header *header = (const struct stack_header *)(sent + 1);
	struct stack_sample sample = {
		.event = { .time = header->time,
			   .count = 1,
			   .cpu = EVENT_NO_CPU,
			   .state = sent->leaving_tid ? EVENT_BLOCKED : EVENT_RUNNING },
		.thread = { .pid = header->pid, .tid = sent->leaving_tid },
	};
	memcpy(sample.thread.name, sent->thread_name, THREAD_NAME_SIZE - 1);
	inbox->sample_frames.count = 0;
	sample.is_kernel_cut = add_stack(&inbox->sample_frames, take_stack(inbox, sent->kernel)) != CUT_NONE;
	sample.event.cut = add_user_frames(inbox, header, size - sizeof(*sent));
	sample.frames = inbox->sample_frames.items;
	sample.frame_count = inbox->sample_frames.count;
	sample_queue_add(&inbox->samples, &sample);
	inbox->latest_sample_time = header->time;
	inbox->sampling_ns += sent->earlier_cost_ns;
}

void inbox_take_samples(struct inbox *inbox, struct sample_queue *out)
{
	sample_queue_take(&inbox->samples, out);
	out->lost += __atomic_exchange_n(&inbox->maps->shared->lost_samples, 0, __ATOMIC_RELAXED);
}

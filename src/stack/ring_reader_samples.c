#include "stack/ring_reader_samples.h"

#include "stack/ring_reader.h"

enum { MAX_RECORDS = 1 << 20 };

struct sample_thread sample_thread_of(const struct sample_header *header)
{
	struct sample_thread thread = { .pid = header->pid, .tid = header->tid };
	memcpy(thread.name, header->thread_name, strnlen(header->thread_name, THREAD_NAME_SIZE - 1));
	return thread;
}

void sample_batch_deinit(struct sample_batch *batch)
{
	vec_deinit(&batch->records);
	sample_queue_deinit(&batch->stacks);
}

size_t sample_batch_size(const struct sample_batch *batch)
{
	return batch->records.count * sizeof(struct thread_record) + sample_queue_size(&batch->stacks);
}

/* False if there is no room for it. */
static bool queue_stack(struct ring_reader *reader, const struct sample_header *sent, size_t size)
{
	const struct stack_header *header = (const struct stack_header *)(sent + 1);
	const uint64_t *words = (const uint64_t *)(header + 1);
	size_t user_count = (size - sizeof(*sent) - sizeof(*header)) / sizeof(*words) - sent->kernel_count;
	struct stack_sample sample = {
		/* A wait that loses its stack is not lost itself. */
		.event = { .time = sent->time, .count = sent->action == THREAD_SAMPLED, .cpu = sent->cpu },
		.thread = sample_thread_of(sent),
		.is_kernel_cut = sent->kernel_count == MAX_KERNEL_FRAMES,
	};
	reader->sample_frames.count = 0;
	frames_add_kernel(&reader->sample_frames, words + user_count, sent->kernel_count);
	sample.event.cut = ring_reader_add_user_frames(reader, header, user_count, &reader->sample_frames);
	sample.frames = reader->sample_frames.items;
	sample.frame_count = reader->sample_frames.count;

	struct sample_queue *stacks = &reader->samples.stacks;
	size_t count_before = stacks->samples.count;
	sample_queue_add(stacks, &sample);
	return stacks->samples.count > count_before;
}

void ring_reader_read_sample(struct ring_reader *reader, const struct sample_header *sent, size_t size)
{
	struct sample_batch *batch = &reader->samples;
	reader->latest_sample_time = sent->time;
	reader->sampling_ns += sent->earlier_cost_ns;
	if (batch->records.count < MAX_RECORDS) {
		bool has_stack = size > sizeof(*sent) && queue_stack(reader, sent, size);
		VEC_PUSH(&batch->records, { .header = *sent, .has_stack = has_stack });
		return;
	}
	batch->gap_at = batch->gap_at ? batch->gap_at : sent->time;
	batch->stacks.lost += sent->action == THREAD_SAMPLED || sent->action == THREAD_SCHEDULED;
}

void ring_reader_take_samples(struct ring_reader *reader, struct sample_batch *out)
{
	struct sample_batch *batch = &reader->samples;
	__auto_type spare = out->records;
	spare.count = 0;
	out->records = batch->records;
	batch->records = spare;
	out->gap_at = batch->gap_at;
	batch->gap_at = 0;
	sample_queue_take(&batch->stacks, &out->stacks);
	out->stacks.lost += __atomic_exchange_n(&reader->maps->shared->lost_samples, 0, __ATOMIC_RELAXED);
}

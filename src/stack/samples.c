#include "stack/samples.h"

enum { MAX_QUEUED_BYTES = 128 << 20 };

/* Most frames are in the same image as their callee, so one reference serves each run of them. */
static void each_run(const struct stack_frame *frames, size_t count, void (*visit)(struct image *))
{
	for (size_t i = 0; i < count; i++)
		if (!i || frames[i].image != frames[i - 1].image)
			visit(frames[i].image);
}

enum stack_cut sample_cut(const struct stack_sample *sample)
{
	return !sample->event.cut && sample->is_kernel_cut ? CUT_DEPTH : sample->event.cut;
}

struct stack_sample sample_copy(const struct stack_sample *sample)
{
	struct stack_frame *frames = xcalloc(sample->frame_count + 1, sizeof(*frames));
	for (size_t i = 0; i < sample->frame_count; i++)
		frames[i] = sample->frames[i];
	each_run(frames, sample->frame_count, image_ref);
	struct stack_sample copy = *sample;
	copy.frames = frames;
	return copy;
}

void sample_copy_deinit(struct stack_sample *copy)
{
	each_run(copy->frames, copy->frame_count, image_unref);
	free((void *)copy->frames);
	*copy = (struct stack_sample){ 0 };
}

void frames_add_kernel(struct frame_list *frames, const uint64_t *addresses, size_t count)
{
	size_t leaf = frames->count;
	for (size_t i = 0; i < count; i++)
		if (addresses[i] < PERF_CONTEXT_MAX)
			VEC_PUSH(frames,
				 { .image = image_kernel(), .place = addresses[i], .is_return = frames->count > leaf });
}

static void append(struct frame_list *frames, const struct stack_frame *more, size_t count)
{
	VEC_RESERVE(frames, frames->count + count);
	if (count)
		memcpy(frames->items + frames->count, more, count * sizeof(*more));
	frames->count += count;
}

void frames_add(struct frame_list *frames, const struct frame_list *more)
{
	append(frames, more->items, more->count);
}

static void clear(struct sample_queue *queue)
{
	const struct stack_frame *frames = queue->frames.items;
	VEC_FOR (sample, &queue->samples) {
		each_run(frames, sample->frame_count, image_unref);
		frames += sample->frame_count;
	}
	queue->samples.count = queue->frames.count = queue->lost = 0;
}

void sample_queue_deinit(struct sample_queue *queue)
{
	clear(queue);
	vec_deinit(&queue->samples);
	vec_deinit(&queue->frames);
}

size_t sample_queue_size(const struct sample_queue *queue)
{
	return queue->samples.count * sizeof(struct stack_sample) + queue->frames.count * sizeof(struct stack_frame);
}

void sample_queue_add(struct sample_queue *queue, const struct stack_sample *sample)
{
	if (sample_queue_size(queue) > MAX_QUEUED_BYTES) {
		queue->lost += sample->event.count;
		return;
	}
	VEC_PUSH(&queue->samples, *sample);
	append(&queue->frames, sample->frames, sample->frame_count);
	each_run(sample->frames, sample->frame_count, image_ref);
}

void sample_queue_take(struct sample_queue *queue, struct sample_queue *out)
{
	struct sample_queue spare = *out;
	clear(&spare);
	*out = *queue;
	*queue = spare;
	const struct stack_frame *frames = out->frames.items;
	VEC_FOR (sample, &out->samples) {
		sample->frames = frames;
		frames += sample->frame_count;
	}
}

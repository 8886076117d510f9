/* Samples on their way from the thread that gets their stacks to the one that records them. */
#pragma once

#include "abi/sample.h"
#include "record/event.h"
#include "stack/walk.h"

struct sample_thread {
	pid_t pid;
	pid_t tid;
	char name[THREAD_NAME_SIZE];
};

struct stack_sample {
	struct event event; /* Its `cut` is that of the user frames. The recorder sets its `thread` and `stack`. */
	struct sample_thread thread;
	const struct stack_frame *frames; /* Leaf first: the kernel's, then the user's. */
	size_t frame_count;
	bool is_kernel_cut;
	const struct waker *waker; /* Only on its way to the recorder, and only if it ends a blocked wait. */
};

struct waker {
	struct stack_sample stack; /* Its thread is zeroed if no thread is to be named. */
	const char *label;	   /* For the root of that stack, or NULL. */
};

/* Of the whole stack. */
enum stack_cut sample_cut(const struct stack_sample *sample);

/* A copy that has its own frames, and keeps their images. */
struct stack_sample sample_copy(const struct stack_sample *sample);
void sample_copy_deinit(struct stack_sample *copy);

/* Adds kernel addresses, leaf first. perf's PERF_CONTEXT_ markers are skipped. */
void frames_add_kernel(struct frame_list *frames, const uint64_t *addresses, size_t count);
void frames_add(struct frame_list *frames, const struct frame_list *more);

/* It keeps the images of its frames. A zeroed one is empty. */
struct sample_queue {
	VEC(struct stack_sample) samples;
	struct frame_list frames;
	uint64_t lost;
};

/* Before the address spaces that its frames came from are freed. */
void sample_queue_deinit(struct sample_queue *queue);
/* In bytes. */
size_t sample_queue_size(const struct sample_queue *queue);
/* Copies the frames. If the reader is stuck, a full queue counts the sample as lost. */
void sample_queue_add(struct sample_queue *queue, const struct stack_sample *sample);
/* Replaces what `out` holds with all that is in `queue`. Only after this can the samples be read. */
void sample_queue_take(struct sample_queue *queue, struct sample_queue *out);

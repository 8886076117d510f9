/* What bpf/sampler*.c has sent, on its way from the thread that reads it to the sampler. */
#pragma once

#include "stack/samples.h"

struct thread_record {
	struct sample_header header;
	bool has_stack; /* It is then the next one of the batch's `stacks`. */
};

/* A zeroed one is empty. */
struct sample_batch {
	VEC(struct thread_record) records; /* Those of one thread are in the order of their times. */
	struct sample_queue stacks;
	uint64_t gap_at; /* If it is not 0, the batch was full then, and later records were dropped. */
};

struct sample_thread sample_thread_of(const struct sample_header *header);

void sample_batch_deinit(struct sample_batch *batch);
/* In bytes. */
size_t sample_batch_size(const struct sample_batch *batch);

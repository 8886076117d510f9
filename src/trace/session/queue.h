/* Records between the ring buffer and the consumer, where they are put in time order. */
#pragma once

#include "abi/record.h"
#include "base/buf.h"
#include "base/error.h"
#include "base/vec.h"

struct queued_record {
	uint64_t time;
	size_t offset;
};

struct record_queue {
	struct ring_buffer *ring;
	size_t ring_size;
	size_t budget;
	struct buf bytes;
	VEC(struct queued_record) records;
	bool is_sorted;
};

MUST_USE struct error *queue_init(struct record_queue *queue, int ring_fd, size_t ring_size);
void queue_deinit(struct record_queue *queue);

/* Takes all that the ring held at the call, and sorts. A committed speculation becomes its records, at its own time. */
void queue_fill(struct record_queue *queue);
/* Forgets the first `count`. */
void queue_remove(struct record_queue *queue, size_t count);

static inline const struct record_header *queue_at(const struct record_queue *queue, size_t index)
{
	return (const void *)(queue->bytes.data + queue->records.items[index].offset);
}

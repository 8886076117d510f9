#include "trace/session/queue.h"

#include <bpf/libbpf.h>
#include <errno.h>

static void add(struct record_queue *queue, const struct record_header *header, uint64_t time)
{
	queue->is_sorted &= !queue->records.count || VEC_LAST(&queue->records)->time <= time;
	VEC_PUSH(&queue->records, { time, queue->bytes.size });
	buf_add(&queue->bytes, header, header->size);
}

static int receive(void *context, void *data, size_t size)
{
	struct record_queue *queue = context;
	const struct record_header *header = data;
	if (header->kind == RECORD_COMMIT) {
		for (size_t at = sizeof(*header); at < size;) {
			const struct record_header *inner = (const void *)((char *)data + at);
			add(queue, inner, header->timestamp);
			at += inner->size;
		}
	} else if (header->kind != RECORD_WAKE) {
		add(queue, header, header->timestamp);
	}
	/* Producers may keep up with this loop for ever. */
	queue->budget -= MIN(queue->budget, size);
	return queue->budget ? 0 : -EAGAIN;
}

struct error *queue_init(struct record_queue *queue, int ring_fd, size_t ring_size)
{
	*queue = (struct record_queue){ ring_buffer__new(ring_fd, receive, queue, NULL), ring_size, .is_sorted = true };
	return queue->ring ? NULL : error_errno(errno, "failed to map the ring buffer");
}

void queue_deinit(struct record_queue *queue)
{
	ring_buffer__free(queue->ring);
	buf_deinit(&queue->bytes);
	vec_deinit(&queue->records);
}

static int compare_records(const void *left, const void *right)
{
	const struct queued_record *a = left;
	const struct queued_record *b = right;
	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->offset, b->offset);
}

void queue_fill(struct record_queue *queue)
{
	queue->budget = queue->ring_size;
	ring_buffer__consume(queue->ring);
	if (!queue->is_sorted)
		VEC_SORT(&queue->records, compare_records);
	queue->is_sorted = true;
}

void queue_remove(struct record_queue *queue, size_t count)
{
	AUTO_BUF struct buf rest = { 0 };
	for (size_t i = count; i < queue->records.count; i++) {
		const struct record_header *header = queue_at(queue, i);
		queue->records.items[i - count] = (struct queued_record){ queue->records.items[i].time, rest.size };
		buf_add(&rest, header, header->size);
	}
	queue->records.count -= count;
	buf_resize(&queue->bytes, 0);
	buf_add(&queue->bytes, rest.data, rest.size);
}

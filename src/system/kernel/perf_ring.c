#include "system/kernel/perf_ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <time.h>

void perf_ring_prepare(struct perf_event_attr *attr)
{
	attr->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	attr->sample_id_all = true;
	attr->use_clockid = true;
	attr->clockid = CLOCK_MONOTONIC;
}

/*
 * The ring belongs to an idle event of its own. On a target's thread, it would hang up when that thread exits. It is on
 * dowse's thread only where it must be, since the first event on any thread waits for a grace period.
 */
struct error *perf_ring_open(const struct perf_event_attr *attr, pid_t owner, int cpu, size_t size,
			     struct perf_ring *out)
{
	const struct perf_event_attr idle = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = true,
		.exclude_kernel = true,
		.use_clockid = true,
		.clockid = attr->clockid,
		.watermark = true,
		.wakeup_watermark = attr->watermark && attr->wakeup_watermark ? attr->wakeup_watermark : size / 4,
	};
	AUTO_CLOSE int fd = -1;
	TRY(perf_event_open(&idle, owner, cpu, &fd));
	void *memory = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return error_hint(error_errno(errno == EPERM ? ENOMEM : errno, "cannot map a perf ring"),
				  "raise `ulimit -l` or the sysctl kernel.perf_event_mlock_kb");
	*out = (struct perf_ring){ .fd = take_fd(&fd), .cpu = cpu, .page = memory, .size = size };
	return NULL;
}

void perf_ring_close(struct perf_ring *ring)
{
	if (!ring->page)
		return;
	munmap(ring->page, getpagesize() + ring->size);
	close(ring->fd);
	buf_deinit(&ring->joined);
	*ring = (struct perf_ring){ 0 };
}

/* The task and the time come first in a sample, and last in any other record. */
static bool parse_record(struct reader bytes, struct perf_record *out)
{
	struct perf_event_header header;
	struct {
		uint32_t pid, tid;
		uint64_t time;
	} id;
	if (!read_bytes(&bytes, sizeof(header), &header) || reader_left(&bytes) < sizeof(id))
		return false;
	size_t size = reader_left(&bytes) - sizeof(id);
	bool is_sample = header.type == PERF_RECORD_SAMPLE;
	memcpy(&id, bytes.at + (is_sample ? 0 : size), sizeof(id));
	*out = (struct perf_record){
		.type = header.type,
		.misc = header.misc,
		.pid = id.pid,
		.tid = id.tid,
		.time = id.time,
		.body = reader_of(bytes.at + (is_sample ? sizeof(id) : 0), size),
	};
	return true;
}

bool perf_record_task(const struct perf_record *record, struct perf_task_ids *out)
{
	struct reader body = record->body;
	return read_bytes(&body, sizeof(*out), out);
}

void perf_ring_collect(struct perf_ring *ring, uint64_t until, struct perf_record_list *out)
{
	if (!ring->page)
		return;
	const uint8_t *data = (const uint8_t *)ring->page + getpagesize();
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	while (ring->collected_to < head) {
		size_t at = ring->collected_to & (ring->size - 1), before_end = ring->size - at;
		const void *bytes = data + at;
		size_t size = ((const struct perf_event_header *)bytes)->size;
		if (size > before_end) {
			ring->joined.size = 0;
			buf_add(&ring->joined, bytes, before_end);
			buf_add(&ring->joined, data, size - before_end);
			bytes = ring->joined.data;
		}
		struct perf_record record;
		if (parse_record(reader_of(bytes, size), &record)) {
			if (record.time > until)
				return;
			record.cpu = ring->cpu;
			VEC_PUSH(out, record);
		}
		ring->collected_to = size ? ring->collected_to + size : head;
	}
}

void perf_ring_release(struct perf_ring *ring)
{
	if (ring->page)
		__atomic_store_n(&ring->page->data_tail, ring->collected_to, __ATOMIC_RELEASE);
}

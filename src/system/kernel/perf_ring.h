/* The ring into which the perf events of one CPU write their records. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"
#include "system/kernel/perf_event.h"

struct perf_record {
	uint32_t type; /* PERF_RECORD_ */
	uint16_t misc;
	uint16_t cpu; /* That of its ring. */
	pid_t pid;    /* The task that was running. 0 for the idle task, and for one outside dowse's pid namespace. */
	pid_t tid;
	uint64_t time;
	struct reader body; /* What follows the header. In a sample, what follows the time. */
};

/* How the body of a PERF_RECORD_FORK or _EXIT begins. */
struct perf_task_ids {
	pid_t pid, parent_pid, tid, parent_tid;
};

MUST_USE bool perf_record_task(const struct perf_record *record, struct perf_task_ids *out);

struct perf_record_list VEC_OF(struct perf_record);

/* A zeroed one is closed. */
struct perf_ring {
	int fd;
	int cpu;
	struct perf_event_mmap_page *page;
	size_t size;
	uint64_t collected_to;
	struct buf joined; /* The one record that wraps around the end. */
};

/* Makes an event's records fit for a ring: they get the task and the time, on CLOCK_MONOTONIC. */
void perf_ring_prepare(struct perf_event_attr *attr);
/*
 * `size` is a power of two. The error's code is ENOMEM if that is over the locked-memory limit. `owner` is 0 or
 * PERF_EVERY_PROCESS, as the events are on threads or not.
 */
MUST_USE struct error *perf_ring_open(const struct perf_event_attr *attr, pid_t owner, int cpu, size_t size,
				      struct perf_ring *out);
void perf_ring_close(struct perf_ring *ring);

/* Adds the records up to that time. They stay valid until perf_ring_release(). */
void perf_ring_collect(struct perf_ring *ring, uint64_t until, struct perf_record_list *out);
void perf_ring_release(struct perf_ring *ring);

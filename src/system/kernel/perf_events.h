/*
 * Copies of one perf event: one for each CPU and thread, since the kernel lets only per-CPU events be inherited, or one
 * for each CPU alone. The events of a CPU share a ring, and the rings are read in time order.
 *
 * The set follows the CPUs as they come and go, and keeps count of the time in which it could take no samples. Both
 * happen as it is drained. A set whose records nobody wants is given to a perf_monitor.
 */
#pragma once

#include "system/kernel/perf_ring.h"

struct perf_events;

/* A set should be drained at least this often, for the CPUs that come without a word from the kernel. */
enum { PERF_CHECK_INTERVAL_MS = 250 };

/*
 * `ring_size` is in bytes for each CPU, or 0 for no rings. Rings shrink to fit the locked-memory limit.
 *
 * With rings, the set adds PERF_SAMPLE_TID, PERF_SAMPLE_TIME, sample_id_all and CLOCK_MONOTONIC to `attr`, and, unless
 * `attr` says when to wake up, wakes at a quarter of the ring. PERF_SAMPLE_IP, _ID, _STREAM_ID, _CPU and _IDENTIFIER
 * must not be set: they would move the timestamp.
 */
MUST_USE struct error *perf_events_new(const struct perf_event_attr *attr, size_t ring_size, struct perf_events **out);
/* Accepts NULL. */
void perf_events_free(struct perf_events *events);

enum { PERF_EVERY_CPU = -1, PERF_ANY_ONE_CPU = -2 };

/* Before anything is added. `cpu` is a number, or one of the above. */
void perf_events_choose_cpu(struct perf_events *events, int cpu);
/* Before anything is added: runs a BPF program at each sample. The set takes over the descriptor. */
void perf_events_set_program(struct perf_events *events, int program);
/* Says whether inherited events that are added from now on go only to new threads, and not to new processes. */
void perf_events_skip_children(struct perf_events *events, bool skip);

/*
 * Opens the event on each thread of `pid`, or on PERF_EVERY_PROCESS. The error's code is the kernel's errno. A set that
 * takes no samples moves to whole CPUs when its threads are too many, and then drops the records of other processes.
 */
MUST_USE struct error *perf_events_add(struct perf_events *events, pid_t pid);
/* Optional, for a set on threads: does the slow part of the first perf_events_add() ahead of it. */
MUST_USE struct error *perf_events_open_rings(struct perf_events *events);

void perf_events_enable(struct perf_events *events);
/* For good. */
void perf_events_disable(struct perf_events *events);

typedef void perf_record_handler(void *context, const struct perf_record *record);

/* Readable when the set wants draining. */
int perf_events_fd(const struct perf_events *events);
/*
 * Hands over, oldest first, every record that was written before the call. Never blocks. After a time in which a CPU
 * had no event comes a PERF_RECORD_LOST with no body. `handle` may be NULL.
 */
void perf_events_drain(struct perf_events *events, perf_record_handler *handle, void *context);
/* The records that the kernel has reported as dropped from full rings, and one for each of those times. */
uint64_t perf_events_lost(const struct perf_events *events);

/* Summed over all events. */
struct perf_coverage {
	uint64_t event_count;
	uint64_t count;	     /* Of what the event counts. */
	uint64_t running_ns; /* Also while throttled. */
	uint64_t absent_ns;  /* The most that CPUs can have been online without an event. */
	uint64_t throttle_count;
	/* The rest is known only for events on whole CPUs. */
	uint64_t throttled_ns;
	uint64_t busy_throttled_ns; /* The part in which a wanted task was running. */
	uint64_t uncounted;	    /* An estimate of what throttling has kept out of `count`. */
};

struct perf_coverage perf_events_coverage(const struct perf_events *events);
/* For a clock that has taken so many samples: those that throttling and new CPUs have cost it. */
uint64_t perf_events_missed(const struct perf_events *events, uint64_t taken);

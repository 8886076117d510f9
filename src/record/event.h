/* What a thread or an async task was doing for some time. Portable. */
#pragma once

#include "abi/cut.h"
#include "base/macros.h"

/* The numbers are stored in files. */
enum event_state {
	EVENT_RUNNING = 0,
	EVENT_RUNNABLE = 1, /* Off its CPU, and waiting for one. */
	EVENT_BLOCKED = 2,
	EVENT_UNKNOWN = 3, /* The records of it were lost. */
	EVENT_STATES,	   /* Those of a thread. An async task has these too: */
	EVENT_WAITING = EVENT_STATES,
	EVENT_QUEUED = 5, /* Woken or new, and not yet polled. */
	EVENT_IN_PROBES = 6,
	EVENT_TASK_STATES,
};

enum { EVENT_NO_CPU = UINT16_MAX };

/*
 * A sample of a clock covers the period that ends with it, and weighs that period. A wait weighs its length, and a
 * long one is told in pieces, of which only the first has a count. CPU time that no sample caught covers the time in
 * which it was used, and has no count.
 *
 * Where wakers are recorded, the last piece of a blocked wait has its waker, and may have no length. The thread's
 * pieces before it are marked as awaiting that.
 */
struct event {
	uint64_t time; /* Its start, on CLOCK_MONOTONIC. 0 if unknown. */
	uint64_t duration;
	uint64_t weight; /* In nanoseconds, unless the recording names another unit. */
	uint64_t count;	 /* Of samples, waits or firings. */
	uint32_t thread; /* These two are rows of the recording's tables. */
	uint32_t stack;
	uint32_t waker_thread; /* So are these. An interrupt has no thread. */
	uint32_t waker_stack;
	uint16_t cpu;
	uint8_t state; /* An enum event_state. */
	uint8_t cut;   /* An enum stack_cut. */
	bool is_unsampled;
	bool awaits_waker;
};

static inline bool event_has_waker(const struct event *event)
{
	return event->waker_thread || event->waker_stack;
}

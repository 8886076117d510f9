/* The maps of the async provider. */
#pragma once

#include "abi/async_block_on.h"

enum task_probe {
	TASK_PROBE_SPAWN,
	TASK_PROBE_START,
	TASK_PROBE_DONE,
	TASK_PROBE_WAKE,
	TASK_PROBE_COMPLETE,
	TASK_PROBE_DROP_START,
	TASK_PROBE_DROP_DONE,
	TASK_PROBE_HAND_OVER,
	TASK_PROBES
};

enum { NO_TASK_ROW = UINT32_MAX, TASK_CHAIN_ARGUMENT = 5, TASK_ARGUMENTS = 10 };

struct kind_row {
	struct task_layout layout;
	uint32_t rows[TASK_PROBES]; /* In the hook's site table, or NO_TASK_ROW. */
	bool is_block_on;
	bool is_launched; /* Tracing began before its process had any task. */
};

/* To a kind's number. */
struct vtable_key {
	uint64_t vtable;
	uint64_t first_kind; /* Of its executor in its module. */
};

/* A mark is a phase and the time at which it began, in one word. Swapping marks cuts a life with no gap or overlap. */
enum task_phase { PHASE_WAITING, PHASE_QUEUED, PHASE_POLLING, PHASE_ENDED };

static inline uint64_t task_mark(enum task_phase phase, uint64_t time)
{
	return time << 2 | phase;
}

static inline enum task_phase mark_phase(uint64_t mark)
{
	return (enum task_phase)(mark & 3);
}

static inline uint64_t mark_time(uint64_t mark)
{
	return mark >> 2;
}

/* A new task may get the address before the thread that ended the old one has deleted it, so an address has two. */
enum { TASK_SLOTS = 2 };

struct task_key {
	uint64_t address;
	uint32_t process; /* A serial number, which neither a later process nor the next program of this one has. */
	uint32_t slot;
};

struct task_identity {
	uint64_t id;
	uint64_t born;
	uint64_t polls;
	uint32_t kind;
	uint32_t origin;
};

struct task_entry {
	uint64_t mark;
	struct task_identity identity;
	uint64_t executor_id; /* 0 until it is read. */
	uint32_t slot;

	/* Of its latest poll. */
	uint32_t depth;
	uint64_t poller; /* The key of a thread. */
	uint32_t poller_tid;
	uint64_t started;   /* Its mark. */
	uint64_t nested_ns; /* As in its frame, which goes with the thread. */

	/* These are written without a lock, so each says what it is true of. */
	uint64_t woken_in; /* The mark that it had. */
	uint64_t woken_at;
	uint32_t waker_kind;
	uint32_t waker_tid;
	uint64_t chain_after; /* The `started` of the poll that left it so. */
	uint64_t chain;
};

/* The time from the mark to `now` that the task has waited. It was queued for the rest. */
static inline uint64_t task_waited(const struct task_entry *task, uint64_t mark, uint64_t now,
				   bool is_queued_unless_woken)
{
	const uint64_t since = mark_time(mark), woken_at = task->woken_at;
	if (mark_phase(mark) != PHASE_WAITING)
		return 0;
	if (task->woken_in != mark)
		return is_queued_unless_woken ? 0 : now - since;
	return woken_at < since ? 0 : (woken_at < now ? woken_at : now) - since;
}

/* Of a poll that began before the trace. */
#define UNKNOWN_SP UINT64_MAX

enum { NO_HEIR = 1 };

/* A poll, or a drop. A drop changes no mark: the task's life is taken to end where it starts. */
struct poll_frame {
	uint64_t address;
	uint64_t sp;
	uint64_t started; /* A mark. */
	uint64_t end;	  /* The same, until some thread swaps in the next. */
	uint64_t nested_ns;
	struct task_identity identity;
	uint64_t executor_id;
	uint32_t is_abandoned;
	uint32_t is_reported; /* The task has ended, and the executor has yet to return. */
	uint32_t is_drop;
	uint32_t has_ended; /* A drop's task has. Until then another thread may yet get it. */
	uint32_t is_away;   /* It holds no worker. */
	uint32_t heir_kind; /* Of the next. */
	uint64_t heir;	    /* The task that is to run the worker meanwhile, NO_HEIR, or 0 if it cannot come back. */
};

struct task_firing {
	uint64_t row;
	uint64_t arg[TASK_ARGUMENTS];
};

enum { MOST_NESTED_POLLS = 8, MOST_TASK_FIRINGS = 8 };

struct task_thread {
	uint32_t process;
	uint32_t tid;
	uint64_t is_worker;
	uint64_t depth;
	struct poll_frame polls[MOST_NESTED_POLLS];
	struct block_on_thread block_on;
	uint64_t awaited;    /* The mark of a poll that has ended its task, which has yet to wake another. Or 0. */
	uint64_t awaiter[2]; /* That one's waker. Its data is either word. */

	/* Of the hit that is under way. */
	uint64_t now;
	uint64_t sp;
	uint64_t bias;
	uint64_t firing_count;
	struct task_firing firings[MOST_TASK_FIRINGS];
	struct task_entry fresh;
};

struct task_process {
	uint64_t ended_at; /* 0 while it runs. */
	uint64_t pid;
};

struct task_counters {
	uint64_t last_id;
	uint64_t last_process __attribute__((aligned(64)));
	struct task_thread blank_thread;
};

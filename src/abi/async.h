/* What the BPF code of the async provider knows about tasks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a site means. Those of block_on are in abi/async_block_on.h. */
enum task_event {
	TASK_SPAWNED,	 /* Its header has been written, or is about to be, and no other thread can have it yet. */
	TASK_POLL_START, /* The executor is about to poll it, or to find that it was cancelled. */
	TASK_POLL_END,	 /* That is over. The task may have been freed, or be running elsewhere. */
	TASK_WOKEN,	 /* A waker is about to run. The state tells whether that will change anything. */
	TASK_SCHEDULED,	 /* A waker has found it idle, and is about to queue it. So may a spawn or a yield be. */
	TASK_ENDING,	 /* It has finished or been cancelled, and its header can still be read. */
	TASK_DROPPED,	 /* It is being cancelled without a poll, unless it has ended or is running. */
	TASK_CANCELLING, /* TASK_SCHEDULED, if the state says that it is cancelled. */

	/* The thread that runs it has changed its state, and still has a reference. The task may be no task at all. */
	TASK_CLAIMED,	/* For the first time: a poll starts, unless it has been cancelled. */
	TASK_RELEASED,	/* Later: the poll is over, unless it is still running. */
	TASK_LEFT,	/* After a TASK_ENDING in a poll: what the thread wakes from now on, the task does not. */
	TASK_ABANDONED, /* The thread's poll has returned Pending, and the task will now be cancelled. */
	TASK_COMPLETED, /* TASK_RELEASED. If nobody wants the output, it is dropped until a TASK_DROP_OVER. */

	TASK_DROPPING,	/* Its future is about to be dropped, unless it has ended or another thread is first. */
	TASK_DROP_OVER, /* With no address, for the drop that began in the same frame. */

	/* Of block_in_place. In a task, the spawn of a kind that `is_worker` starts it. */
	TASK_IN_PLACE,	   /* It is entered. */
	TASK_OUT_OF_PLACE, /* It is about to take the worker back, unless another thread has started on that. */
	FIRST_BLOCK_ON_EVENT = 32,
};

enum task_outcome { TASK_FINISHED, TASK_CANCELLED };

/* How a task came to be known. */
enum task_origin {
	TASK_SEEN_SPAWNED,
	TASK_SEEN_LATE, /* It was spawned while tracing, at a place with no site. Its first queueing is not known. */
	TASK_OLDER,	/* It may be older than the trace, so no spawn fires for it. */
};

enum { NO_TASK_OFFSET = -1 };

/* How to read the tasks of one kind. Offsets are from a task's address. */
struct task_layout {
	uint64_t vtable; /* The file's own address of what `vtable_offset` points to. 0 for block_on. */
	int32_t vtable_offset;
	int32_t state_offset;
	int32_t id_offset; /* Of the executor's own id, or NO_TASK_OFFSET. */
	int32_t future_offset;
	uint32_t awaits; /* The future's row among the awaits, or 0 if its type is not known. */

	/* Bits of the state. */
	uint32_t running;
	uint32_t notified;
	uint32_t ended;
	uint32_t cancelled;
	uint32_t finished;	  /* If there is one, it alone tells the outcome. */
	uint32_t awaited;	  /* If there is one that says that a waker follows the state, for its end. */
	uint32_t has_handle;	  /* If there is one that stands for a reference which is not counted. */
	uint32_t wanted;	  /* Someone will take its output. */
	uint32_t reference_shift; /* The count of references is the state from this bit up. */

	bool is_worker;		/* It is the executor's own, and runs the others. It is not followed. */
	bool tells_abandonment; /* A poll with no TASK_ABANDONED that ends its task has finished it. */
	bool has_ending;	/* Every task passes a TASK_ENDING, once. Else the state at the end of a poll tells. */
};

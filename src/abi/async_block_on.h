/* What the sites of block_on mean, and what a thread keeps of them. */
#pragma once

#include "abi/async.h"

/* At one address they fire in this order. Those of the first group may fire again, or for nothing. */
enum block_on_event {
	BLOCK_ON_POLL_END = FIRST_BLOCK_ON_EVENT,
	BLOCK_ON_LAST_POLL, /* The start of one that lasts until the return. */
	BLOCK_ON_RETURNED,
	BLOCK_ON_LEFT, /* The same, at a place that is surely outside. It ends a poll whose panic has been caught. */
	BLOCK_ON_UNWOUND,
	BLOCK_ON_CALLED,
	BLOCK_ON_POLL_START,

	BLOCK_ON_FUTURE, /* The value is the future's address, and the kind has its type. A poll's first one counts. */

	/* The value is the waker's data. */
	BLOCK_ON_WAKER_CLONED,
	BLOCK_ON_WOKEN,
};

enum { BLOCK_ON_DEPTH = 4 };

/* What stands for a call in the table of tasks. No task's header is at an odd address. */
static inline uint64_t block_on_address(uint32_t tid, uint64_t depth)
{
	return ((uint64_t)tid * BLOCK_ON_DEPTH + depth) * 2 + 1;
}

struct block_on_call {
	uint64_t sp; /* Where it was called, or else first polled. */
	uint64_t poll_sp;
	uint64_t future; /* 0 until a poll has shown it. It is pinned, so not every poll need. */
	uint64_t waker;	 /* 0 until it has been cloned. */
	uint64_t task;	 /* Its address in the table of tasks, from the first poll on. */
	uint32_t kind;
	uint32_t future_kind;
	bool was_seen_called;
	bool is_polling;
	bool is_in_last_poll;
	bool has_shown_future; /* In this poll. */
};

/* The calls that a thread is in, the outermost first. */
struct block_on_thread {
	uint64_t depth;
	struct block_on_call calls[BLOCK_ON_DEPTH];
};

/* To the key of the thread whose block_on has it. */
struct block_on_waker {
	uint64_t data;
	uint64_t process;
};

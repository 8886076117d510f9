/* Between a thread that waits in BPF for its probes (bpf/provider/hold.c), and dowse (src/system/process/holder.h). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the thread is about to do. */
enum hold_kind {
	HOLD_LOAD,	  /* Run a library that the loader has mapped. */
	HOLD_EXEC,	  /* Its next system call runs a new program. */
	HOLD_FORK,	  /* Its next system call makes a process. */
	HOLD_CLONE,	  /* A process or a thread, by the flags in the first argument. */
	HOLD_CLONE3,	  /* The same, by the flags that the first argument points at. */
	HOLD_SPAWN,	  /* A process that will exec by a call which has no trap of its own. */
	HOLD_MMAP,	  /* Map memory, which may take the place of its code. */
	HOLD_MREMAP,	  /* The same, by moving it there. */
	HOLD_THREAD_EXEC, /* As HOLD_EXEC, but the first thread of a process passes. */
};

static inline __attribute__((always_inline)) bool hold_is_move(uint32_t kind)
{
	return kind == HOLD_MMAP || kind == HOLD_MREMAP;
}

/* What a uprobe hands to its program. */
union hold_cookie {
	uint64_t word;
	struct {
		uint32_t pid;
		uint32_t kind : 4;
		uint32_t serial : 28; /* Tells apart the processes that have had one pid. */
	};
};

/* In the ring. The thread then waits for as long as the map `hold_waiting` has its id. */
struct hold_request {
	union hold_cookie cookie;
	uint64_t tid;
};

struct hold_control {
	uint32_t wanted_kinds;		/* A bit for each. */
	uint32_t is_unattended;		/* dowse has not answered, so until it does, nobody waits. */
	uint64_t served_count;		/* While it grows, those in the queue go on waiting. */
	uint64_t missed_count;		/* Threads that went on without an answer. */
	uint64_t unfollowed_count;	/* Those that went on to map over code, and could not be followed. */
	uint64_t unfollowed_exec_count; /* The same for an exec by a thread other than the first. */
};

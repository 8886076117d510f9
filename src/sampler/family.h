/* The threads of some processes and of their descendants. They are found in /proc, so none is stopped for it. */
#pragma once

#include "base/table.h"
#include "stack/spaces.h"
#include "system/process/proc.h"

struct family_thread {
	pid_t tid;
	pid_t pid;
	struct thread_status status; /* As it was last read. */
	uint64_t counted_ns;	     /* The part of its CPU time that needs no more samples. */
	bool has_had_siblings;
	bool has_had_children;
	bool is_beside_parent; /* Another thread of its process has children, and ignores their ends. */

	/* For the sampler. */
	bool was_running;
	bool is_seized;
	bool is_interrupted;
};

/* Set `spaces`, and zero the rest. */
struct family {
	struct spaces *spaces; /* Is told of the processes that end. */
	struct table processes;
	struct table threads; /* From an id to a struct family_thread. */
	uint64_t ended_ns;    /* Used by processes that have gone, and that none of the others has waited for. */
	uint64_t start_ns;    /* What family_cpu_time() leaves out. */
	pid_t latest_pid;
	uint64_t earliest_scan, latest_scan;
};

void family_deinit(struct family *family);

/* The time that they have used so far is not counted. `is_child` says that dowse will wait for them. */
void family_start(struct family *family, const pid_t *pids, size_t count, bool is_child);
/* Looks for new threads and processes, if there may be some, and if it has not lately taken too long. */
void family_update(struct family *family, uint64_t now);

/* NULL if it is not known. */
struct family_thread *family_find(const struct family *family, pid_t tid);
/* Reads its status again. False if it has gone. */
MUST_USE bool family_look_at(struct family_thread *thread);
/* Moves the last entry of `threads` into its place. */
void family_forget(struct family *family, pid_t tid);

uint64_t family_thread_cpu_time(const struct family_thread *thread);
/* What they have all used since the start, by the kernel's count. */
uint64_t family_cpu_time(struct family *family);

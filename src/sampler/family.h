/* The threads of some processes and of their descendants. They are found in /proc, so none is stopped for it. */
#pragma once

#include "base/table.h"
#include "sampler/charges.h"

struct family_thread {
	pid_t tid;
	pid_t pid;
	struct thread_status status; /* As it was last read. */
	uint64_t counted_ns;	     /* The part of its CPU time that needs no more samples. */
	uint64_t charged_ns;	     /* The part that has been added to the charges. */
	uint64_t charged_at;
	bool has_had_siblings;
	bool has_had_children;
	bool is_beside_parent; /* Another thread of its process has children, and ignores their ends. */

	/* For the sampler. */
	bool was_running;
	bool is_seized;
	bool is_interrupted;
};

/* Set the first two, and zero the rest. */
struct family {
	struct spaces *spaces;	 /* Is told of the processes that end. */
	struct charges *charges; /* Is told of those that begin, and of each thread's time. */
	bool has_children;
	struct table processes; /* A set of ids. */
	struct table threads;	/* From an id to a struct family_thread. */
	pid_t latest_pid;
	uint64_t earliest_scan, latest_scan;
};

void family_deinit(struct family *family);

/* The time that they have used so far is not counted. */
void family_start(struct family *family, const struct live_run *run);
/* Looks for new threads and processes, if there may be some, and if it has not lately taken too long. */
void family_update(struct family *family, uint64_t now);

/* NULL if it is not known. */
struct family_thread *family_find(const struct family *family, pid_t tid);
/* Reads its status again. False if it has gone. */
MUST_USE bool family_look_at(struct family_thread *thread);
/* Moves the last entry of `threads` into its place. */
void family_forget(struct family *family, pid_t tid);

struct sample_thread family_identify(const struct family_thread *thread);
/* Adds what the thread has used to the charges. */
void family_charge(struct family *family, struct family_thread *thread);

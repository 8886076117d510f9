/*
 * The CPU time that the kernel charges to the targets, read from outside them and entered in a ledger.
 *
 * A process's CPU clock is exact, and has the time of its threads that have ended. It goes when the process is reaped.
 * If its parent has waited for it, the parent's time for children then grows by all that it had used, exit included.
 * That is the only trace of a process that lived between two readings. perf's own counters are no substitute: they stop
 * before a process gives up its memory, which is much of the cost of a short one.
 *
 * The sampler adds what it knows of single threads. That gives the time a better name, and is all there is for a
 * process that nobody waits for, after its last reading.
 */
#pragma once

#include "sampler/ledger.h"

struct charged_process {
	struct sample_thread owner; /* Of the time that is no known thread's. */
	pid_t parent;		    /* 0 if unknown. */
	uint64_t clock_ns;	    /* These two are as they were last read. */
	uint64_t children_ns;
	int64_t threads_ahead_ns;   /* By how much the sampler's figures for its threads exceed `clock_ns`. */
	uint64_t threads_recent_ns; /* The part of those figures that was surely used after the last reading. */
	uint64_t expected_ns;	    /* Entered already for children that have gone, and not yet in `children_ns`. */
	uint64_t reaped_ns;	    /* What `children_ns` has grown by, and is still to be entered. */
	bool has_gone;
};

DEFINE_MAP_TYPE(charged_processes, pid_t, struct charged_process);

/* Has the sampler add all that it knows by now. Unsampled time is about to be told if `will_settle`. */
typedef void charges_catch_up(void *context, bool will_settle);

/* A zeroed one can be deinitialised. For one thread at a time: the walker's, while that runs. */
struct charges {
	struct ledger ledger;
	struct charged_processes processes;
	charges_catch_up *catch_up;
	void *context;
	bool has_children;
	pid_t command;		/* Until it has been reaped, or 0. */
	uint64_t own_reaped_ns; /* What dowse's own children had used while the command was still there. */
	bool adopts_orphans;
	pid_t last_orphan;	/* That has been reaped since the last reading, or 0. */
	uint64_t orphans_ns;	/* What all of those had used, with their children. */
	uint64_t unplaced_ns;	/* As `expected_ns`, for processes whose parent is unknown. */
	uint64_t read_at;	/* When the clocks had all been read. */
	uint64_t entered_until; /* When the last complete reading began. */
	uint64_t next_reading, next_settlement;
};

/* What the targets have used until now is left out. */
void charges_start(struct charges *charges, struct walker *walker, charges_catch_up *catch_up, void *context);
void charges_deinit(struct charges *charges);

/*
 * For a sampler that finds children under their parents. The command's descendants become dowse's children when their
 * parents end, and the readings reap them, so dowse must start no other process until charges_deinit().
 */
void charges_adopt_orphans(struct charges *charges);
void charges_list_orphans(const struct charges *charges, struct int_list *out);
void charges_reap_orphans(struct charges *charges);

/* Does nothing if it is known. A new one must have begun since the start. `parent` may be 0. */
void charges_add_process(struct charges *charges, pid_t pid, pid_t parent);
/* False if its process is not known, or has gone. */
bool charges_add_thread_time(struct charges *charges, const struct sample_thread *thread, uint64_t ns, uint64_t since,
			     uint64_t until);

/* To be called every few milliseconds. */
void charges_update(struct charges *charges, uint64_t now);
/* On the main thread. Tells the rest of the unsampled time, and sets the result's `cpu_ns`. */
void charges_finish(struct charges *charges);

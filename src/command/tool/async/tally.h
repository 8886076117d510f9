/* What tools/async.d has added up, with the tasks that were still live. All times are in nanoseconds. */
#pragma once

#include "command/tool/async/frames.h"
#include "trace/output/listener.h"

struct poll_times {
	uint64_t count; /* Without drops, which all the times have. */
	uint64_t busy;	/* With the next two, and without the probes. */
	uint64_t blocked;
	uint64_t runnable;
	uint64_t in_probes;
	uint64_t longest;
};

/* Where some polls were in one state. */
struct poll_stack {
	const struct stack *user;
	const struct stack *kernel; /* Or NULL. */
	uint64_t weight;	    /* Samples if they were running, else time. */
};

struct poll_stacks VEC_OF(struct poll_stack);

/* The kinds that have one name and class. */
struct task_tally {
	const struct task_kind *kind;
	uint64_t spawned;
	uint64_t seen_late; /* Of those, the ones whose time before their first poll is not known. */
	uint64_t finished;
	uint64_t cancelled;
	uint64_t live;
	uint64_t waited;
	uint64_t queued;
	struct poll_times polls;
	struct poll_stacks stacks[EVENT_STATES];
};

/* In place of a waking thread: the task was woken before its poll was over, as by yielding. */
enum { WOKEN_IN_POLL = -1 };

struct wait_tally {
	const struct task_tally *task;
	uint64_t chain;
	const struct task_tally *waker; /* With neither this nor a thread, no wake was seen. */
	pid_t waking_thread;
	uint64_t count;
	uint64_t waited;
	uint64_t queued;
	uint64_t longest_queued;
};

struct long_poll_tally {
	const struct task_tally *task;
	bool is_blocked; /* For most of its time. */
	bool is_drop;
	const struct stack *stack;
	uint64_t count;
	uint64_t in_progress;
	uint64_t ns;
	uint64_t longest;
};

struct thread_tally {
	pid_t tid;
	const char *name;
	uint64_t started;
	uint64_t exited; /* Or 0. */
	bool is_worker;	 /* If it has woken a task. */
	bool has_polled; /* The script has seen it start one. */
	/* With -p, from before it was seen to start or end any poll. */
	struct poll_stacks early_samples;
	struct poll_stacks early_blocks;
	/* These leave out what is meant to block: closures, and block_in_place. */
	struct poll_times polls;
	struct table busy_by_task; /* From a pointer to a task_tally. */
};

/* What the script is made from. */
struct async_settings {
	uint64_t over; /* A poll that takes this long blocks its worker. */
	unsigned frequency;
	unsigned max_depth;
	bool is_attached;
};

/* Set `settings`, and zero the rest. */
struct async_tally {
	struct async_settings settings;
	struct async_tasks *provider;
	struct task_namer namer;
	uint64_t began;
	uint64_t ended;

	struct table tasks;   /* To a struct task_tally. */
	struct table threads; /* From an id to a struct thread_tally. */
	VEC(struct wait_tally) waits;
	VEC(struct long_poll_tally) long_polls;
	struct arena arena;
};

void async_tally_deinit(struct async_tally *tally);

/* Takes a printa() of the script. */
void async_tally_take(struct async_tally *tally, const char *format, const struct report *report);
/* These two are in live.c. The first comes after the last printa(). */
MUST_USE struct error *async_tally_add_live(struct async_tally *tally, struct listener *listener);
/* A poll that began before tracing, and has ended. */
void async_add_older_poll(struct async_tally *tally, struct task_tally *task, struct thread_tally *thread, uint64_t ns);

/* These two find a row or add it, by the number of a kind and the id of a thread. */
struct task_tally *async_task(struct async_tally *tally, uint64_t number);
struct thread_tally *async_thread(struct async_tally *tally, uint64_t id);
void async_add_wait(struct async_tally *tally, struct task_tally *task, struct wait_tally wait);
/* `held` is the part of `times` in which they held a worker. */
void async_add_polls(struct async_tally *tally, struct task_tally *task, uint64_t tid, const struct poll_times *times,
		     const struct poll_times *held);
/* The `times` less those of `away`. */
struct poll_times poll_times_without(struct poll_times times, const struct poll_times *away);
void async_add_long_polls(struct async_tally *tally, struct long_poll_tally polls);
/* `keys` are the user's stack and the kernel's. */
void poll_stacks_add(struct poll_stacks *stacks, const struct value *keys, uint64_t weight);

/* NULL if the thread has neither polled nor woken a task. */
const struct thread_tally *async_tally_thread(const struct async_tally *tally, pid_t tid);

/* graph.c */
void async_tally_draw(struct async_tally *tally, struct recorder *recorder);

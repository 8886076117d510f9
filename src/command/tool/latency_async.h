/* What the files share that time async functions for `dowse latency`. */
#pragma once

#include "command/tool/latency.h"
#include "trace/provider/async/tasks.h"
#include "trace/provider/user/async_functions.h"

/* A time on one thread, with the thread's counters then. */
struct moment {
	uint64_t thread;
	uint64_t time;
	uint64_t paused; /* pausetime */
	uint64_t wait_count;
};

/* One whose poll has run a timed function. */
struct watched_task {
	uint64_t id;
	uint64_t kind;
	/* Between polls it has a blocked piece for the wait and a runnable one for the queue, each with a chain. */
	struct timeline timeline;
	size_t merge_size;
	struct moment until; /* What the timeline covers. The thread is 0 between polls. */
	uint64_t paused_ns;
	uint64_t chain; /* After its latest poll. */
	struct async_call *calls;
	size_t call_count;
	bool has_suspended; /* So its end will be told. */
};

struct timed_function {
	const struct probe *probe;
	const char *frame_name; /* As chains have it. */
	uint64_t cancelled_count;
	uint64_t in_progress_count;
	uint64_t unsure_count;
	uint64_t older_count;
	uint64_t lingering_count; /* Of those, the ones that their tasks' awaits still show at the end. */
	uint64_t panicked_count;
	uint64_t unpaired_count;
};

struct async_call {
	struct timed_function *function;
	uint64_t started;
	uint64_t paused_ns;   /* In its own polls. */
	uint64_t task_paused; /* Its task's, at its start. */
	uint64_t first_chain; /* After the poll in which it was first suspended. */
	pid_t pid;
	pid_t tid;
	char thread_name[16];

	struct watched_task *task; /* NULL once that has ended, or if there is none. */
	struct async_call *next, *previous;
	bool has_been_suspended;
	bool has_lost_its_task;
	bool has_changed_tasks;
	bool is_older; /* Than the trace. */
};

/* Calls from before tracing that are alike: their tasks are all in one chain at the end. */
struct lingering_calls {
	const struct timed_function *function;
	uint64_t chain;
	uint64_t count;
	struct live_task example;
};

struct older_calls {
	struct table groups; /* Of struct lingering_calls. */
	bool has_unknown_awaits;
	struct arena arena;
};

/* latency_older.c */
/* Counts the calls in a task that is older than the trace. `watched` is NULL if it has taken no step. */
void older_calls_add(struct older_calls *older, struct chains *chains, const struct table *functions,
		     const struct live_task *task, const struct watched_task *watched);
void older_calls_print(const struct older_calls *older, struct listener *listener, struct async_tasks *provider,
		       size_t top);
void older_calls_deinit(struct older_calls *older);

/* latency_tasks.c */
/* The call is being polled in this task, or with NULL in none. */
void task_take_call(struct watched_task *task, struct async_call *call);
void task_remove_call(struct async_call *call);
/* Each extends the task's timeline. `thread` is that of the poll under way, or NULL if waits are not recorded. */
void task_add_polling(struct watched_task *task, struct timeline *thread, struct moment to);
void task_add_waiting(struct watched_task *task, uint64_t chain, uint64_t queued_ns, uint64_t to);
/* Its calls lose it. */
void task_free(struct watched_task *task);

/* latency_awaits.c. `chains` may be NULL. */
size_t chain_count_calls(struct chains *chains, uint64_t chain, const char *frame_name);
/* Adds the end of a line that starts "waiting ", and the awaits. */
void chain_describe(struct buf *out, struct chains *chains, uint64_t chain, const char *frame_name);
/* `functions` holds each struct timed_function. */
void latency_print_async_totals(struct listener *listener, const struct table *functions, uint64_t unseen_count);

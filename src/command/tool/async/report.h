/* The report of `dowse async`: a tally's rows by name, merged and in order. All times are in nanoseconds. */
#pragma once

#include "command/tool/async/tally.h"

enum waker_class { WAKER_IS_TASK, WAKER_IS_THREAD, WAKER_IS_RUNTIME, WAKER_IS_UNSEEN };

/* Of waits, wakes or long polls. */
struct async_row {
	const struct task_tally *task;
	struct string_list frames; /* From the task's future on. Of wakes, only the leaf. */
	const char *waker;
	enum waker_class waker_class;
	bool is_blocked;
	bool is_drop;

	uint64_t count;
	uint64_t in_progress;
	uint64_t ns; /* Waiting, from wake to poll, or in the polls. */
	uint64_t longest;
	uint64_t queued; /* After waits. */
};

struct async_rows VEC_OF(struct async_row);

struct worker_row {
	const struct thread_tally *thread;
	uint64_t lived; /* While tracing. */
	const struct task_tally *holder;
	uint64_t held;
};

struct async_report {
	struct async_tally *tally;
	bool lines;
	bool no_inline;
	size_t top; /* Of each list, in text. */

	VEC(const struct task_tally *) tasks;
	struct async_rows waits;
	struct async_rows long_polls;
	struct async_rows wakes;
	VEC(struct worker_row) workers;
	struct arena arena; /* For all of those. */
};

/* Set the members before `tasks` first, and zero the rest. Its names are the target's bytes. */
void async_report_gather(struct async_report *report);
void async_report_deinit(struct async_report *report);

/* How many were there before tracing began. */
uint64_t task_tally_older(const struct task_tally *task);

void async_report_add_text(const struct async_report *report, struct buf *out);
void async_report_add_json(const struct async_report *report, bool is_pretty, struct buf *out);

/* The tasks that a process had before its probes were live, found in its memory. */
#pragma once

#include "base/notice.h"
#include "trace/provider/async/chains.h"
#include "trace/provider/async/executor.h"

struct parked_task {
	uint64_t address;
	uint32_t kind;	/* An index in the model. */
	uint64_t chain; /* 0 if its type is not known, or it is in a poll. */
	bool is_queued;
	bool is_running;
	pid_t polling_tid; /* If it is running, and its thread could be told. Else 0. */
};

struct parked_search {
	pid_t pid;
	const struct task_model *model; /* With each layout's `awaits` set. */
	uint64_t bias;			/* What the process adds to the module's addresses. */
	struct chains *chains;
	struct notices *notices; /* Told of memory that was not searched. */

	void *context;
	/* Sets `is_adopted`, unless a probe has met the task first. Its times count from the start of the trace. */
	MUST_USE struct error *(*adopt)(void *context, const struct parked_task *task, bool *is_adopted);
	/* For one that turns out to have ended before it was adopted. It does nothing if a probe has met it since. */
	void (*take_back)(void *context, const struct parked_task *task);
};

/* Call it once the probes are live, so that they see whatever changes meanwhile. It takes a few seconds at most. */
MUST_USE struct error *parked_find(const struct parked_search *search);

/* The processes that inherited events have reached, as the records of their forks and exits tell. */
#pragma once

#include "base/table.h"
#include "system/kernel/perf_ring.h"

/* A zeroed one is empty. */
struct perf_targets {
	struct table pids;
};

struct perf_thread {
	pid_t tid;
	bool skips_children;
};

struct perf_thread_list VEC_OF(struct perf_thread);

void perf_targets_deinit(struct perf_targets *targets);
void perf_targets_add(struct perf_targets *targets, pid_t pid, bool skips_children);
bool perf_targets_have(const struct perf_targets *targets, pid_t pid);
/* Takes any record, of any process, in time order. */
void perf_targets_apply(struct perf_targets *targets, const struct perf_record *record);
/* Call it now and then, so that a later process with the same pid is not taken for a target. */
void perf_targets_forget_dead(struct perf_targets *targets);
/* Adds the threads that they have now. */
MUST_USE struct error *perf_targets_list(const struct perf_targets *targets, struct perf_thread_list *out);
/* The same for one process. If it has gone, it has none. */
MUST_USE struct error *perf_list_threads(pid_t pid, bool skips_children, struct perf_thread_list *out);

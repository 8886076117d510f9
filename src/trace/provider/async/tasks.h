/*
 * What tools may ask of the async provider. Its probes are async$target:MODULE:KIND'S NAME:PROBE. Each has the task's
 * id, its name and its kind's number, and then:
 *
 *	spawn		arg3: the task that spawns it, or 0
 *	wake		arg3: the task that wakes it, or 0; arg4: that one's kind; arg6: 1 on a known worker
 *	poll-start	arg3: ns waited; arg4: ns queued; arg5: the chain; arg6: the waker's kind, or 0;
 *			arg7: the waker's thread, or 0 if no wake was seen since the last poll
 *	poll-done	arg3: ns in the poll, less arg4: those in polls nested in it; arg5: the chain, or 0
 *	complete	arg3 to arg5: as for poll-start, since its last poll; arg6: an enum task_outcome; arg7: ns lived
 *	drop-start	the executor starts to drop its future or its output, outside any poll of it
 *	drop-done	arg3, arg4: as for poll-done
 *	hand-over	arg3: ns of the poll so far, as for poll-done; arg4: 1 if it gives up its worker, else 0
 *
 * In all, arg8 is an enum task_origin, and arg9 counts the task's polls that have started while tracing. A wake that
 * lands during the task's own poll fires nothing, and the task is queued from the end of that poll.
 *
 * Ids and kinds count from 1. The times of one task cover its life exactly once. A drop comes after that life.
 */
#pragma once

#include "trace/provider/async/chains.h"
#include "trace/provider/async/executor.h"

struct async_tasks;
struct probe_catalog;

/* NULL unless one of its probes is enabled. */
struct async_tasks *async_tasks_of(struct probe_catalog *catalog);
struct chains *async_chains(struct async_tasks *tasks);
const struct task_kind *async_kind(const struct async_tasks *tasks, uint64_t number);

/* A task that has not ended, with the time that no probe has told of. */
struct live_task {
	uint64_t id;
	uint64_t kind;
	pid_t pid;
	pid_t polling_tid; /* 0 between polls. */
	uint64_t chain;
	uint64_t waited_ns;
	uint64_t queued_ns;
	uint64_t polling_ns; /* Less the next: those in polls that are nested in its own. */
	uint64_t nested_ns;
	bool is_older; /* Than the trace, so no spawn has fired for it. */
	bool is_drop;  /* Not the task, but a drop of it that is in progress. */
};

struct live_tasks VEC_OF(struct live_task);

/* Once tracing has ended. The times run to that moment. */
MUST_USE struct error *async_live_tasks(struct async_tasks *tasks, struct live_tasks *out);

#include "command/tool/locks/waiters.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "system/process/proc.h"

enum { LONGEST_PROC_FILE = 1 << 20 };

static bool sleeps(unsigned command)
{
	return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_WAIT_REQUEUE_PI ||
	       command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
}

struct error *futex_call_read(pid_t pid, pid_t tid, struct futex_call *out)
{
	*out = (struct futex_call){ 0 };
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/syscall", pid, tid);
	AUTO_BUF struct buf line = { 0 };
	struct error *error = file_read_all(path, LONGEST_PROC_FILE, &line);
	if (error && error->code != ENOENT && error->code != ESRCH)
		return error;
	error_free(error); /* The thread has gone. */

	char *rest;
	if (strtol(buf_text(&line), &rest, 10) != SYS_futex)
		return NULL;
	uint64_t arguments[4];
	for (size_t i = 0; i < ARRAY_LEN(arguments); i++)
		arguments[i] = strtoull(rest, &rest, 16);
	if (sleeps(arguments[1] & FUTEX_CMD_MASK))
		*out = (struct futex_call){ .word = arguments[0],
					    .op = arguments[1] & UINT8_MAX,
					    .value = arguments[2],
					    .has_timeout = arguments[3] };
	return NULL;
}

void waiter_identify(struct waiter *waiter)
{
	struct thread_status status;
	if (thread_status_read(waiter->pid, waiter->tid, &status))
		memcpy(waiter->name, status.name, sizeof(waiter->name));
	waiter->inner_tid = innermost_tid(waiter->tid);
}

static void add_waiter(struct survey *survey, pid_t pid, pid_t tid, const struct futex_call *call,
		       struct waiter_list *out)
{
	const struct stack *stack = sleepers_stack(&survey->sleepers, tid);
	if (!stack)
		return;
	struct futex_wait wait = {
		.pid = pid,
		.word = call->word,
		.word_name = stacks_process_name(survey->names->stacks, pid, call->word),
		.op = call->op,
		.value = futex_value_shape(call->value),
		.stack = names_walked_stack(survey->names, stack),
	};
	waiter_identify(VEC_PUSH(out, { .pid = pid,
					.tid = tid,
					.lock = tally_lock(survey->tally, &wait),
					.stack = wait.stack,
					.word = call->word,
					.is_shared = !(call->op & FUTEX_PRIVATE_FLAG),
					.has_timeout = call->has_timeout,
					.began_earlier = true,
					.since = monotonic_ns() }));
}

struct error *waiters_find(struct survey *survey, pid_t pid, struct waiter_list *out)
{
	AUTO_VEC struct int_list threads = { 0 };
	error_free(process_threads(pid, &threads)); /* A process that has gone has no waiters. */
	bool has_looked = false;
	VEC_FOR (tid, &threads) {
		struct futex_call call;
		TRY(futex_call_read(pid, *tid, &call));
		if (!call.word)
			continue;
		if (!has_looked)
			TRY(sleepers_look(&survey->sleepers, pid));
		has_looked = true;
		add_waiter(survey, pid, *tid, &call, out);
	}
	return NULL;
}

/* For `dowse syscalls -p`: a thread that is in one call from before tracing to its end fires no probe, so /proc is
 * asked. */
#pragma once

#include "base/table.h"
#include "trace/output/listener.h"
#include "trace/provider/syscall_table.h"

struct blocked_calls {
	struct listener listener; /* Of the script. */
	pid_t pid;
	const bool *is_chosen; /* For each of system_calls[]. */
	struct table seen;     /* The ids of the threads that have fired a probe. */
	bool is_summary;
	struct table counts; /* For a summary: from the name of a call to how many threads are in it. */
};

void blocked_calls_init(struct blocked_calls *calls, pid_t pid, const bool *is_chosen, bool is_summary);
void blocked_calls_deinit(struct blocked_calls *calls);

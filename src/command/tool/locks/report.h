/* What `dowse locks` prints or draws. */
#pragma once

#include "command/tool/locks/waiters.h"
#include "trace/output/listener.h"

struct lock_report {
	struct listener *listener;
	const struct lock_tally *tally;
	const struct waiter_list *waiters;
	unsigned top;
	bool shows_idle; /* With their stacks. */
};

/* With a profile, the only text is that of deadlocks. */
void lock_report_write(const struct lock_report *report);

/* The process that traces for system/process/holder.h. It is not dowse, so that it can let go while dowse is stopped.
 */
#pragma once

#include <stdatomic.h>

#include "system/process/holder.h"

/* Memory that both share. */
struct holder_progress {
	_Atomic uint32_t released_count; /* Of the messages that the server has sent. A futex. */
	atomic_bool is_attaching;
};

struct holder_line {
	volatile struct hold_control *control;
	struct holder_progress *progress;
	int waiting_map;
	int request_ring;
	int messages; /* A pipe to dowse. Each is a struct held. */
	pid_t dowse;
};

/* For a child that has just been forked. It ends only by SIGKILL, which it also gets when dowse dies. */
_Noreturn void holder_serve(const struct holder_line *line);

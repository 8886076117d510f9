/* Which thread is inside the poll of a task. */
#pragma once

#include "trace/provider/async/parked.h"
#include "trace/provider/async/parked/headers.h"

struct running_task {
	struct header header;
	bool is_listed;
	unsigned threads; /* That fit. */
	pid_t tid;	  /* 0 unless just one does. */
};

struct running_tasks VEC_OF(struct running_task);

void pollers_find(const struct parked_search *search, const struct resident_memory *memory,
		  struct running_tasks *tasks);

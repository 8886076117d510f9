/* The program's own future, inside those that the executors on top of async-task put around it. */
#pragma once

#include "trace/provider/async/executor.h"

/* From the spelling of a task's whole future. Returns NULL for a task of the executor's own. */
const char *async_task_unwrap(struct arena *arena, const char *future, enum task_class *class);

/* Where async-task drops a future or an output outside a poll. No ordinary poll passes any of these places. */
#pragma once

#include "trace/provider/async/code/atomics.h"
#include "trace/provider/async/executor.h"

enum { ASYNC_TASK_CLOSED = 8, ASYNC_TASK_AWAITER = 32 }; /* In a task's state. */

/* For run(), which drops the future of a task that it finds closed. */
void async_task_add_closed_way(struct task_model *model, const struct body *run);
/* If an output may be dropped after this swap in run(), adds the end of that. Returns whether it has. */
bool async_task_add_output_drop(struct task_model *model, const struct body *run, const struct atomic_change *swap);
/* For drop_ref(), which a Runnable that is dropped calls last. Returns false if it has no place. */
bool async_task_add_last_call(struct task_model *model, const struct body *drop_ref, int32_t state_offset);

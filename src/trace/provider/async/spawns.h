/* The instructions at which tasks are spawned. */
#pragma once

#include "trace/provider/async/executor.h"

/*
 * For the kinds from `first_kind` on, whose layouts have their `vtable`. Each gets TASK_SPAWNED sites that fire once
 * for each task, or there is a warning. At such a site the header may not have been written yet. A `vtable_offset` that
 * is NO_TASK_OFFSET is filled in, if the code shows it.
 */
void spawns_find(struct task_model *model, size_t first_kind);

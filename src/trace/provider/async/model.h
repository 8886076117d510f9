/* Asking each executor for a module's tasks, and saying why there are none. */
#pragma once

#include "base/buf.h"
#include "trace/provider/async/executor.h"

struct module_tasks {
	struct task_model model;
	struct error *refusal; /* Of the first executor that is there, and cannot be followed. */
	bool has_awaits;       /* Each layout's `awaits` has been set. */
};

void module_tasks_read(struct module *module, struct notices *notices, struct module_tasks *out);
void module_tasks_deinit(struct module_tasks *tasks);

/* How much a module's lack of tasks says about a program: the greatest is the one to tell. */
enum absence { ABSENT_NOT_RUST, ABSENT_NOT_ASYNC, ABSENT_STRIPPED, ABSENT_UNKNOWN_EXECUTOR, ABSENT_REFUSED };

enum absence module_tasks_explain(const struct module_tasks *tasks, struct buf *out);
/* For a module that has tasks: says if it may have others. `marking` takes what makes the results incomplete. */
void module_tasks_tell_of_gaps(const struct module_tasks *tasks, struct notices *marking);

/* The parts of system/process/launch.h, for its own files. */
#pragma once

#include "system/process/child.h"
#include "system/process/launch.h"

/* A forked copy of dowse that waits at a gate before it execs, and exits if the gate is closed instead. */
struct gated_child {
	struct child process;
	int gate;
	char *path;
};

/* On failure there is no process, but `out` still needs gated_deinit(). */
MUST_USE struct error *gated_fork(const struct launch_options *options, struct gated_child *out);
void gated_open_gate(struct gated_child *child);
/* Waits until the child has exec'd or died, and says why if the exec failed. */
MUST_USE struct error *gated_exec_result(struct gated_child *child);
void gated_deinit(struct gated_child *child);

/*
 * Traces a child that waits at its gate, and runs it until its libraries are mapped. There it is stopped, and is killed
 * if the calling thread ends before it has detached.
 */
MUST_USE struct error *hold_child(struct gated_child *child);
/* The same, but only as far as the entry of its execve(). */
MUST_USE struct error *hold_child_at_exec(struct gated_child *child);

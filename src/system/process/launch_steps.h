/* The parts of system/process/launch.h, for its own files. */
#pragma once

#include "system/process/launch.h"

/* A forked copy of dowse that waits at a gate before it execs, and exits if the gate is closed instead. */
struct child {
	pid_t pid;
	int gate;
	char *path;
};

/* On failure there is no process, but `out` still needs child_deinit(). */
MUST_USE struct error *child_fork(const struct launch_options *options, struct child *out);
void child_open_gate(struct child *child);
/* Waits until the child has exec'd or died, and says why if the exec failed. */
MUST_USE struct error *child_exec_result(struct child *child);
void child_deinit(struct child *child);

/*
 * Traces a child that waits at its gate, and runs it until its libraries are mapped. There it is stopped, and is killed
 * if the calling thread ends before it has detached.
 */
MUST_USE struct error *hold_child(struct child *child);

/* What the system says about a running process. Each system has its own file for these. */
#pragma once

#include "command/doctor/program.h"

struct running {
	pid_t parent; /* 0 if it has none. */
	const char *name;
	const char *path;  /* Of its program, or NULL if we may not know. */
	const char *route; /* See struct binary_request. */
	bool is_translated;
};

MUST_USE struct error *running_describe(struct arena *arena, pid_t pid, struct running *out);
/* Adds its libraries, and what else the system tells, to a program that has its `pid` and its own file. */
void running_complete(struct arena *arena, const struct host *host, int root, struct program *program);
/* Its root folder, or -1 if that is to be taken for ours. */
int running_open_root(pid_t pid);

/*
 * Reading /proc/PID/maps.
 *
 *	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
 *	TRY(proc_maps_read(pid, &maps));
 *	for (struct mapped_file mapped; proc_maps_next(&maps, &mapped);)
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

/* A mapping as the kernel describes it, in a perf record or in /proc. */
struct mapped_file {
	pid_t pid;
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t device;
	uint64_t inode;
	uint64_t time; /* On CLOCK_MONOTONIC, or 0 if it is mapped now. */
	const char *path;
	bool is_writable; /* These three are set only from /proc. */
	bool is_executable;
	bool is_shared;
};

struct proc_maps {
	pid_t pid;
	struct buf text;
	char *rest;
};

/* After a failure there are no mappings to take. The code is ESRCH if the process has none. */
MUST_USE struct error *proc_maps_read(pid_t pid, struct proc_maps *out);
/* The path, which may be empty, lasts as long as `maps`. */
MUST_USE bool proc_maps_next(struct proc_maps *maps, struct mapped_file *out);
void proc_maps_deinit(struct proc_maps *maps);

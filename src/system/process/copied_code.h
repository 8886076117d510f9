/*
 * Taking uprobes' breakpoints out of a copy that a process has made of its code. The kernel knows a breakpoint by its
 * file, so one in a copy raises SIGTRAP, and an optimised one calls the kernel for ever. They are found by
 * comparing the copy with the file.
 */
#pragma once

#include <sys/types.h>

#include "base/vec.h"

/* A stretch of a process's addresses that a file's code has had. */
struct code_span {
	pid_t tid;
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	int file;
	uint64_t mapped_inode; /* As /proc/PID/maps has it. */
	uint64_t checked_end;
	int refusal; /* The errno, if a breakpoint could not be taken out. */
};

struct code_spans VEC_OF(struct code_span);

/* Adds the code from `start` to `end`, also if it has been unmapped from beside the rest of its file. */
void code_spans_find(pid_t tid, uint64_t start, uint64_t end, struct code_spans *out);
void code_span_deinit(struct code_span *span);

/* Whether something other than the file is mapped there now. */
bool code_span_is_replaced(const struct code_span *span);
/* Repairs the copy as far as it has been filled in, and returns whether that is all of it. */
bool code_span_repair_filled(struct code_span *span);
/* Repairs every page that has a copy. It is `distance` bytes above the span's own addresses. */
void code_span_repair(struct code_span *span, uint64_t distance);
/* For a thread at the exit of a system call. Repairs the copy again, with its memory made writable for the while. */
void code_span_repair_unprotected(struct code_span *span);
/* For a thread that has stopped with SIGTRAP. True if it had met a copied breakpoint, and can go on with no signal. */
bool code_span_undo_trap(struct code_span *span);

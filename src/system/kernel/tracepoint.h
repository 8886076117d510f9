/*
 * Raw tracepoints. They need no tracefs, hand over the kernel's own arguments, and detach at once, whereas closing a
 * tracepoint's perf event waits for a grace period.
 */
#pragma once

#include "base/error.h"

/* The program runs until `link` is closed. The error's code is ENOENT if the kernel has no such tracepoint. */
MUST_USE struct error *tracepoint_attach(const char *name, int program_fd, int *link);

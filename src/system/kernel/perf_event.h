/* Opening a perf event, and listing the threads that one can be opened on. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

struct int_list VEC_OF(int);

enum { PERF_EVERY_PROCESS = -1 };

/* One event, closed on exec. `attr->size` is filled in. The error's code is the kernel's errno. */
MUST_USE struct error *perf_event_open(const struct perf_event_attr *attr, pid_t tid, int cpu, int *out);
/*
 * The machine's first event on any thread waits for a grace period. This waits in its place, and spares those that are
 * opened soon afterwards.
 */
void perf_event_warm_up(void);
/* Adds the processes, threads or descriptors in a folder of /proc. If it is missing, the error's code is ESRCH. */
MUST_USE struct error *list_numbered_entries(const char *path, struct int_list *out);
/* Adds the threads that the process has now. */
MUST_USE struct error *process_threads(pid_t pid, struct int_list *out);

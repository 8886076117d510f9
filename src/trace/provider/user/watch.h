/* Hearing of the code that processes map, and of their forks and exits, through perf's records. */
#pragma once

#include "base/notice.h"
#include "system/kernel/perf_events.h"

struct watch;

MUST_USE struct error *watch_new(bool every_process, struct notices *notices, struct watch **out);
/* Accepts NULL. */
void watch_free(struct watch *watch);

/* Covers the process and all that it starts from now on. Accepts a NULL watch, and a process that is covered already.
 */
void watch_add(struct watch *watch, pid_t pid);
/* Readable when there is something to drain, and once at the start. */
int watch_fd(const struct watch *watch);
/* False if the records do not tell all that has happened, so that /proc must be read again. */
MUST_USE bool watch_drain(struct watch *watch, perf_record_handler *handle, void *context);

/* The process whose start or end the record tells of. 0 if it is about a thread, or something else. */
pid_t record_process(const struct perf_record *record);

/* A thread that drains a set of events whose samples go to a BPF program, so that it keeps up with the CPUs. */
#pragma once

#include "system/kernel/perf_events.h"

struct perf_monitor;

/* The set is the thread's until perf_monitor_stop(). */
MUST_USE struct error *perf_monitor_start(struct perf_events *events, struct perf_monitor **out);
/* Disables the events, drains them a last time, and frees the monitor. Accepts NULL. */
void perf_monitor_stop(struct perf_monitor *monitor);

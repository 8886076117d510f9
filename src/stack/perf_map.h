/* Names for JIT code, from the /tmp/perf-PID.map that node, the JVM and others write. */
#pragma once

#include <sys/types.h>

#include "base/notice.h"
#include "stack/code_history.h"

/* Notes when the lines of its maps appear, on a thread of its own. */
struct perf_map_watcher;
struct perf_map;

struct perf_map_watcher *perf_map_watcher_new(void);
/* Accepts NULL. Its maps must have been freed. */
void perf_map_watcher_free(struct perf_map_watcher *watcher);

/*
 * Call it while the process lives, to learn its root, its user and its own idea of its pid. The file need not exist
 * yet. It is read only if it is a regular file that belongs to that user or to root, and no symlink leads to it.
 */
struct perf_map *perf_map_new(struct perf_map_watcher *watcher, pid_t pid, struct notices *notices);
/* Accepts NULL. */
void perf_map_free(struct perf_map *map);

#define PERF_MAP_NEWEST UINT64_MAX

/*
 * What was at `address` at `time`, which is by CLOCK_MONOTONIC, or PERF_MAP_NEWEST. The name is valid until the next
 * call for this map. Ask within a few seconds, or the answer for code that has been replaced is unsure. The JVM writes
 * its map as it exits, so an address with no name is worth asking about again at the end.
 */
struct generated_name perf_map_name(struct perf_map *map, uint64_t address, uint64_t time);

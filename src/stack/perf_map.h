/* Names for JIT code, from the /tmp/perf-PID.map that node, the JVM and others write. */
#pragma once

#include <sys/types.h>

#include "base/notice.h"

struct perf_map;

/*
 * Call it while the process lives, to learn its root, its user and its own idea of its pid. The file need not exist
 * yet. It is read only if it is a regular file that belongs to that user or to root, and no symlink leads to it.
 */
struct perf_map *perf_map_new(pid_t pid, struct notices *notices);
/* Accepts NULL. */
void perf_map_free(struct perf_map *map);

/*
 * The newest name for `address`, valid until perf_map_free(), or NULL. Lines added since the last call are read first.
 * The JVM writes its map as it exits, so an address with no name is worth asking about again at the end.
 */
const char *perf_map_name(struct perf_map *map, uint64_t address, uint64_t *offset);
/* Adds the text of a map, as if it had been appended to the file. */
void perf_map_add_text(struct perf_map *map, const char *text, size_t size);

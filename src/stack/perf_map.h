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

struct generated_name {
	const char *name; /* NULL if there is none yet. Valid until the next perf_map_name() or perf_map_free() of its
			     map. */
	uint64_t offset;
	bool is_unsure; /* The address had another name at about that time. */
};

#define PERF_MAP_NEWEST UINT64_MAX

/*
 * What was at `address` at `time`, which is by CLOCK_MONOTONIC, or PERF_MAP_NEWEST. The JVM writes its map as it exits,
 * so an address with no name is worth asking about again at the end.
 */
struct generated_name perf_map_name(struct perf_map *map, uint64_t address, uint64_t time);
/* Adds the text of a map, as if it had been appended to the file. */
void perf_map_add_text(struct perf_map *map, const char *text, size_t size);

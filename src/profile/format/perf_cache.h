/*
 * Remembers which frame each of perf's frame lines stood for, so that a function's lines are parsed once. A line is
 * known by its raw bytes less its address and offset: those vary without end, and functions are few enough for the
 * cache to stay in the processor's.
 *
 * One thread owns it. Others may call perf_cache_scan(), which knows only the lines that have been shared.
 */
#pragma once

#include <pthread.h>

#include "base/arena.h"
#include "profile/format/input.h"
#include "profile/profile.h"

/* ADDRESS SYMBOL[+0xOFFSET REST], pointing into the line. */
struct perf_key {
	const char *symbol;
	const char *rest;
	uint32_t symbol_size;
	uint32_t rest_size;
	bool is_kernel;
	uint32_t hash;
};

DEFINE_MAP_TYPE(known_lines, const struct known_line *, uint32_t);

struct perf_cache {
	struct arena arena;
	struct known_lines unshared;

	pthread_rwlock_t lock; /* For what follows. The owner reads without it. */
	struct known_lines shared;
	uint64_t generation; /* Goes up when the cache is full and starts afresh. */
};

void perf_cache_init(struct perf_cache *cache);
void perf_cache_deinit(struct perf_cache *cache);

/* `end` points at the newline or NUL that ends the line. False if the line does not start with an address. */
MUST_USE bool perf_key_of(const char *line, const char *end, struct perf_key *out);
/* The frame, or 0. */
uint32_t perf_cache_find(const struct perf_cache *cache, const struct perf_key *key);
/* The line must be new. */
void perf_cache_add(struct perf_cache *cache, const struct perf_key *key, uint32_t frame);
/* Shares the lines that have been added, unless that would mean waiting for a scan. */
void perf_cache_share(struct perf_cache *cache);

struct unknown_line {
	uint32_t start; /* In the lines that were scanned. */
	uint32_t size;
	uint32_t frames_before;
};

/* Some lines, of which those that the cache knew have become frames. */
struct perf_scan {
	uint64_t generation;
	struct index_list frames;
	VEC(struct unknown_line) unknown;
};

void perf_scan_deinit(struct perf_scan *scan);
void perf_cache_scan(struct perf_cache *cache, struct span lines, struct perf_scan *out);

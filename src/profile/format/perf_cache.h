/*
 * Remembers which frame each of perf's frame lines stood for, so that a function's lines are parsed once. A line is
 * known by its raw bytes less its address and offset: those vary without end, and functions are few enough for the
 * cache to stay in the processor's. A zeroed one is empty.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"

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
	struct known_lines frames;
};

void perf_cache_deinit(struct perf_cache *cache);

/* `end` points at the newline or NUL that ends the line. False if the line does not start with an address. */
MUST_USE bool perf_key_of(const char *line, const char *end, struct perf_key *out);
void perf_cache_prefetch(const struct perf_cache *cache, const struct perf_key *key);
/* The frame, or 0. */
uint32_t perf_cache_find(const struct perf_cache *cache, const struct perf_key *key);
void perf_cache_add(struct perf_cache *cache, const struct perf_key *key, uint32_t frame);

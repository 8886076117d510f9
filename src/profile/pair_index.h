/* A hash map from two numbers to one. */
#pragma once

#include "base/map.h"

static inline uint64_t pair_key(uint32_t first, uint32_t second)
{
	return (uint64_t)first << 32 | second;
}

#define pair_hash(key) hash_mix(0, *(key))

DEFINE_MAP(pair_index, uint64_t, uint32_t, pair_hash, map_equal_bytes);

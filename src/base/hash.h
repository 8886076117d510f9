/* A fast hash for tables in memory. Its values are not stable, so nothing stored may hold them. */
#pragma once

#include <string.h>

#include "base/macros.h"

static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
	__uint128_t product = (__uint128_t)(hash ^ word ^ 0x2d358dccaa6c78a5ULL) * 0x9e3779b97f4a7c15ULL;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_two_words(uint64_t hash, const void *first, const void *second)
{
	uint64_t a;
	uint64_t b;
	memcpy(&a, first, sizeof(a));
	memcpy(&b, second, sizeof(b));
	__uint128_t product = (__uint128_t)(a ^ 0x8bb84b93962eacc9ULL) * (b ^ hash);
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Adds bytes to a hash. */
static inline uint64_t hash_more(uint64_t hash, const void *data, size_t size)
{
	const unsigned char *bytes = data;
	hash = hash_mix(size, hash);
	uint64_t word = 0;
	if (size < sizeof(word)) {
		for (size_t i = 0; i < size; i++)
			word = word << 8 | bytes[i];
		return hash_mix(hash, word);
	}
	/* The last sixteen may overlap those before them. */
	size_t last = size > 16 ? size - 16 : 0;
	for (size_t i = 0; i < last; i += 16)
		hash = hash_two_words(hash, bytes + i, bytes + i + 8);
	return hash_two_words(hash, bytes + last, bytes + size - 8);
}

static inline uint64_t hash_bytes(const void *data, size_t size)
{
	return hash_mix(0, hash_more(0, data, size));
}

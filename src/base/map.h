/*
 * Typed hash maps, with keys and values inline. A zeroed one is empty.
 *
 *	DEFINE_MAP(ages, pid_t, unsigned, map_hash_bytes, map_equal_bytes);
 *
 *	AUTO(ages_deinit) struct ages ages = { 0 };
 *	ages_insert(&ages, pid, NULL)->value = 7;
 *	MAP_FOR (entry, &ages)
 *		total += entry->value;
 *
 * `hash(const key_type *)` gives a number whose low bits are well mixed. `equal(const key_type *, const key_type *)`
 * compares two keys. Either may be a macro. The map has a `count`, and these functions:
 *
 *	entry *NAME_find(map, key)		The entry, or NULL.
 *	entry *NAME_insert(map, key, &added)	The entry, added with a zero value if it is new. `added` may be NULL.
 *	void NAME_remove(map, entry)
 *	void NAME_prefetch(map, key)		Starts to load what a search for the key will read.
 *	void NAME_reserve(map, count)		Makes room for that many entries in all.
 *	void NAME_clear(map)			Empties the map, and keeps its memory.
 *	void NAME_deinit(map)
 *
 * Entries move whenever one is added or removed, so do neither while holding one, or in MAP_FOR. Their order is no use.
 */
#pragma once

#include "base/alloc.h"
#include "base/hash.h"

/* For keys that are numbers, pointers, or structs with no padding. */
#define map_hash_bytes(key) hash_bytes(key, sizeof(*(key)))
#define map_equal_bytes(a, b) (memcmp(a, b, sizeof(*(a))) == 0)

/* For keys that are strings, which must outlive their entries. */
#define map_hash_string(key) hash_bytes(*(key), strlen(*(key)))
#define map_equal_string(a, b) (strcmp(*(a), *(b)) == 0)

/* The value of a map that is a set. */
struct map_no_value {
};

/* Set in the hash that an entry keeps, so that 0 marks a free one. */
#define MAP_USED (UINT32_C(1) << 31)

#define MAP_FUNCTION UNUSED static inline

/* gcc takes a function that only prefetches for one that does nothing, and drops the calls to it. */
static inline void prefetch_memory(const void *address)
{
	__builtin_prefetch(address);
	__asm__ volatile("");
}

/* NOLINTBEGIN(bugprone-macro-parentheses): types cannot be bracketed. */

#define DEFINE_MAP(name, key_type, value_type, hash, equal)                                                            \
	DEFINE_MAP_TYPE(name, key_type, value_type);                                                                   \
	DEFINE_MAP_FUNCTIONS(name, key_type, hash, equal)

/* The two halves of DEFINE_MAP, for a header that should show only the type. */
#define DEFINE_MAP_TYPE(name, key_type, value_type)                                                                    \
	struct name##_entry {                                                                                          \
		key_type key;                                                                                          \
		uint32_t hash;                                                                                         \
		value_type value;                                                                                      \
	};                                                                                                             \
	struct name {                                                                                                  \
		struct name##_entry *entries;                                                                          \
		size_t capacity; /* 0, or a power of two. */                                                           \
		size_t count;                                                                                          \
	}

#define DEFINE_MAP_FUNCTIONS(name, key_type, hash, equal)                                                              \
	DEFINE_MAP_SEARCH(name, key_type, hash, equal);                                                                \
	MAP_FUNCTION struct name##_entry *name##_insert(struct name *map, key_type key, bool *added)                   \
	{                                                                                                              \
		bool is_new = false;                                                                                   \
		struct name##_entry *entry = name##_claim(map, key, &is_new);                                          \
		if (is_new)                                                                                            \
			entry->key = key;                                                                              \
		if (added)                                                                                             \
			*added = is_new;                                                                               \
		return entry;                                                                                          \
	}                                                                                                              \
	struct name

/*
 * In place of DEFINE_MAP_FUNCTIONS, for a map that is searched by another type than it stores, such as text that is
 * copied only if it is new: `hash(const query_type *)` and `equal(const key_type *, const query_type *)`. It has
 * NAME_claim() for NAME_insert(), which leaves the key of a new entry for the caller to set.
 */
#define DEFINE_MAP_SEARCH(name, query_type, hash_of, equal)                                                            \
	DEFINE_MAP_STORAGE(name);                                                                                      \
	/* The entry that matches, or the free one where it would go. */                                               \
	MAP_FUNCTION struct name##_entry *name##_probe(const struct name *map, query_type query, uint32_t hash)        \
	{                                                                                                              \
		for (size_t mask = map->capacity - 1, i = hash & mask;; i = (i + 1) & mask) {                          \
			struct name##_entry *entry = &map->entries[i];                                                 \
			if (entry->hash == hash ? equal(&entry->key, &query) : !entry->hash)                           \
				return entry;                                                                          \
		}                                                                                                      \
	}                                                                                                              \
	MAP_FUNCTION struct name##_entry *name##_find(const struct name *map, query_type query)                        \
	{                                                                                                              \
		if (!map->entries)                                                                                     \
			return NULL;                                                                                   \
		struct name##_entry *entry = name##_probe(map, query, (uint32_t)hash_of(&query) | MAP_USED);           \
		return entry->hash ? entry : NULL;                                                                     \
	}                                                                                                              \
	MAP_FUNCTION struct name##_entry *name##_claim(struct name *map, query_type query, bool *added)                \
	{                                                                                                              \
		name##_reserve(map, map->count + 1);                                                                   \
		uint32_t hash = (uint32_t)hash_of(&query) | MAP_USED;                                                  \
		struct name##_entry *entry = name##_probe(map, query, hash);                                           \
		*added = !entry->hash;                                                                                 \
		if (*added) {                                                                                          \
			entry->hash = hash;                                                                            \
			map->count++;                                                                                  \
		}                                                                                                      \
		return entry;                                                                                          \
	}                                                                                                              \
	/* Where a search starts, in a map that is not empty. It may be free, or another key's. */                     \
	MAP_FUNCTION const struct name##_entry *name##_home(const struct name *map, query_type query)                  \
	{                                                                                                              \
		return &map->entries[((uint32_t)hash_of(&query) | MAP_USED) & (map->capacity - 1)];                    \
	}                                                                                                              \
	MAP_FUNCTION void name##_prefetch(const struct name *map, query_type query)                                    \
	{                                                                                                              \
		if (map->entries)                                                                                      \
			prefetch_memory(name##_home(map, query));                                                      \
	}                                                                                                              \
	struct name

/* What needs no key, because each entry keeps its hash. */
#define DEFINE_MAP_STORAGE(name)                                                                                       \
	MAP_FUNCTION void name##_deinit(struct name *map)                                                              \
	{                                                                                                              \
		free(map->entries);                                                                                    \
		*map = (struct name){ 0 };                                                                             \
	}                                                                                                              \
	MAP_FUNCTION void name##_clear(struct name *map)                                                               \
	{                                                                                                              \
		if (map->entries)                                                                                      \
			memset(map->entries, 0, map->capacity * sizeof(*map->entries));                                \
		map->count = 0;                                                                                        \
	}                                                                                                              \
	UNUSED __attribute__((noinline)) static void name##_grow(struct name *map)                                     \
	{                                                                                                              \
		size_t mask = MAX(2 * map->capacity, 16) - 1;                                                          \
		struct name##_entry *entries = xcalloc(mask + 1, sizeof(*entries));                                    \
		MAP_FOR (entry, map) {                                                                                 \
			size_t i = entry->hash & mask;                                                                 \
			while (entries[i].hash)                                                                        \
				i = (i + 1) & mask;                                                                    \
			entries[i] = *entry;                                                                           \
		}                                                                                                      \
		free(map->entries);                                                                                    \
		map->entries = entries;                                                                                \
		map->capacity = mask + 1;                                                                              \
	}                                                                                                              \
	MAP_FUNCTION void name##_reserve(struct name *map, size_t count)                                               \
	{                                                                                                              \
		while (!map->entries || 3 * count > 2 * map->capacity)                                                 \
			name##_grow(map);                                                                              \
	}                                                                                                              \
	/* Moves later members of the run back, so that no search stops early at the hole. */                          \
	MAP_FUNCTION void name##_remove(struct name *map, struct name##_entry *entry)                                  \
	{                                                                                                              \
		size_t mask = map->capacity - 1, hole = entry - map->entries;                                          \
		for (size_t i = (hole + 1) & mask; map->entries[i].hash; i = (i + 1) & mask) {                         \
			if (((i - map->entries[i].hash) & mask) >= ((i - hole) & mask)) {                              \
				map->entries[hole] = map->entries[i];                                                  \
				hole = i;                                                                              \
			}                                                                                              \
		}                                                                                                      \
		memset(&map->entries[hole], 0, sizeof(*entry));                                                        \
		map->count--;                                                                                          \
	}                                                                                                              \
	struct name

/* `map` is evaluated many times. */
#define MAP_FOR(entry, map)                                                                                            \
	for (__typeof__(*(map)->entries) *entry = (map)->entries; entry && entry < (map)->entries + (map)->capacity;   \
	     entry++)                                                                                                  \
		if (!entry->hash) {                                                                                    \
		} else

/* NOLINTEND(bugprone-macro-parentheses) */

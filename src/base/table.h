/*
 * A hash map (map.h) from any number of bytes to one pointer or number. It keeps its own copy of each key, and iterates
 * in insertion order until something is removed. A zeroed table is empty.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct table_entry {
	const void *key; /* Followed by a NUL, aligned to 8, and at a fixed address while the entry exists. */
	uint32_t key_size;
	union {
		void *pointer;
		uint64_t number;
	};
};

/* Its keys are places in `entries`. */
DEFINE_MAP_TYPE(table_index, uint32_t, struct map_no_value);

struct table {
	VEC(struct table_entry) entries;
	struct table_index index;
};

void table_deinit(struct table *table);

/* An entry's address is valid until the table next changes. */
struct table_entry *table_find(const struct table *table, const void *key, size_t key_size);
/* Finds the entry, or adds one with a zero value. `added` may be NULL. */
__attribute__((returns_nonnull)) struct table_entry *table_insert(struct table *table, const void *key, size_t key_size,
								  bool *added);
/* The last entry takes the place of the removed one. */
void table_remove(struct table *table, struct table_entry *entry);

/* For the common case of string keys and pointer values. */
void *table_get(const struct table *table, const char *name);
void table_put(struct table *table, const char *name, void *pointer);

#define TABLE_FOR(entry, table) VEC_FOR (entry, &(table)->entries)

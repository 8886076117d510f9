#include "base/table.h"

struct query {
	const struct table *table;
	const void *key;
	size_t key_size;
};

static inline uint64_t hash_query(const struct query *query)
{
	return hash_bytes(query->key, query->key_size);
}

static inline bool matches(const uint32_t *place, const struct query *query)
{
	const struct table_entry *entry = &query->table->entries.items[*place];
	return entry->key_size == query->key_size &&
	       (!query->key_size || memcmp(entry->key, query->key, query->key_size) == 0);
}

DEFINE_MAP_SEARCH(table_index, struct query, hash_query, matches);

static struct query query_for(const struct table *table, const void *key, size_t key_size)
{
	return (struct query){ .table = table, .key = key, .key_size = key_size };
}

void table_deinit(struct table *table)
{
	TABLE_FOR (entry, table)
		free((void *)entry->key);
	vec_deinit(&table->entries);
	table_index_deinit(&table->index);
}

struct table_entry *table_find(const struct table *table, const void *key, size_t key_size)
{
	const struct table_index_entry *found = table_index_find(&table->index, query_for(table, key, key_size));
	return found ? &table->entries.items[found->key] : NULL;
}

struct table_entry *table_insert(struct table *table, const void *key, size_t key_size, bool *added)
{
	bool is_new = false;
	uint32_t *place = &table_index_claim(&table->index, query_for(table, key, key_size), &is_new)->key;
	if (added)
		*added = is_new;
	if (!is_new)
		return &table->entries.items[*place];

	char *copy = xmalloc(key_size + 1);
	if (key_size)
		memcpy(copy, key, key_size);
	copy[key_size] = '\0';
	*place = table->entries.count;
	return VEC_PUSH(&table->entries, { .key = copy, .key_size = key_size });
}

static struct table_index_entry *index_entry_of(const struct table *table, const struct table_entry *entry)
{
	return table_index_find(&table->index, query_for(table, entry->key, entry->key_size));
}

void table_remove(struct table *table, struct table_entry *entry)
{
	table_index_remove(&table->index, index_entry_of(table, entry));
	void *key = (void *)entry->key;
	struct table_entry *last = VEC_LAST(&table->entries);
	if (entry != last) {
		index_entry_of(table, last)->key = entry - table->entries.items;
		*entry = *last;
	}
	table->entries.count--;
	free(key);
}

void *table_get(const struct table *table, const char *name)
{
	struct table_entry *entry = table_find(table, name, strlen(name));
	return entry ? entry->pointer : NULL;
}

void table_put(struct table *table, const char *name, void *pointer)
{
	table_insert(table, name, strlen(name), NULL)->pointer = pointer;
}

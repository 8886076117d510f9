/* What the two parts of the aggregation table share. */
#pragma once

#include "d/d.h"

enum { LONGEST_CHAIN = 6, MOST_RETRIES = 8 };

/* An entry's place is its page's key and then its line, in 32 bits. With this bit it is told from an offset. */
enum { LINE_BITS = 6 };
#define IN_PAGE (1ULL << 32)

INLINE bool is_long(u64 size)
{
	return SETTING(has_long_keys) && size > SHORT_KEY_SIZE;
}

/* NULL if there is no such page. */
INLINE char *page_at(u32 key)
{
	return bpf_map_lookup_elem(MAP(aggregate_pages), &key);
}

INLINE struct aggregate_entry *paged_entry_at(u32 place)
{
	char *page = page_at(place >> LINE_BITS);
	return page ? (void *)(page + at_most(place % (1 << LINE_BITS), PAGE_LINES - 1) * CACHE_LINE) : NULL;
}

/* The place of an entry for the key, with IN_PAGE, or 0 with a drop counted. */
u64 find_paged_entry(u64 key, u64 size, u64 half, u64 hash);

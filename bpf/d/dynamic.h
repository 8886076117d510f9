/*
 * What the files behind dynamic variables share. src/abi/dynamic.h describes the table.
 *
 * Any access may be interrupted by another, or preempted for long, so none ever waits for one. An entry's memory only
 * ever becomes another entry. That makes it safe to read one that has just gone, and to find that out afterwards.
 *
 * The verifier's work is most of a script's start, so what a script cannot need is behind a SETTING(). Without
 * has_elements, for one, threads have the only entries, and nobody ever holds one.
 */
#pragma once

#include "abi/dynamic.h"
#include "d/d.h"

/* Far more rounds than any contention takes. */
enum { MOST_ROUNDS = 1 << 20 };

INLINE volatile struct dynamic_header *dynamic_header(void)
{
	return MAP_VALUE(struct dynamic_header, dynamic);
}

volatile struct dynamic_node *node_in_chunk(u32 address);

INLINE volatile struct dynamic_node *node_in_first_block(u32 address)
{
	asm volatile("" : "+w"(address));
	return (void *)(MAP_VALUE(u64, dynamic) + (address & (BLOCK_WORDS - 1)));
}

/* For an address that has not been given out, it may be the last node. It is one level of calls, and no more. */
INLINE volatile struct dynamic_node *node_at(u32 address)
{
	if (SETTING(has_chunks) && __builtin_expect(address >= BLOCK_WORDS, false))
		return node_in_chunk(address);
	return node_in_first_block(address);
}

INLINE volatile struct dynamic_key *key_in(volatile struct dynamic_node *entry)
{
	return (volatile void *)(entry + 1);
}

/* Bounds a size, or an offset in an entry, by the slack at the end of a block. */
INLINE u64 within_entry(u64 size)
{
	return at_most(size, CONSTANT(largest_entry));
}

INLINE volatile void *bytes_in_entry(volatile struct dynamic_node *entry, u64 offset)
{
	return (volatile char *)key_in(entry) + within_entry(offset);
}

INLINE struct dynamic_search *search_at(u64 offset)
{
	return aligned_memory_at(offset);
}

INLINE struct dynamic_key *key_of(struct dynamic_search *search)
{
	return (void *)(search + 1);
}

/* What `link` becomes when it is to lead to `next`, which may have LINK_REMOVED too. */
INLINE u64 relinked(u64 link, u64 next)
{
	return (link & -LINK_CHANGE) + LINK_CHANGE + next;
}

/* Keeps the loads before it from coming after those behind it. `spare` is any word of the caller's own. */
INLINE void order_loads(UNUSED u64 *spare)
{
#ifndef DOWSE_TARGET_x86_64
	__sync_lock_test_and_set(spare, 0);
#endif
}

/* dynamic_memory.c */
enum { EXACT_WORDS = 256 };

/* Small entries take just their size. Others are rounded up to a multiple of EXACT_WORDS. */
INLINE u64 size_class_of(u64 words)
{
	return words <= EXACT_WORDS ? words : EXACT_WORDS + (words - 1) / EXACT_WORDS;
}

INLINE u64 words_in_class(u64 size_class)
{
	return size_class <= EXACT_WORDS ? size_class : (size_class - EXACT_WORDS + 1) * EXACT_WORDS;
}

u64 dynamic_wake_consumer(void);
/* An entry with the search's key and order, and one use. 0 if there is no room. */
u64 entry_new(u64 offset, u64 value, u64 value_size);
/* `offset` counts from the key. A word is stored whole. */
u64 entry_write(u64 entry, u64 offset, u64 from, u64 size);
u64 entries_free(u64 search);

/* The result is used, or clang would choose an addition that orders nothing. */
INLINE void entry_hold(volatile struct dynamic_node *entry)
{
	pinned(__sync_fetch_and_add(&entry->uses, NODE_USE));
}

/* If that was its last use, the entry is left with the search, for entries_free(). */
INLINE void entry_release(struct dynamic_search *search, volatile struct dynamic_node *entry, u32 address)
{
	/* A latecomer can take the count up from 0 and down again, so the swap decides who frees it. */
	if (!SETTING(has_elements))
		entry->uses = NODE_FREE;
	else if (__sync_fetch_and_add(&entry->uses, -NODE_USE) != NODE_USE || !SWAPS(&entry->uses, 0, NODE_FREE))
		return;
	entry->link = relinked(entry->link, LINK_REMOVED | search->unused);
	search->unused = address;
}

/* dynamic_list.c */
enum list_action {
	LIST_READ,    /* Puts the first words of the entry's value in the search. */
	LIST_HOLD,    /* The caller must release an entry that was there already. */
	LIST_ADD,     /* The same, but it goes on from where the last search ended. */
	LIST_REPLACE, /* It goes on too, and `fresh` takes the place of an entry that is there. */
	LIST_REMOVE,
	LIST_EXPIRE, /* The same, unless the first word of the value is no longer what the last search found. */
	LIST_PASS,   /* Looks for no key. With SETTING(sweeps), it removes the entries of threads that have gone. */
};

/*
 * Goes from the bucket of `hash` as far as `order`, and returns the entry with the search's key. If there is none, it
 * inserts `fresh` and returns that, which may be 0.
 */
u64 list_search(u64 offset, u64 action, u64 hash, u64 order, u64 fresh);

/* 0 if its segment has not been made. */
INLINE u32 bucket_address(u32 bucket)
{
	u32 segment = dynamic_header()->segments[pinned(bucket / SEGMENT_BUCKETS) & (MOST_SEGMENTS - 1)];
	return segment ? segment + bucket % SEGMENT_BUCKETS * NODE_WORDS : 0;
}

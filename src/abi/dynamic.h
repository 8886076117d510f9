/*
 * Where thread-local variables and associative arrays live: one hash table without locks, in memory that grows.
 *
 * The memory is a run of blocks. The first is the map `dynamic`, and starts with the header below. The consumer adds
 * the others ahead of need, several at a time, as arrays in `dynamic_chunks`. An address counts words, and has 32 bits.
 * A node may run over the end of its block, into some slack, so it is only ever reached through its own address.
 *
 * The table is a split-ordered list (Shalev and Shavit, 2006). All nodes are in one list, sorted by their hashes read
 * backwards. A bucket is a node without a key, from which a search can start, so adding buckets moves nothing.
 */
#pragma once

#include "abi/memory.h"

enum { BLOCK_BITS = 19, BLOCK_WORDS = 1 << BLOCK_BITS, MOST_BLOCKS = 1 << (32 - BLOCK_BITS), MOST_CHUNKS = 1024 };
enum { SEGMENT_BUCKETS = 1 << 12, MOST_SEGMENTS = 1 << 14 };
enum { THREAD_HINT_BITS = 12 };
enum { FREE_LISTS = 8, SIZE_CLASS_BITS = 10, SIZE_CLASSES = 1 << SIZE_CLASS_BITS };

/* Entries have odd orders, and buckets even ones. */
#define LAST_ENTRY_ORDER 0xfffffffdU

/* Above the address of the next node. The count of changes tells a link from one that has changed and changed back. */
#define LINK_REMOVED (1ULL << 32)
#define LINK_CHANGE (1ULL << 33)

/* An entry's `uses`: one for being in the list, one for each access under way, and one for each entry that it owns. */
enum { NODE_FREE = 1, NODE_USE = 2 };
/* A bucket's. */
enum { BUCKET_UNUSED, BUCKET_CLAIMED, BUCKET_READY };

/* In an entry, the key follows, and then the value. */
struct dynamic_node {
	uint64_t link;
	uint32_t order;
	uint32_t uses;
};

enum { NODE_WORDS = sizeof(struct dynamic_node) / 8 };

/*
 * A key starts with this, and packed subscripts follow. A thread has an entry too, under variable 0 and the address of
 * its task. That holds its start time and its scalars, and owns the entries of its other variables.
 */
struct dynamic_key {
	uint32_t owner;	   /* 0 in a global array. */
	uint32_t variable; /* Above the entry's size class, which the runtime fills in. */
};

/* The owner, for a thread that has no entry. */
enum { NO_THREAD = 1 };

struct dynamic_header {
	struct dynamic_node last; /* At address 0, where the list ends. */
	uint32_t bucket_mask;
	uint32_t segments[MOST_SEGMENTS]; /* The addresses of runs of buckets, or 0. */
	struct dynamic_block {
		uint16_t chunk; /* 0 is no chunk's. */
		uint16_t index;
	} blocks[MOST_BLOCKS];

	_Alignas(CACHE_LINE) uint64_t used; /* The first address that has never been given out. */
	uint64_t entry_count;		    /* Free ones too. */
	uint64_t orphan_count;		    /* The entries of threads that have gone since the last sweep. */
	/*
	 * Shortcuts to the entries of threads, by a hash of the task. Each is an entry's address, below the upper half
	 * that its link had. One that is 0 has never had a thread.
	 */
	_Alignas(CACHE_LINE) uint64_t thread_hints[1 << THREAD_HINT_BITS];
	_Alignas(CACHE_LINE) uint64_t free_lists[FREE_LISTS][SIZE_CLASSES];
	struct dynamic_node first_segment[SEGMENT_BUCKETS];
};

/* A value of so many words is read as it is found, with no need to hold its entry. */
enum { READ_WORDS = 4 };

/* The state of one access, in the memory map. The key follows. */
struct dynamic_search {
	uint32_t key_size;
	uint32_t action;
	uint32_t hash;
	uint32_t order;
	uint32_t bucket_mask;
	uint32_t previous; /* 0 to start at a bucket. */
	uint64_t link;	   /* Of `previous`, as it was seen. */
	uint32_t compared; /* Bytes of the next node's key that have been found equal. */
	uint32_t fresh;	   /* A node to insert. */
	uint32_t found;
	uint32_t unused; /* The first of the entries that this access was the last to use. */
	uint64_t value[READ_WORDS];
	uint64_t fence;
};

struct thread_search {
	struct dynamic_search search;
	struct dynamic_key key;
	uint64_t task;
};

enum { THREAD_KEY_SIZE = sizeof(struct thread_search) - sizeof(struct dynamic_search) };

static inline uint32_t reverse_bits(uint32_t bits)
{
	bits = (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
	bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
	bits = (bits & 0x0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f);
	return __builtin_bswap32(bits);
}

/* A sweep passes every entry, so it waits until it can free a fair share of them. */
static inline int is_sweep_due(const volatile struct dynamic_header *header)
{
	return header->orphan_count > header->entry_count / 8;
}

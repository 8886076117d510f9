/*
 * The memory that D programs share with the consumer.
 *
 * One array map, `memory`, holds this control block, then global variables, constants, drop counters,
 * speculations and scratch frames. Another, `aggregates`, holds aggregation updates. Each is a power of two in size,
 * plus some slack, so that any number becomes a valid pointer into it by masking. That is what lets the runtime's
 * functions take plain offsets, and so be verified once instead of at each call.
 */
#pragma once

#include "abi/record.h"

enum { CACHE_LINE = 64 };

enum gate { GATE_BEGINNING, GATE_OPEN, GATE_ENDING };

enum { FIRST_SWAP = 2 };

struct control {
	uint64_t empty_string; /* So that offset 0 reads as "". */
	union {
		struct {
			uint32_t gate; /* Only while it is open do probes other than BEGIN and END fire. */
			uint32_t exited;
		};
		uint64_t gate_and_exited;
	};
	int64_t exit_status;
	uint64_t wall_clock_offset;
	uint64_t pid_namespace;	  /* dowse's own, if it is not the first. */
	uint32_t aggregate_swaps; /* Never 0. Its low bit is the half that updates go to. */
	uint32_t woken;		  /* The consumer has been asked to come, and has not yet. */
	uint32_t pressed;	  /* It was asked because a buffer is filling. */
	uint64_t losses;	  /* What lost() gives. The consumer adds them up. */
	_Alignas(CACHE_LINE) uint64_t aggregate_used[2];
	uint64_t aggregate_page_lines[2]; /* The cache lines that each half has taken in pages. */
};

enum drop_kind {
	DROP_PRINCIPAL,
	DROP_AGGREGATION,
	DROP_DYNAMIC,
	DROP_SPECULATIVE,
	DROP_NO_SPECULATION,
	DROP_DOUBLE_ERROR,
	DROP_SCRATCH,
	DROP_MISSED,
	DROP_TASK,
	DROP_KINDS,
};

/* One for each CPU. */
struct drop_counts {
	uint64_t counts[DROP_KINDS];
};

/* The low bits of a frame's lease. The rest counts the claims, so that the consumer can tell one from the next. */
enum { LEASE_HELD = 1, LEASE_ASLEEP = 2, LEASE_FLAGS = 3 };
/* Task, soft interrupt, hard interrupt and NMI can each be in a probe at once. */
enum { FRAMES_PER_CPU = 4 };

/* The records follow. */
struct speculation {
	uint64_t state;
	uint64_t reserved;
	uint64_t filled;
	struct record_header header;
};

/* An aggregation key starts with this. Packed values follow, then zeros up to SHORT_KEY_SIZE. */
struct aggregate_key {
	uint32_t aggregation;
	uint32_t bucket;
};

enum { SHORT_KEY_WORDS = 4, SHORT_KEY_SIZE = 8 * SHORT_KEY_WORDS };

/* stddev() keeps its sum of squares under a bucket of its own. */
enum { BUCKET_OF_SQUARES = 1 };

/* percentile() tells values apart by this many leading bits, so it is off by less than 1 in 128. */
enum { PERCENTILE_BITS = 8, PERCENTILE_ZERO_BUCKET = 64 << (PERCENTILE_BITS - 1) };

/*
 * Each CPU has two aggregators, numbered from twice its index. Nearly every firing holds the CPU's first frame, and
 * with it the even one, whose entries it can update without atomic operations. All other firings share the odd one.
 */
enum { AGGREGATOR_SHARED = 1 };

/*
 * What one aggregator, or in a page any, has added to one key. An entry takes whole cache lines. min() and max() keep
 * their value mapped to an unsigned number that only grows from 0: see MAXIMUM_MASK.
 */
struct aggregate_entry {
	uint32_t next;
	uint32_t key_size; /* 0 marks the end of a half that is full. */
	uint32_t hash;
	uint32_t aggregator;
	uint64_t words[2];
	uint64_t key[];
};

static inline uint64_t aggregate_entry_size(uint64_t key_size)
{
	return (sizeof(struct aggregate_entry) + key_size + CACHE_LINE - 1) & -(uint64_t)CACHE_LINE;
}

/*
 * A half that is full goes on in pages, which are the values of a hash map that the kernel allocates as they are added.
 * With the map's own header a page takes 4 KB. A half's first `chain_pages` hold the heads of chains, and the rest hold
 * entries, with lines of zeros among them.
 */
enum { PAGE_LINES = 63, AGGREGATE_PAGE_SIZE = PAGE_LINES * CACHE_LINE };

static inline uint32_t aggregate_page_key(uint64_t half, uint64_t page)
{
	return page << 1 | (half & 1);
}

/* XOR with one of these maps a value to its stored form, and back. */
#define MAXIMUM_MASK ((uint64_t)1 << 63)
#define MINIMUM_MASK (~MAXIMUM_MASK)

/* The layouts of the walk through a suspended future: see abi/awaits.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	AWAIT_NODES = 128,  /* In a chain, with its root, which has no frame. */
	AWAIT_FORKS = 32,   /* Within one another. */
	AWAIT_MEMBERS = 32, /* Of all the collections in one walk. */
	AWAIT_SIBLINGS = 8, /* That are compared with a new node. */
	AWAIT_STEPS = 1024,
	AWAIT_CHAINS = 16384,
	AWAIT_FRAMES = 1 << 24,
};

/* Ids that stand for no chain. All others have the last of these bits. */
#define CHAIN_NO_SCRATCH 1ULL
#define CHAIN_TOO_MANY 2ULL
#define CHAIN_HASHED (1ULL << 62)

/* `word` is the `size` bytes at `at`. The next row is `first`, unless it says otherwise here. */
enum await_op {
	OP_END,	    /* Of this branch. */
	OP_GO,	    /* Nothing more. */
	OP_SWITCH,  /* Among `count` rows, by `word - value`. The row after them is for any other. */
	OP_POINTER, /* To the address `word`. */
	OP_LINK,    /* The same for a member of a list, which 0 ends. */
	OP_DYN,	    /* The same, and the next word is a vtable: the key, whose hash chooses among `value + 1` rows. */
	OP_MATCH,   /* If the key is not `value`, try the following row. */
	OP_MASK,    /* The key is the `count` bytes at `word`. */
	OP_UNLESS,  /* End if the key has the bit `value`. */
	OP_FORK,    /* Each of `count` rows. */
	OP_SLICE,   /* Each member from the address `word` on, `stride` apart. Their number is at `value`. */
};

struct await_row {
	uint8_t op;
	uint8_t size;
	uint16_t count;
	uint32_t frame;	 /* Added first, unless it is 0. */
	uint32_t offset; /* Then this is added to the address. */
	uint32_t at;
	uint32_t first;
	uint32_t stride;
	uint64_t value;
};

/* Every table starts with these. Each is an OP_END, with the frame of the same number. */
enum { ROW_NOTHING, ROW_UNREADABLE, ROW_MORE };

struct await_chain {
	uint32_t count;
	uint32_t is_cut;
	uint32_t nodes[AWAIT_NODES]; /* A frame, and in the low byte its parent, which is an earlier node. */
};

struct await_fork {
	uint64_t address;
	uint64_t key;
	uint32_t row;
	uint32_t left;
	uint32_t stride;
	uint16_t row_stride;
	uint16_t parent;
};

struct await_walk {
	uint64_t is_claimed;
	uint64_t address;
	uint64_t key;
	uint64_t bias;
	uint64_t sum;
	uint32_t row;
	uint32_t parent;
	uint32_t fork_count;
	uint32_t members_left;
	struct await_chain chain;
	struct {
		uint64_t hash;
		uint8_t last_child;
		uint8_t earlier_sibling;
	} links[AWAIT_NODES];
	struct await_fork forks[AWAIT_FORKS];
};

/* A walk can be preempted, so there are more than CPUs. Each starts a cache line. */
enum { AWAIT_WALK_SIZE = 4096, AWAIT_WALKS = 256 };
_Static_assert(sizeof(struct await_walk) <= AWAIT_WALK_SIZE, "a walk fits its slot");

#define AWAIT_INLINE static inline __attribute__((always_inline))

AWAIT_INLINE uint64_t await_hash(uint64_t word)
{
	word *= 0x9e3779b97f4a7c15ULL;
	word = (word ^ word >> 32) * 0xd6e8feb86659fd93ULL;
	return word ^ word >> 32;
}

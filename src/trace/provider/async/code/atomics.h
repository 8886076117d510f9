/* Where a function changes a word atomically. */
#pragma once

#include "trace/provider/async/code/moves.h"
#include "trace/provider/user/body.h"

/* The operands are as a probe finds them at `place`, which is after a swap or a clearing of bits. */
struct atomic_change {
	const struct instruction *place; /* NULL if no probe can see it. */
	struct operand address;
	struct operand new_value;   /* Of size 0 unless it is a swap. */
	struct condition succeeded; /* Likewise. */
	uint8_t cleared;	    /* Otherwise, the low bits that it may clear. */
	bool is_first;		    /* It is a swap, and on some path from the entry there is none before it. */
};

struct atomic_changes VEC_OF(struct atomic_change);

/* Adds the swaps and clearings of 64-bit words that may be `offset` bytes into something. */
void atomics_find(const struct body *body, int32_t offset, struct atomic_changes *out);
/* For a function that starts with an atomic addition, how far that is from its first argument. */
MUST_USE bool atomics_counter_offset(const struct body *body, int32_t *out);
/* Where the code goes on if a swap that has a place succeeds, or NULL. */
const struct instruction *atomics_success(const struct body *body, const struct atomic_change *swap);
/* The branch that follows the function's first atomic addition, with the word's address as it is there. Or NULL. */
const struct instruction *atomics_after_addition(const struct body *body, struct operand *address);

struct bit_branch {
	const struct instruction *jump;
	const struct instruction *if_set;
};

/* Both are NULL unless `at` tests that bit of a register, for a branch. */
struct bit_branch atomics_bit_branch(const struct body *body, const struct instruction *at, uint8_t bit);

/* What each stack has allocated, exactly or as estimated from samples, and how `dowse allocs` shows that. */
#pragma once

#include "trace/output/listener.h"

enum allocs_kind { ALLOCS_ALL, ALLOCS_LEAKS, ALLOCS_PEAK, ALLOCS_TEMPORARY };

struct allocs_view {
	enum allocs_kind kind;
	uint64_t interval; /* The mean number of bytes between samples, or 0 if every block has a stack. */
	size_t top;	   /* Stacks in a text. */
	bool cuts_roots;   /* A profile's options will remove the first frame of each stack. */
};

/* Whole numbers unless they are estimates, which are rounded only to be shown. */
struct amount {
	double bytes;
	double blocks;
	double variance; /* Of `bytes`. */
	int64_t samples; /* The blocks that it rests on. */
};

struct owner {
	const struct named_stack *stack;
	const char *thread; /* NULL without --tid. Equal names have equal addresses. */
};

DEFINE_MAP(amounts, struct owner, struct amount, map_hash_bytes, map_equal_bytes);

/* What one sampled block stands for. */
struct amount allocs_weigh(uint64_t size, uint64_t interval);
/* `sign` is 1 or -1. */
void allocs_add(struct amount *to, struct amount amount, int sign);
struct amount allocs_total(const struct amounts *amounts);
/* Words that say what an estimate rests on. */
NEVER_NULL char *allocs_basis(struct amount amount, uint64_t interval);

/* Draws them if there is a profile, and otherwise prints the heaviest. */
void allocs_show_stacks(struct listener *listener, const struct allocs_view *view, const struct amounts *stacks);

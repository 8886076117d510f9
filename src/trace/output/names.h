/*
 * Stacks and addresses by the names that they print as.
 *
 * Whatever prints alike is one object, so an aggregation can merge keys by comparing pointers: two addresses in one
 * function under ufunc(), or one call path in two processes.
 */
#pragma once

#include "base/map.h"
#include "base/table.h"
#include "d/lang/type.h"
#include "stack/store.h"

struct stacks;

struct name {
	const char *text; /* Safe for a terminal. */
	struct address_name parts;
};

struct named_stack {
	const struct stack *stack; /* The first that had these names. */
	size_t count;
	const struct name *const *frames; /* Leaf first, with any [truncated] frame last. */
};

DEFINE_MAP_TYPE(named_stacks, const struct stack *, const struct named_stack *);

struct names {
	struct stacks *stacks;
	pid_t target;
	size_t version; /* Of the stack store's names. */
	struct arena arena;
	struct table by_text; /* These two make one object of all that print alike. */
	struct table stacks_by_frames;
	struct table by_source;	      /* What each name was made from, for names_refresh(). */
	struct named_stacks by_stack; /* Aggregations ask for each key's stack whenever they are read. */
};

void names_deinit(struct names *names);

/* All that these return lives until names_deinit(). */
const struct named_stack *names_stack(struct names *names, uint64_t id);
const struct named_stack *names_walked_stack(struct names *names, const struct stack *stack);
/* `kind` is that of a symbol, module or address type. The kernel's need no mapping id. */
const struct name *names_symbol(struct names *names, enum type_kind kind, uint64_t mapping_id, uint64_t address);

/* Brings all that has been named up to date, if a debug file has been downloaded since. */
void names_refresh(struct names *names);

/* For %a and %A of a plain integer. */
void names_add_kernel_address(struct names *names, struct buf *out, uint64_t address);
void names_add_target_address(struct names *names, struct buf *out, uint64_t address);

/* Whether a kernel stack was taken while the kernel handled a probe in a program. */
bool named_stack_is_in_uprobe(const struct named_stack *kernel);
int named_stack_compare(const struct named_stack *a, const struct named_stack *b);

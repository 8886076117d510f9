/* The inside of a stack store. The first half is for interning and the second for naming, so each can have a thread. */
#pragma once

#include "base/map.h"
#include "binary/symbol/kallsyms.h"
#include "stack/store.h"

DEFINE_MAP_TYPE(stack_set, const struct stack *, struct map_no_value);

struct stack_store {
	struct stack empty[CUT_COUNT];
	struct arena arena;
	struct stack_set stacks;
	VEC(const struct stack *) latest; /* The stack that was interned last, and its callers, root first. */

	struct symbolizer_options options;
	struct symbolizer *symbolizer;
	struct kallsyms *kallsyms;
	bool has_checked_kallsyms;
	struct table generated_names; /* A map forgets its own. */
};

/* The frames that a probe itself puts on top of a kernel stack, which nobody wants to see. */
#pragma once

#include "abi/link.h"
#include "abi/stack.h"
#include "stack/store.h"

/* All that is above such a function is the BPF program. Accepts NULL. */
bool function_runs_probes(const char *function);
const struct stack *without_probe_frames(struct stack_store *store, const struct stack *stack);

/* `stackdepth` and `caller` must leave them out in BPF, by address. A zeroed one has not been looked up yet. */
struct kernel_text {
	bool is_known;
	uint64_t start;
	uint64_t size;
};

/* Answers the link symbols that they use, having first filled in the bounds in `shared`. */
void kernel_text_resolve(struct kernel_text *text, struct stack_store *store, struct stack_shared *shared,
			 const char *name, struct link_value *out);

/* What the ids of D's late stacks stand for. Each late copy has an id of its own, though few stacks differ. */
#pragma once

#include "base/vec.h"

struct stack;

/* A zeroed one is empty. */
struct late_ids {
	VEC(struct late_run {
		uint64_t first;
		uint64_t end;
		const struct stack *stack;
	}) runs; /* In order. */
};

void late_ids_add(struct late_ids *ids, uint64_t id, const struct stack *stack);
/* NULL if there is none. */
const struct stack *late_ids_find(const struct late_ids *ids, uint64_t id);
void late_ids_forget_before(struct late_ids *ids, uint64_t id);

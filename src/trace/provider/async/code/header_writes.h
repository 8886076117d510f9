/* Follows the address of a vtable through a function, to where it becomes part of a new task. */
#pragma once

#include "trace/provider/async/code/moves.h"
#include "trace/provider/user/body.h"

/* An instruction that runs once for each task, before any other thread can have it. */
struct spawn_place {
	uint64_t address;
	struct operand task;
	int64_t vtable_offset;
	bool is_shared; /* With tasks that have other vtables. The header has been written, and tells them apart. */
};

struct spawn_places VEC_OF(struct spawn_place);

/*
 * `reference` is the instruction that puts the vtable's address in a register, or in memory. Fails, and adds nothing,
 * unless that reaches a new block, and every such write has a place that can be probed.
 */
MUST_USE bool header_writes_find(const struct body *body, const struct instruction *reference,
				 struct spawn_places *out);

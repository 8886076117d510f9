/* The instructions of one function, and which of them enter and leave it. */
#pragma once

#include "trace/provider/user/code.h"

struct body {
	struct module *module;
	struct code_range parts[FUNCTION_PARTS]; /* The second is empty unless there is a cold part. */
	struct instructions instructions;	 /* Those of the first part, then those of the second. */
	size_t first_cold;			 /* How many the first part has. */
	const char *doubt;			 /* Why it has no instruction past the first, or NULL. */
};

/* `size` may be 0 if it is not known. `out` has no instructions unless confirm_start() accepts the address. */
void body_read(struct module *module, uint64_t address, uint64_t size, struct body *out);
void body_deinit(struct body *body);

static inline bool body_has(const struct body *body, uint64_t address)
{
	return code_range_has(body->parts[0], address) || code_range_has(body->parts[1], address);
}

/* The one that a jump to `address` lands on, or NULL. */
const struct instruction *body_instruction_at(const struct body *body, uint64_t address);
/* The one that a direct jump lands on. NULL if that is outside, or this is no such jump. */
static inline const struct instruction *body_target_of(const struct body *body, const struct instruction *jump)
{
	return jump->flow == FLOW_JUMP ? body_instruction_at(body, jump->target) : NULL;
}

/* The first instruction; or, if that one cannot be probed, the next that can while memory is still unchanged. */
const struct instruction *body_entry(const struct body *body);
/* Whether it jumps back to the entry, as a loop does, or Go's prologue after it has grown the stack. */
bool body_loops_to_entry(const struct body *body, const struct instruction *entry, const struct instruction *jump);
/* Whether it is a return or can be a tail call, and if so when. */
MUST_USE bool body_is_left_by(const struct body *body, const struct instruction *instruction, struct condition *when);

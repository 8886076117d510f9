/* The places that a thread passes before new code runs: in the loader, and at the calls that fork, exec and map. */
#pragma once

#include "abi/hold.h"
#include "trace/provider/user/module.h"

struct trap {
	uint64_t offset; /* In the file. */
	enum hold_kind kind;
	bool is_refused; /* By the kernel. */
};

struct trap_list VEC_OF(struct trap);

enum trap_group {
	TRAPS_FOR_LATE_CODE,
	/* The others are guards, for any process that has probes and might need them. */
	TRAPS_FOR_MOVES,
	TRAPS_FOR_THREAD_EXECS,
	TRAP_GROUPS
};

/* Most modules have none, and cost next to nothing. */
void traps_find(struct module *module, enum trap_group group, struct arena *arena, struct trap_list *out);
/* Whether the module can come to do what a guard is for. */
bool traps_are_needed(const struct module *module, enum trap_group guard);

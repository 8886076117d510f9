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

/* Most modules have none, and cost next to nothing. */
void traps_find(struct module *module, struct arena *arena, struct trap_list *out);
/* Those in mmap() and mremap(). */
void traps_find_moves(struct module *module, struct arena *arena, struct trap_list *out);
/* Whether the module can come to call one of those two with an address of its own choosing. */
bool traps_may_move_code(const struct module *module);

/* What `dowse allocs` can tell of a program's allocator from its executable. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Words for an allocator that has no functions to probe, to follow "has", or NULL. `path` is the executable of `pid`,
 * which may have gone or moved on. `has_own_memory` if its Rust allocator has given a block that it got from no call.
 */
const char *allocs_find_hidden(pid_t pid, const char *path, bool has_own_memory);

/* Which of its wrappers are the standard ones, that only call malloc() and its kin. */
struct stock_wrappers {
	bool cxx;
	bool rust;
};

struct stock_wrappers allocs_find_stock_wrappers(const char *path);

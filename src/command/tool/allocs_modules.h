/* What `dowse allocs` can tell of a program's allocator from its modules. */
#pragma once

#include "trace/provider/user/module.h"

/* These two are as in allocs.d. */
enum wrapper { NO_WRAPPER, WRAPPER_CXX, WRAPPER_RUST, WRAPPER_COUNT };
enum block_source { SOURCE_UNKNOWN, SOURCE_CALLS, SOURCE_OWN_MEMORY };

/* What a module's wrappers have shown in the calls that were not inlined. */
struct block_sources {
	enum block_source of[WRAPPER_COUNT];
};

/* Words for an allocator whose calls may reach no probe, to follow "has", or NULL. It may read all of the DWARF. */
const char *allocs_find_hidden(struct module *module, struct block_sources sources);

/* Which of its wrappers are the standard ones, that only call malloc() and its kin. */
struct stock_wrappers {
	bool cxx;
	bool rust;
};

struct stock_wrappers allocs_find_stock_wrappers(const char *path);

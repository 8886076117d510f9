/* What `dowse allocs` can tell of a program's allocator from its executable. */
#pragma once

#include <sys/types.h>

#include "binary/object/elf.h"

/* These two are as in allocs.d. */
enum wrapper { NO_WRAPPER, WRAPPER_CXX, WRAPPER_RUST, WRAPPER_COUNT };
enum block_source { SOURCE_UNKNOWN, SOURCE_CALLS, SOURCE_OWN_MEMORY };

struct allocs_executable {
	struct elf_file *elf;			  /* NULL if it cannot be read. */
	enum block_source sources[WRAPPER_COUNT]; /* What the calls that were not inlined have shown. */
};

/* `path` is the executable of `pid`, which may have gone or moved on. */
struct elf_file *allocs_open_executable(pid_t pid, const char *path);
/* Words for an allocator whose calls may reach no probe, to follow "has", or NULL. It may read all of the DWARF. */
const char *allocs_find_hidden(const struct allocs_executable *executable);

/* Which of its wrappers are the standard ones, that only call malloc() and its kin. */
struct stock_wrappers {
	bool cxx;
	bool rust;
};

struct stock_wrappers allocs_find_stock_wrappers(const char *path);

/* What can be learnt about code that has no symbol. */
#pragma once

#include "binary/object/elf.h"

/* Where the function that holds `address` starts, by its entry in .eh_frame. */
MUST_USE bool find_function_start(const struct elf_file *file, uint64_t address, uint64_t *start);

struct plt_stub {
	uint64_t start;
	const char *callee; /* NULL for the table's header, and for a callee that an IFUNC chooses. */
	uint64_t resolver;  /* That IFUNC's address, or 0. */
};

/* False if `address` is in no procedure linkage table. */
MUST_USE bool find_plt_stub(const struct elf_file *file, uint64_t address, struct plt_stub *out);

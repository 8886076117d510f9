/*
 * Asking the kernel for the names of single addresses, which takes microseconds. Listing all its symbols takes longer
 * than many a program runs. The names are the same.
 */
#pragma once

#include "bpfgen/program.h"
#include "stack/store.h"

/* Of a kernel address. A frame's place has no room for it. */
#define KERNEL_BIT ((uint64_t)1 << 63)

struct kernel_lookup;

/* It fails if the kernel hides its addresses: what the list does not give is not to be had here either. */
MUST_USE struct error *kernel_lookup_new(const struct bpf_runtime *runtime, struct kernel_lookup **out);
/* Accepts NULL. */
void kernel_lookup_free(struct kernel_lookup *lookup);
/* False if only the list can tell, and for a NULL `lookup`. The strings are valid until the next call. */
MUST_USE bool kernel_lookup_name(struct kernel_lookup *lookup, uint64_t address, struct address_name *out);

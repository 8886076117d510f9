/* The running kernel's symbols. They are read at the first question, since the kernel takes a while to list them. */
#pragma once

#include "base/error.h"

struct kallsyms;

struct kernel_symbol {
	uint64_t address;
	const char *name;
	const char *module; /* "vmlinux" for the kernel itself. */
	char type;	    /* As nm(1) gives it: 't' or 'T' for code. */
};

/* A NULL `path` means /proc/kallsyms. */
struct kallsyms *kallsyms_new(const char *path);
/* Accepts NULL. */
void kallsyms_free(struct kallsyms *kallsyms);
/* Starts reading on another thread, for a caller who knows that questions will come. */
void kallsyms_prefetch(struct kallsyms *kallsyms);
/* Says why there are no addresses, if the list is unreadable or the kernel hides them. Lookups then find nothing. */
MUST_USE struct error *kallsyms_check(struct kallsyms *kallsyms);

/* Whether /proc/kallsyms gives this process addresses. It reads only the start. */
bool kallsyms_shows_addresses(void);

/* The symbol that holds `address`, or NULL. Symbols are valid until kallsyms_free(). */
const struct kernel_symbol *kallsyms_at(struct kallsyms *kallsyms, uint64_t address);
/* Goes through the whole list: for many names, use kallsyms_all(). */
const struct kernel_symbol *kallsyms_named(struct kallsyms *kallsyms, const char *name);
/* All of them, by address. */
const struct kernel_symbol *kallsyms_all(struct kallsyms *kallsyms, size_t *count);

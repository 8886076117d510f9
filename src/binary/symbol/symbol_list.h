/* Sorted lists of symbols, and the choice among several names for one address. */
#pragma once

#include "binary/symbol/symbolizer.h"

enum symbol_class {
	SYMBOLS_FUNCTIONS,
	SYMBOLS_LABELS, /* In code, but of no type, as in much assembly. */
	SYMBOLS_VARIABLES,
};

/* The names are left in the file, and may still end in @VERSION. `file` may be NULL. */
void symbol_list_add(struct function_list *list, const struct elf_file *file, enum symbol_class class);
/* By address, and then best name first: global before weak before local, fewest leading underscores, shortest. */
void symbol_list_sort(struct function_list *list);
/* Drops @VERSION from the names of a sorted list, and then the repeats. */
void symbol_list_tidy(struct function_list *list, struct arena *arena);

/* The best name of the nearest symbol whose size takes in `address`, or NULL. */
const struct function_symbol *symbol_list_covering(const struct function_list *list, uint64_t address);
/* The best name of the last symbol that starts at or before `address`, or NULL. */
const struct function_symbol *symbol_list_before(const struct function_list *list, uint64_t address);

/* The named functions of a module, and the names that a description may call them by. */
#pragma once

#include "binary/symbol/symbolizer.h"
#include "trace/provider/user/module.h"

/* The function that holds the address, by its best name, or NULL. */
const struct function_symbol *module_function_at(struct module *module, uint64_t address);
/* Of the function that starts at the address, or 0. */
uint64_t module_function_size(struct module *module, uint64_t address);
/* Where the last function at or before the address starts, or 0. */
uint64_t module_function_before(struct module *module, uint64_t address);
/* Where the first function after the address starts, or UINT64_MAX. */
uint64_t module_next_function(struct module *module, uint64_t address);

/* Waits for debuginfod, and returns whether the module now has more names. Earlier functions stay valid. */
bool module_download_names(struct module *module);

/* Whether it is the rarely run part of another function, which is entered by a jump. */
bool function_is_cold_part(const struct function_symbol *function);
/* The function that a cold part belongs to. Any other function, or NULL, is its own parent. */
const struct function_symbol *function_parent(struct module *module, const struct function_symbol *function);
/* Demangled. */
const char *function_name(struct module *module, const struct function_symbol *function);

struct function_matches VEC_OF(const struct function_symbol *);

/* Adds each function that a description's function field covers, once, by the best of its names that match. */
void module_match_functions(struct module *module, const char *field, struct function_matches *out);
/* The same, among those whose symbols hold `word`. */
void module_match_spelt(struct module *module, const char *field, const char *word, struct function_matches *out);
/* What the symbols that the field covers can be expected to hold: its end, or the empty string. */
const char *function_required_word(const char *field);

/* Whether the field covers a demangled name. */
bool function_name_matches(const char *field, const char *name);
/* A field that covers the name and its other instances. The caller frees it. */
char *function_glob_of(const char *name);

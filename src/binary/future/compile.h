/* From the types of one module's futures to the rows that walk them. */
#pragma once

#include "binary/future/table.h"
#include "binary/object/dwarf.h"

struct future_compiler;

/* Both arguments must outlive it. */
struct future_compiler *future_compiler_new(struct future_table *table, struct dwarf_index *dwarf);
void future_compiler_free(struct future_compiler *compiler);

/* Returns the number of a new row. */
uint32_t future_compile(struct future_compiler *compiler, Dwarf_Die *type);
/* future_name() of a type, with the {impl#N} of an async method resolved. The caller frees it. */
char *future_type_name(struct future_compiler *compiler, Dwarf_Die *type);

/* What the entry of a function, or of a call inlined somewhere, is called. */
#pragma once

#include <elfutils/libdw.h>

#include "base/arena.h"

struct buf;

/* Both may be NULL. */
const char *entry_name(Dwarf_Die *die);
const char *entry_linkage_name(Dwarf_Die *die);
/* Adds its name, after those of all the entries around it, with :: between them. */
void entry_add_path(struct buf *out, Dwarf_Die *die);
/* Its name, after those of the namespaces, classes and functions around it if the unit is C++. It must have one. */
const char *entry_qualified_name(struct arena *arena, Dwarf_Die *unit, Dwarf_Die *die);

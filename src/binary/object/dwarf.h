/* Inlined calls and source lines, from DWARF. Only the units and functions that are asked about are read. */
#pragma once

#include "binary/object/elf.h"

struct dwarf_index;

struct dwarf_frame {
	const char *name;	  /* Any of the strings may be NULL. They are valid while the index is. */
	const char *linkage_name; /* Mangled. */
	const char *file;
	uint32_t line;
};

struct dwarf_frames VEC_OF(struct dwarf_frame);

/* Returns a new reference to the file that a .gnu_debugaltlink names, or NULL. */
typedef struct elf_file *shared_dwarf_finder(void *context, const char *path, struct reader build_id);

bool elf_has_dwarf(const struct elf_file *file);
/* `file` must outlive the index. */
MUST_USE struct error *dwarf_index_new(struct elf_file *file, shared_dwarf_finder *find_shared, void *context,
				       struct dwarf_index **out);
/* Accepts NULL. */
void dwarf_index_free(struct dwarf_index *index);

/*
 * Adds the function that holds `address`, then each call inlined into the one before, or nothing if the address is in
 * no unit. With `lines`, each frame has the place of its call to the next, and the last has that of the address.
 */
void dwarf_index_find(struct dwarf_index *index, uint64_t address, bool lines, struct dwarf_frames *out);

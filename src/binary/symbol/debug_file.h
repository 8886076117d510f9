/* Finding the symbols and DWARF that were stripped from a file. Each function returns a new reference, or NULL. */
#pragma once

#include "binary/object/elf.h"

/* By build id, .gnu_debuglink or name, in the target's root and then in ours. DOWSE_DEBUG_DIRS adds folders. */
struct elf_file *debug_file_find(struct elf_file *file);
/* For a file that is not at hand: what has its build id, at the `path` that it once had or in the debug folders. */
struct elf_file *debug_file_find_any(const char *path, struct reader build_id);
/* The file in which dwz has put the DWARF that `file` shares with others, by the link's path and build id. */
struct elf_file *debug_file_find_shared(struct elf_file *file, const char *path, struct reader build_id);
/* The .dwp of `file` or of its `debug` file, or else the .dwo `name`, written in `folder`. Those two may be NULL. */
struct elf_file *debug_file_find_split(const struct elf_file *file, const struct elf_file *debug, const char *folder,
				       const char *name, struct elf_test *test);
/* MiniDebugInfo: the small symbol file that is compressed into .gnu_debugdata. */
struct elf_file *debug_file_embedded(struct elf_file *file);

/* `build_id` is not empty. */
bool debug_file_has_id(const struct elf_file *file, struct reader build_id);

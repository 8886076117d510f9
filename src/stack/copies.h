/* Code that a process has copied from a file, and mapped in the file's place. */
#pragma once

#include "stack/spaces.h"

/* `anchor` maps some part of an ELF file. Adds, unchecked, the code that the file would then have within `hole`. */
void copies_propose(const struct mapping *anchor, const struct mapping *hole, struct mapping_list *out);
/* Whether the process has the file's bytes in all of the mapping. False if they cannot be read. */
bool copy_is_exact(pid_t pid, const struct mapping *copy);

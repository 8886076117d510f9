/* Whether an open file is the very one that a process has mapped, where stat() cannot say. */
#pragma once

#include "stack/image.h"

/* Whether the two share their pages, so that a uprobe on the file reaches the mapping. `fd` is open for reading. */
bool is_mapped_inode(int fd, const struct mapped_file *mapped);

/* Opening a path that a target controls, where a FIFO, a device or a symlink may have been planted. */
#pragma once

#include "base/error.h"

enum link_policy {
	LINKS_INSIDE_ROOT, /* Symlinks are followed as the target would follow them: they cannot lead out of `root`. */
	LINKS_REFUSED,
};

/* Opens a regular file for reading, and nothing else. `root` is the target's root folder, or -1 for ours. */
MUST_USE struct error *untrusted_open(int root, const char *path, enum link_policy links, int *out);
/* Whether paths mean the same from the folder `root` as they do to us. */
bool is_our_root(int root);

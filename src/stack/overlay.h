/* overlayfs copies a file up at its first change, even by chmod. A process that had mapped it keeps the lower one. */
#pragma once

#include "stack/image.h"

bool is_on_overlay(int fd);
/* Opens the lower file that is mapped, if dowse can reach the layers. `fd` is the overlay's file at `path`. Else -1. */
int overlay_open_lower(int fd, const char *path, const struct mapped_file *mapped);

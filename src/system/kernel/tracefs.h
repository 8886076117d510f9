/* tracefs, which dowse only reads, and never mounts where anything else can see it. */
#pragma once

#include "base/error.h"

/* Opens a file or folder in the system's mount, or else in a detached one that goes when `out` is closed. */
MUST_USE struct error *tracefs_open(const char *path, int *out);

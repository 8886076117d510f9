#pragma once

#include <stdbool.h>

struct probe_catalog;

/* Whether the catalog's session has a clause that uses the built-in, even one that no probe matches yet. */
bool script_mentions(const struct probe_catalog *catalog, const char *builtin);

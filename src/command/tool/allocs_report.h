/* The parts of the report of `dowse allocs` that D cannot make: what was live, estimates, and hidden allocators. */
#pragma once

#include "command/tool/allocs_stacks.h"

NEVER_NULL struct listener *allocs_report_new(const struct allocs_view *view);
/* Returns what kept it from reporting, if anything. */
MUST_USE struct error *allocs_report_free(struct listener *listener);

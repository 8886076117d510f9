/* The parts of the report of `dowse allocs` that D cannot make: what was live, at the end or at the peak. */
#pragma once

#include "trace/output/listener.h"

/* Without `shows_live` it only looks for hidden allocators. A text has the `top` heaviest stacks. */
NEVER_NULL struct listener *allocs_report_new(bool shows_live, size_t top);
void allocs_report_free(struct listener *listener);

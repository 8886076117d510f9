/* What user.c needs for the `result` of a function that ends in a jump. Each takes the current thread's registers. */
#pragma once

#include "runtime.h"

/* Whether the rest of the site's batch is still being attached to this process. */
u64 tail_call_is_early(u64 batch, u64 cookie_pid);
/* Keeps the books at a site that is there for tail calls, and returns how often its probe fires. */
u64 tail_call_pass(u64 site_index);
/* Makes a firing at a SITE_LANDING or SITE_CALLEE_RETURN look like a return of the function itself. */
u64 tail_call_describe(u64 site_index, u64 firing);
/* After those firings. */
u64 tail_call_finish(u64 site_index);

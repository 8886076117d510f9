/* BEGIN, END and ERROR, which the session fires itself. */
#pragma once

#include "trace/provider/provider.h"

enum { PROBE_BEGIN = PROBE_IDS_DTRACE, PROBE_END, PROBE_ERROR };

/* Its sites are BEGIN and END, at the indexes of their ids. ERROR has no hook: every program has its clauses. */
extern const struct hook_type dtrace_hook;

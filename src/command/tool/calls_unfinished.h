/* The part of `dowse calls --time` that D cannot do: going through the calls that are in progress at the end. */
#pragma once

#include "command/tool/invocation.h"

/* Runs tools/calls-time.d. */
MUST_USE struct error *calls_trace_times(struct console *console, struct invocation *invocation, int *status);

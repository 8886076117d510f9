/* The part of `dowse calls --time` that D cannot do: naming functions, and ending the calls that are in progress. */
#pragma once

#include "command/tool/invocation.h"

/* Runs tools/calls-time.d, and makes its table. */
MUST_USE struct error *calls_trace_times(struct console *console, struct invocation *invocation, int *status);

/* dtrace -l. */
#pragma once

#include "command/cli/trace.h"

/* Lists the probes that the job's programs match, or with no programs, all there are. */
MUST_USE struct error *trace_list(struct tracer *tracer, bool with_arguments, struct buf *out);

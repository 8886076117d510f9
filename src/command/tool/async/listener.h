/* What `dowse async` and `dowse flame --async` share: the script, and what listens to it. */
#pragma once

#include "command/tool/async/report.h"
#include "command/tool/tool.h"

#define ASYNC_USUAL_OVER_NS 1000000

struct async_listener {
	struct listener listener;
	struct async_tally tally;
	struct async_report report; /* The caller may set its options. With a `top` of 0 it is not printed. */
	uint64_t cut_count;
	struct error *error; /* After tracing: what went wrong, or that there was nothing to listen to. */
};

void async_choose_script(struct arena *arena, uint64_t over_ns, unsigned frequency, unsigned max_depth,
			 struct tool_script *out);
/* Whether a program can only be there to start the one that has the tasks, as cargo and scripts are. */
bool async_is_launcher(const char *program);

void async_listener_init(struct async_listener *async, uint64_t over_ns);
void async_listener_deinit(struct async_listener *async);

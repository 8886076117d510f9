/* What `dowse async` and `dowse flame --async` share: the script, and what listens to it. */
#pragma once

#include "command/tool/async/report.h"
#include "command/tool/tool.h"

struct async_listener {
	struct listener listener;
	struct async_tally tally;
	struct async_report report; /* The caller may set its options. With a `top` of 0 it is not printed. */
	struct notices *notices;
	uint64_t cut_count;
	struct error *error; /* After tracing: what went wrong, or that there was nothing to listen to. */
};

void async_choose_script(const struct async_settings *settings, struct arena *arena, struct tool_script *out);

void async_listener_init(struct async_listener *async, const struct async_settings *settings, struct notices *notices);
void async_listener_deinit(struct async_listener *async);
/* If `program` can only be there to start the one that has the tasks, as cargo and scripts are, follows its children.
 */
MUST_USE struct error *async_follow_launcher(struct async_listener *async, const char *program,
					     struct d_options *options);

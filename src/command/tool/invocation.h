/* One run of a tool, as its command line asked for it. */
#pragma once

#include "command/cli/root.h"
#include "command/cli/trace.h"
#include "command/tool/tool.h"

struct invocation {
	const struct tool *tool;
	struct arena arena;
	struct tool_flags *flags; /* The start of the tool's own struct. */
	unsigned pid;
	char *const *command;
	const char *folder; /* Where the command starts, or NULL. */
	uint64_t duration_ns;
	struct string_list settings; /* Of -x. */
	struct d_options options;
	struct root_options root;
	bool shows_script;
	struct output_options output;
	bool edits_stacks; /* Of its text report. */
	struct d_program script;
};

/* Runs the script, for a report or a profile. `listener` may be NULL. Sets `status` if the command has ended. */
MUST_USE struct error *invocation_trace(struct console *console, struct invocation *invocation,
					struct listener *listener, int *status);

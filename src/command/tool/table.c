#include "base/text.h"
#include "command/tool/tool.h"

extern const struct tool tool_allocs;
extern const struct tool tool_async;
extern const struct tool tool_calls;
extern const struct tool tool_execs;
extern const struct tool tool_io;
extern const struct tool tool_latency;
extern const struct tool tool_locks;
extern const struct tool tool_offcpu;
extern const struct tool tool_opens;
extern const struct tool tool_panics;
extern const struct tool tool_syscalls;
extern const struct tool tool_tasks;

/* Each also has a row in command/cli/subcommands.c, which is portable. */
static const struct tool *const tools[] = {
	&tool_allocs, &tool_async,  &tool_calls, &tool_execs,  &tool_io,       &tool_latency,
	&tool_locks,  &tool_offcpu, &tool_opens, &tool_panics, &tool_syscalls, &tool_tasks,
};

const struct tool *tool_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(tools); i++) {
		if (text_equal(tools[i]->name, name))
			return tools[i];
	}
	return NULL;
}

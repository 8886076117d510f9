/* `dowse calls`. */
#include <string.h>

#include "command/tool/arguments.h"
#include "command/tool/calls_goroutines.h"
#include "command/tool/calls_times.h"

struct calls_flags {
	struct tool_flags common;
	bool time;
	bool flow;
};

#define FIELD(name) offsetof(struct calls_flags, name)

static const struct option_spec specs[] = {
	{ "time", 't', option_flag, FIELD(time), NULL, "Show each function's total and self time" },
	{ "flow", 'F', option_flag, FIELD(flow), NULL, "Print the call tree as it happens" },
	ZDEFS_SPEC,
	CHILDREN_SPEC,
	ALL_SPEC,
	{ 0 },
};

static struct error *choose(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	const struct calls_flags *own = (const struct calls_flags *)flags;
	if (own->time && own->flow)
		return error_usage("--time and --flow cannot be combined; --flow shows the time of each call");
	if (flags->operands.count > 1)
		return error_usage("calls takes one pattern, and '%s' is a second", flags->operands.items[1]);
	out->name = own->time ? "calls-time.d" : own->flow ? "calls-flow.d" : "calls.d";
	tool_split_function(arena, flags->operands.count ? flags->operands.items[0] : "a.out:", out);
	if (flags->all && !strchr(out->arguments[0], '/'))
		return error_usage("with --all, calls needs the path of a file, as in '/usr/lib/libz.so.1:inflate*'");
	if (flags->all && (own->flow || own->time))
		return error_usage("with --all, calls only counts; %s needs -p PID, or a command",
				   own->flow ? "--flow" : "--time");
	return NULL;
}

static struct error *run(struct console *console, struct invocation *invocation, int *status)
{
	const struct calls_flags *flags = (const struct calls_flags *)invocation->flags;
	if (flags->time)
		return calls_trace_times(console, invocation, status);
	struct listener flow = { .finish = calls_mark_goroutines };
	return invocation_trace(console, invocation, flags->flow ? &flow : NULL, status);
}

const struct tool tool_calls = {
	.name = "calls",
	.operands = "[[MODULE:]FUNCTION]",
	.summary = "Count the calls of each function of the executable, or of those that match a pattern such as "
		   "'parser::*' or 'libc.so.6:str*'.",
	.flags_size = sizeof(struct calls_flags),
	.specs = specs,
	.choose = choose,
	.run = run,
};

/* `dowse offcpu`. */
#include "command/cli/trace.h"
#include "command/tool/arguments.h"

static const struct option_spec specs[] = { TOP_SPEC, { 0 } };

static struct error *choose(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	const char *thread = flags->thread_ids ? D_THREAD_WITH_IDS : D_THREAD_NAME;
	if (flags->no_threads && !flags->has_profile)
		thread = "\"all threads\"";
	*out = (struct tool_script){ .name = "offcpu.d", .arguments = { tool_stack_count(flags, arena), thread } };
	return NULL;
}

const struct tool tool_offcpu = {
	.name = "offcpu",
	.summary = "Show where a program and its children wait, and for how long.",
	.stacks = "ns",
	.measures_waits = true,
	.specs = specs,
	.choose = choose,
};

/* `dowse panics`. */
#include "command/tool/arguments.h"

static const struct option_spec specs[] = { CHILDREN_SPEC, ALL_SPEC, { 0 } };

static struct error *choose(const struct tool_flags *flags, UNUSED struct arena *arena, struct tool_script *out)
{
	if (flags->no_threads && !flags->has_profile)
		return error_usage("panics prints each event by itself, so --no-threads has nothing to merge");
	*out = (struct tool_script){ .name = "panics.d",
				     .sequel = flags->all ? NULL : "throws.d",
				     .arguments = { flags->has_profile ? ALL_STACKS : "0", tool_thread_key(flags) } };
	return NULL;
}

const struct tool tool_panics = {
	.name = "panics",
	.summary = "Show each Rust panic, C++ throw and fatal signal, with its stack. With --all, only the signals.",
	.stacks = "events",
	.specs = specs,
	.choose = choose,
};

/* `dowse opens`. */
#include "command/tool/tool.h"

static const struct option_spec specs[] = { FAILED_SPEC, ALL_SPEC, ALWAYS_CHILDREN_SPEC, { 0 } };

static struct error *choose(const struct tool_flags *flags, UNUSED struct arena *arena, struct tool_script *out)
{
	*out = (struct tool_script){ .name = "opens.d", .arguments = { flags->failed ? "1" : "0" } };
	return NULL;
}

const struct tool tool_opens = {
	.name = "opens",
	.summary = "Show each file that a program and its children open, with its flags and its descriptor or error.",
	.specs = specs,
	.choose = choose,
};

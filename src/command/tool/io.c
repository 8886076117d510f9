/* `dowse io`. */
#include "command/tool/arguments.h"

static const struct option_spec specs[] = { ALL_SPEC, { 0 } };

static struct error *choose(UNUSED const struct tool_flags *flags, UNUSED struct arena *arena, struct tool_script *out)
{
	out->name = "io.d";
	return NULL;
}

const struct tool tool_io = {
	.name = "io",
	.summary = "Show the operations, bytes and latency of each file and socket, for a program and its children.",
	.specs = specs,
	.choose = choose,
};

/* `dowse tasks`. */
#include "command/tool/arguments.h"

static const struct option_spec specs[] = { ALL_SPEC, { 0 } };

static struct error *choose(UNUSED const struct tool_flags *flags, UNUSED struct arena *arena, struct tool_script *out)
{
	out->name = "tasks.d";
	return NULL;
}

const struct tool tool_tasks = {
	.name = "tasks",
	.summary = "Show when the threads of a program and its children start and exit, and their CPU time and context "
		   "switches.",
	.specs = specs,
	.choose = choose,
};

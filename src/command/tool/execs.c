/* `dowse execs`. */
#include <unistd.h>

#include "command/tool/tool.h"

static const struct option_spec specs[] = { FAILED_SPEC, ALL_SPEC, ALWAYS_CHILDREN_SPEC, { 0 } };

/* More than the 2 MB that an exec can usually take, unless many CPUs make that costly. The least is what xargs fills.
 */
static const char *room_in_kb(struct arena *arena)
{
	enum { LEAST = 128, MOST = 2304, BUDGET = 56 * 1024 };
	long frames = 4 * sysconf(_SC_NPROCESSORS_ONLN) + 16;
	return arena_printf(arena, "%ld", MAX(MIN(BUDGET / frames, (long)MOST), (long)LEAST));
}

static struct error *choose(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	*out = (struct tool_script){ .name = "execs.d", .arguments = { flags->failed ? "1" : "0", room_in_kb(arena) } };
	return NULL;
}

const struct tool tool_execs = {
	.name = "execs",
	.summary = "Show each program that a program and its children run, with its arguments.",
	.specs = specs,
	.choose = choose,
};

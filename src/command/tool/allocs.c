/* `dowse allocs`. */
#include "command/tool/arguments.h"

struct allocs_flags {
	struct tool_flags common;
	bool leaks;
};

#define FIELD(name) offsetof(struct allocs_flags, name)

static const struct option_spec specs[] = {
	{ "leaks", 'l', option_flag, FIELD(leaks), NULL, "Show only what is not freed when tracing ends" },
	TOP_SPEC,
	CHILDREN_SPEC,
	{ 0 },
};

static struct error *choose(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	const struct allocs_flags *own = (const struct allocs_flags *)flags;
	if (own->leaks && flags->thread_ids)
		return error_usage("--leaks does not keep the thread that allocated a block, so it cannot take --tid");
	*out = (struct tool_script){ .name = own->leaks ? "allocs-leaks.d" : "allocs.d",
				     .arguments = { tool_stack_count(flags, arena), tool_thread_key(flags),
						    *tool_thread_key(flags) ? "    %s\\n" : "" } };
	return NULL;
}

const struct tool tool_allocs = {
	.name = "allocs",
	.summary = "Show what a program asks of malloc() and its kin, by stack and by size.",
	.stacks = "bytes",
	.flags_size = sizeof(struct allocs_flags),
	.specs = specs,
	.choose = choose,
};

/* The ready-made tools. Each runs a script of tools/, with $1, $2 and $3 filled in from its command line. */
#pragma once

#include "command/cli/output.h"

/* Each tool takes some of these. */
struct tool_flags {
	struct string_list operands; /* Those before the command. */
	unsigned top;
	bool has_profile; /* Stacks go to a file, and are not printed. */
	bool thread_ids;  /* --tid */
	bool no_threads;
	bool children;
	bool waits; /* For code that is loaded later. */
	bool time;
	bool flow;
	bool leaks;
	const char *key;
};

struct tool_script {
	const char *name; /* In tools/. */
	const char *arguments[3];
};

struct tool {
	const char *name;
	const char *operands; /* For the usage, or NULL if it takes none. */
	const char *summary;
	const struct option_spec *specs; /* Their target is a struct tool_flags. */
	/* The aggregation that -o draws, or NULL if the tool has no stacks. */
	const char *stacks;
	struct error *(*choose)(const struct tool_flags *flags, struct arena *arena, struct tool_script *out);
	bool measures_waits;
};

/* NULL if there is none of that name. */
const struct tool *tool_find(const char *name);

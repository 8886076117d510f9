/*
 * The ready-made tools. Each is a descriptor in a file of its own, and runs a script of tools/. In the script, $1 to $9
 * are filled in from the command line, and $traced is true in the processes that the tool is to watch. A line
 * $processes brings in clauses that define `is_traced`, which also keeps orphans, and with --all leaves out whoever
 * reads the output. It is for scripts without user stacks: those must have $traced, or dowse follows every process's
 * mappings.
 */
#pragma once

#include "command/cli/output.h"

/* What several tools take. One that takes more has this as the first member of its own struct. */
struct tool_flags {
	struct string_list operands; /* Those before the command. */
	const char *program;	     /* The command's first word, or the link to the executable of -p. Or NULL. */
	unsigned top;
	bool has_profile; /* Stacks go to a file, and are not printed. */
	bool thread_ids;  /* --tid */
	bool no_threads;
	bool is_attached; /* -p */
	bool children;
	bool waits; /* For code that is loaded later. */
	bool failed;
	bool all; /* Every process but dowse, in place of a target. */
};

/* clang-format off */
#define TOOL_SPEC(name, letter, set, member, value, help) { name, letter, set, offsetof(struct tool_flags, member), value, help }
#define CHILDREN_SPEC TOOL_SPEC("children", 'f', option_flag, children, NULL, "Follow the program's children too")
#define ZDEFS_SPEC TOOL_SPEC("zdefs", 'Z', option_flag, waits, NULL, "Wait for code that is loaded later")
#define TOP_SPEC TOOL_SPEC("top", 'n', option_unsigned, top, "N", "Print the N heaviest stacks [10]")
#define ALL_SPEC TOOL_SPEC("all", 'a', option_flag, all, NULL, "Trace every process, until Ctrl-C")
#define FAILED_SPEC TOOL_SPEC("failed", 0, option_flag, failed, NULL, "Show only the calls that fail")
/* For the users of strace and dtruss, where a tool follows children anyway. */
#define ALWAYS_CHILDREN_SPEC TOOL_SPEC("children", 'f', option_ignored, children, NULL, NULL)
/* clang-format on */

struct tool_script {
	const char *name; /* In tools/. */
	const char *arguments[9];
	const char *text;   /* Optional: in place of the file's. */
	const char *sequel; /* NULL, or a file of tools/parts/ that follows it. */
};

/* With its arguments filled in. */
void tool_script_add_text(const struct tool_script *script, bool traces_all, struct buf *out);

struct console;
struct invocation;

struct tool {
	const char *name;
	const char *operands; /* For the usage, or NULL if it takes none. */
	const char *summary;
	const struct option_spec *specs; /* Their target is the flags. NULL if it has none of its own. */
	size_t flags_size;		 /* Of its own struct, or 0 for a plain struct tool_flags. */
	/* The aggregation that -o draws, or NULL if the tool has no stacks. */
	const char *stacks;
	struct error *(*choose)(const struct tool_flags *flags, struct arena *arena, struct tool_script *out);
	/* In place of choose(), for a tool that has `run` and no script: it sees to -x and --show. */
	struct error *(*check)(struct invocation *invocation);
	/* Optional: takes the place of invocation_trace(), which it may call. */
	struct error *(*run)(struct console *console, struct invocation *invocation, int *status);
	/* Its report is whole beside a profile, and -o writes the report if the name is not a profile's. */
	bool always_reports;
};

/* NULL if there is none of that name. */
const struct tool *tool_find(const char *name);

/* The commands. Each takes its own name as argv[0], and returns the exit status. */
#pragma once

#include "command/cli/console.h"

int command_trace(struct console *console, int argc, char **argv);
int command_flame(struct console *console, int argc, char **argv);
int command_cargo(struct console *console, int argc, char **argv);
int command_convert(struct console *console, int argc, char **argv);
int command_doctor(struct console *console, int argc, char **argv);
/* Runs the ready-made tool named argv[0]. */
int command_tool(struct console *console, int argc, char **argv);

struct arena;
struct command_line;

/* For `cargo dowse`: a tool's usage, with `ending` in place of what is traced, and options that are only to be listed.
 */
MUST_USE struct error *tool_describe(struct arena *arena, const char *name, const char *ending,
				     struct command_line *out);
/* Finds the mistakes in the arguments of command_tool() without acting on them. A command is to follow later. */
MUST_USE struct error *tool_check_options(int argc, char **argv, bool *needs_command);

struct subcommand {
	const char *name; /* NULL ends the list. */
	int (*run)(struct console *console, int argc, char **argv);
	const char *summary;
};

extern const struct subcommand subcommands[];
/* NULL if there is none of that name. */
const struct subcommand *subcommand_find(const char *name);

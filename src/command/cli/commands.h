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

struct subcommand {
	const char *name; /* NULL ends the list. */
	int (*run)(struct console *console, int argc, char **argv);
	const char *summary;
};

extern const struct subcommand subcommands[];
/* NULL if there is none of that name. */
const struct subcommand *subcommand_find(const char *name);

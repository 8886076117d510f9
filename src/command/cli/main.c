#include "base/text.h"
#include "command/cli/commands.h"

int main(int argc, char **argv)
{
	const char *name = argc > 0 ? path_basename(argv[0]) : "dowse";
	bool is_cargo = text_equal(name, "cargo-dowse");
	struct console console;
	console_init(&console, is_cargo ? "dowse" : name);
	if (is_cargo)
		return command_cargo(&console, argc, argv);

	const struct subcommand *subcommand = argc > 1 ? subcommand_find(argv[1]) : NULL;
	return subcommand ? subcommand->run(&console, argc - 1, argv + 1) : command_trace(&console, argc, argv);
}

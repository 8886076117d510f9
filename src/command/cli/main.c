#include "base/text.h"
#include "command/cli/commands.h"

static const struct {
	const char *name;
	int (*run)(struct console *console, int argc, char **argv);
} subcommands[] = {
	{ "flame", command_flame }, { "convert", command_convert }, { "doctor", command_doctor },
	{ "calls", command_tool },  { "latency", command_tool },    { "allocs", command_tool },
	{ "io", command_tool },	    { "offcpu", command_tool },	    { "tasks", command_tool },
	{ "panics", command_tool },
};

int main(int argc, char **argv)
{
	const char *name = argc > 0 ? path_basename(argv[0]) : "dowse";
	bool is_cargo = text_equal(name, "cargo-dowse");
	struct console console;
	console_init(&console, is_cargo ? "dowse" : name);
	if (is_cargo)
		return command_cargo(&console, argc, argv);

	for (size_t i = 0; argc > 1 && i < ARRAY_LEN(subcommands); i++) {
		if (text_equal(argv[1], subcommands[i].name))
			return subcommands[i].run(&console, argc - 1, argv + 1);
	}
	return command_trace(&console, argc, argv);
}

#include "base/text.h"
#include "command/cli/commands.h"

const struct subcommand subcommands[] = {
	{ "flame", command_flame, "Profile a program and draw a flame graph" },
	{ "convert", command_convert, "Turn a profile into another format" },
	{ "doctor", command_doctor, "Find out why tracing or profiling would fail" },
	{ "calls", command_tool, "Count, time or follow function calls" },
	{ "latency", command_tool, "Time a function or a pair of probes, and explain the slow calls" },
	{ "async", command_tool, "Show where the tasks of an async Rust program wait, and what blocks its workers" },
	{ "allocs", command_tool, "Show allocations by stack and by size, leaks, and the peak" },
	{ "io", command_tool, "Show operations, bytes and latency by file or socket" },
	{ "offcpu", command_tool, "Show time off the CPU by stack" },
	{ "locks", command_tool, "Rank contended locks, with who waited and who held them, and find deadlocks" },
	{ "tasks", command_tool, "Show CPU time and context switches by thread" },
	{ "panics", command_tool, "Show Rust panics, C++ throws and fatal signals, with their stacks" },
	{ "syscalls", command_tool, "Show system calls with their arguments, results and times, or a summary" },
	{ "opens", command_tool, "Show the files that are opened" },
	{ "execs", command_tool, "Show the programs that are run, with their arguments" },
	{ 0 },
};

const struct subcommand *subcommand_find(const char *name)
{
	for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++) {
		if (text_equal(subcommand->name, name))
			return subcommand;
	}
	return NULL;
}

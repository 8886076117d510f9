#include "base/text.h"
#include "command/cli/commands.h"
#include "command/cli/trace_flags.h"

static const char flags_help[] =
	"Programs (each may be repeated; a description may be followed by /predicate/ and { actions }):\n"
	"  -n [[[PROVIDER:]MODULE:]FUNCTION:]NAME\n"
	"                 Trace probes by name\n"
	"  -f [[PROVIDER:]MODULE:]FUNCTION\n"
	"                 Trace the probes of a function\n"
	"  -m [PROVIDER:]MODULE\n"
	"                 Trace the probes of a module\n"
	"  -P PROVIDER    Trace the probes of a provider\n"
	"  -i PROBE-ID    Trace a probe by its number\n"
	"  -s FILE        Read a D script\n"
	"\n"
	"Targets (the first is $target; tracing ends when all have exited):\n"
	"  -c COMMAND     Run a command, once its probes are live\n"
	"  -p PID         Attach to a process\n"
	"  --root         Trace as root, by way of sudo. A command still runs as you\n"
	"  --as-root      The same, but run the command as root too\n"
	"\n"
	"Instead of tracing:\n"
	"  -l             List the matching probes; with -v, their arguments too\n"
	"  -e             Only compile\n"
	"  -h             Write a C header for the providers in a script\n"
	"  -G             Write an object file for the providers in a script\n"
	"  -V             Print the version\n"
	"\n"
	"Output:\n"
	"  -q             Print only what the program traces\n"
	"  -F             Indent by function entry and return\n"
	"  -o FILE        Append to FILE\n"
	"  -x oformat=F   Write text, json, or stack aggregations as svg, html, folded, pprof or speedscope\n"
	"  -v             Say more about what is done\n"
	"  -S             Show the generated code on stderr\n"
	"\n"
	"Options:\n"
	"  -x NAME[=VALUE]  Set an option, such as ustackframes=100, strsize=1k or followchildren\n"
	"  -b SIZE        Set the size of the trace buffer\n"
	"  -w             Allow destructive actions\n"
	"  -Z             Allow descriptions that match no probe yet\n"
	"  -L FOLDER      Look for D libraries there too\n"
	"  -32, -64       Choose the data model of D's own types\n"
	"  -C             Run the C preprocessor, which takes -D NAME[=VALUE], -U NAME, -I FOLDER, -H and -X\n";

void trace_add_usage(struct buf *out, const char *name)
{
	buf_printf(out,
		   "Usage: %s [FLAGS] -n PROGRAM | -s FILE [-c COMMAND | -p PID] [ARGUMENT...]\n"
		   "       %s SUBCOMMAND [--help]\n\n"
		   "Subcommands:\n",
		   name, name);
	for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++)
		buf_printf(out, "  %-14s %s\n", subcommand->name, subcommand->summary);
	buf_printf(out,
		   "\n%s\n"
		   "Examples:\n"
		   "  %s flame -- ./program\n"
		   "  %s -n 'syscall:::entry /pid == $target/ { @[probefunc] = count(); }' -c ./program\n",
		   flags_help, name, name);
}

const char *trace_suggest_subcommand(const char *word)
{
	struct suggestion suggestion = { .name = word };
	for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++) {
		if (text_equal(word, subcommand->name))
			return subcommand->name;
		suggestion_offer(&suggestion, subcommand->name);
	}
	return suggestion.best;
}

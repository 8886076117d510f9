/* What macOS and FreeBSD say in place of the parts that need BPF. */
#ifndef __linux__

#include <stdio.h>

#include "base/text.h"
#include "command/cli/commands.h"
#include "command/cli/flame_steps.h"

static const char usage[] = "Usage: dowse flame|convert|doctor [OPTIONS], or cargo dowse [OPTIONS]\n"
			    "Each takes --help. D programs need Linux: on this system, run them with dtrace.";

int command_trace(struct console *console, int argc, char **argv)
{
	const char *flag = argc == 2 ? argv[1] : "";
	if (text_equal(flag, "-V") || text_equal(flag, "--version"))
		return puts("dowse " DOWSE_VERSION) < 0;
	if (text_equal(flag, "--help"))
		return puts(usage) < 0;
	return console_fail(console, error_hint(error_usage("tracing works only on Linux"), "%s", usage));
}

static struct error *refuse_tool(const char *name)
{
	return error_hint(error_usage("`dowse %s` works only on Linux", name), "%s", usage);
}

int command_tool(struct console *console, UNUSED int argc, char **argv)
{
	return console_fail(console, refuse_tool(argv[0]));
}

struct error *tool_describe(UNUSED struct arena *arena, const char *name, UNUSED const char *ending,
			    UNUSED struct command_line *out)
{
	return refuse_tool(name);
}

struct error *tool_check_options(UNUSED int argc, char **argv, UNUSED bool *needs_command)
{
	return refuse_tool(argv[0]);
}

struct error *flame_record_probe(UNUSED struct console *console, UNUSED const struct sampler_options *options,
				 UNUSED struct sampling_result *result)
{
	return error_usage("--probe works only on Linux");
}

struct error *flame_record_async(UNUSED struct console *console, UNUSED const struct sampler_options *options,
				 UNUSED struct sampling_result *result)
{
	return error_usage("--async works only on Linux");
}

#endif

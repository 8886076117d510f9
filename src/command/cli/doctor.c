/* dowse doctor: why tracing or profiling would fail, and the fix. Portable. */
#include "command/doctor/doctor.h"

#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "command/cli/commands.h"
#include "command/cli/options.h"

enum { MESSAGE_MAX = 256 << 20 };

struct doctor_options {
	unsigned pid;
	const char *host;
	bool chain;
	bool explain;
	bool json;
};

#define FIELD(name) offsetof(struct doctor_options, name)

static const struct option_spec specs[] = {
	{ "pid", 'p', option_unsigned, FIELD(pid), "PID",
	  "Examine a running process, and the files that it has mapped" },
	{ "chain", 0, option_flag, FIELD(chain), NULL,
	  "Show the architecture that each PROGRAM runs as when each starts the next. `arch -x86_64` or `arch -arm64` "
	  "may come before one. With none, take dowse's own ancestors" },
	{ "host", 0, option_text, FIELD(host), "HOST",
	  "Judge files for another machine, such as macos-arm64, freebsd-x86_64 or linux-arm64" },
	{ "explain", 0, option_flag, FIELD(explain), NULL,
	  "Read an error message of dtrace, perf, bpftrace or cargo flamegraph from stdin, and give its known causes" },
	{ "json", 0, option_flag, FIELD(json), NULL, "Write the findings as JSON" },
	{ 0 },
};

/* In a chain, `arch -x86_64` is one word, and its flag is none of ours. Returns the new count. */
static int join_arch_flags(struct arena *arena, int argc, char **argv, char **out)
{
	int count = 0;
	for (int i = 0; i < argc; i++) {
		const char *next = i + 1 < argc ? argv[i + 1] : "";
		bool has_flag = text_equal(path_basename(argv[i]), "arch") && next[0] == '-' && next[1] != '-';
		out[count++] = has_flag ? arena_printf(arena, "arch %s", argv[++i]) : argv[i];
	}
	return count;
}

static struct error *check_combination(const struct doctor_options *options, const struct string_list *programs)
{
	if (options->chain + options->explain + (options->pid != 0) > 1)
		return error_usage("choose one of --chain, --explain and -p");
	if (options->explain && programs->count)
		return error_usage(
			"--explain reads the message from stdin, as in `dtrace ... 2>&1 | dowse doctor --explain`");
	if (options->pid && programs->count)
		return error_usage("give either programs or -p, not both");
	if (options->pid > INT_MAX)
		return error_usage("%u is not a process id", options->pid);
	if (options->host && !programs->count)
		return error_usage("--host judges files, so name a program or a chain of them");
	return NULL;
}

static struct error *explain(struct console *console, struct doctor_report *report)
{
	AUTO_BUF struct buf message = { 0 };
	if (isatty(STDIN_FILENO))
		notice(&console->notices, NOTICE_INFO, "paste the message, and press Ctrl-D");
	TRY(fd_read_all(STDIN_FILENO, "stdin", MESSAGE_MAX, &message));
	if (strspn(buf_text(&message), " \t\r\n") == message.size)
		return error_usage(
			"there is no message on stdin; tools write theirs to stderr, so pipe it with `2>&1 |`");
	doctor_explain(report, reader_of(message.data, message.size));
	return NULL;
}

static struct error *examine(struct console *console, const struct doctor_options *options,
			     const struct string_list *programs, struct doctor_report *report)
{
	report->host = host_here();
	if (options->host)
		TRY(host_by_name(options->host, &report->host));
	if (options->explain)
		return explain(console, report);
	if (options->chain && programs->count)
		return doctor_examine_chain(report, programs);
	if (options->chain)
		doctor_examine_ancestors(report);
	else if (options->pid)
		doctor_examine_process(report, options->pid);
	else if (!programs->count)
		doctor_examine_machine(report);
	VEC_FOR (program, programs)
		doctor_examine_program(report, *program);
	return NULL;
}

static struct error *doctor(struct console *console, int argc, char **argv, struct doctor_report *report)
{
	struct doctor_options options = { 0 };
	const struct option_group groups[] = { { "Options", specs, &options }, { 0 } };
	struct command_line line = {
		.name = "doctor",
		.usage = "[--json]\n[--json] [--host HOST] PROGRAM...\n[--json] -p PID\n"
			 "[--json] [--host HOST] --chain [PROGRAM...]\n[--json] --explain",
		.summary =
			"Say why tracing or profiling would fail, on this machine or of a program, and how to fix it.",
		.footer = "The exit status is 0 when all is well, 1 with a problem, and 2 for a wrong command line.\n",
		.groups = groups,
	};
	char **words = ARENA_ARRAY(&report->arena, char *, argc + 1);
	TRY(options_parse(&line, &report->arena, join_arch_flags(&report->arena, argc, argv, words), words));
	if (line.showed_help)
		return NULL;
	TRY(check_combination(&options, &line.operands));
	TRY(examine(console, &options, &line.operands, report));

	AUTO_BUF struct buf text = { 0 };
	if (options.json)
		report_write_json(report, &text);
	else
		report_write_text(report, isatty(STDOUT_FILENO) && !getenv("NO_COLOR"), &text);
	return fd_write_all(STDOUT_FILENO, "stdout", text.data, text.size);
}

int command_doctor(struct console *console, int argc, char **argv)
{
	AUTO(doctor_report_deinit) struct doctor_report report = { 0 };
	int failure = console_fail(console, doctor(console, argc, argv, &report));
	return failure ? failure : report_count(&report, SEVERITY_PROBLEM) > 0;
}

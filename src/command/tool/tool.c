/* What all ready-made tools share: the command line, and making the script. */
#include "base/embedded.h"
#include "base/file.h"
#include "base/text.h"
#include "command/cli/commands.h"
#include "command/tool/invocation.h"
#include "trace/output/printer.h"

#define FIELD(name) offsetof(struct invocation, name)

static struct error *refuse_all(const struct option_value *value)
{
	return error_usage("%s probes the code of one program; give -p PID, or a command after --",
			   ((const struct invocation *)value->field)->tool->name);
}

/* A tool that has an --all of its own hides the one here. */
static const struct option_spec tracing_specs[] = {
	{ "pid", 'p', option_unsigned, FIELD(pid), "PID", "Trace a running process, until it exits or Ctrl-C" },
	{ "duration", 'd', option_duration, FIELD(duration_ns), "TIME",
	  "Stop after this long: 10, 500ms, 2m. A command that still runs is terminated" },
	{ "cwd", 0, option_text, FIELD(folder), "DIR", "Start the command in this folder" },
	{ "all", 'a', refuse_all, 0, NULL, NULL },
	{ "option", 'x', option_list, FIELD(settings), "NAME[=VALUE]", "Set an option of D, such as strsize=1k" },
	{ "show", 0, option_flag, FIELD(shows_script), NULL, "Print the tool's D script, and exit" },
	{ 0 },
};

static const struct option_spec report_specs[] = {
	{ "output", 'o', option_list, FIELD(output.paths), "FILE", "Write the report to a file" },
	{ 0 },
};

static bool takes_all(const struct tool *tool)
{
	for (const struct option_spec *spec = tool->specs; spec && spec->name; spec++) {
		if (text_equal(spec->name, "all"))
			return true;
	}
	return false;
}

/* `ending` says what is traced. */
static const char *make_usage(struct arena *arena, const struct tool *tool, const char *ending)
{
	AUTO_BUF struct buf usage = { 0 };
	const char *form = tool->operands ? tool->operands : "";
	do {
		int length = (int)strcspn(form, "\n");
		buf_printf(&usage, "%s[OPTIONS] %.*s%s%s", usage.size ? "\n" : "", length, form, length ? " " : "",
			   ending);
		form += length;
	} while (*form++);
	return arena_strdup(arena, usage.data);
}

static bool applies_to_text(const char *option)
{
	static const char *const names[] = { "focus",	  "ignore",	"skip-after", "hide-runtime", "fold-recursion",
					     "no-inline", "no-threads", "tid",	      "lines" };
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		if (text_equal(option, names[i]))
			return true;
	}
	return false;
}

/* Each option is either heeded or refused. */
static struct error *check_output_options(struct invocation *invocation, const struct command_line *line)
{
	const struct output_options *output = &invocation->output;
	const char *name = invocation->tool->name;
	if (output->render.flamechart && invocation->tool->choose)
		return error_usage("%s counts stacks without their times, so it cannot make a --flamechart", name);
	if (invocation->flags->has_profile && invocation->flags->top && !invocation->tool->always_reports)
		return error_usage("--top is for the text report; a profile has all the stacks");
	VEC_FOR (option, &line->given) {
		if (invocation->flags->has_profile || option->target != output || option->spec->letter == 'o')
			continue;
		if (!applies_to_text(option->spec->name))
			return error_usage(
				"--%.*s is for a profile, not for the text report of %s; add -o FILE or --format",
				(int)strcspn(option->spec->name, "|"), option->spec->name, name);
		invocation->edits_stacks = true;
	}
	return transforms_check(&output->transforms);
}

/* .txt and .json are also endings of profiles, but no surer ones than of a report in text or JSON. */
static bool names_report(const struct invocation *invocation, const char *path)
{
	bool is_json = false;
	VEC_FOR (setting, &invocation->settings)
		is_json |= text_starts_with(*setting, "oformat=json");
	return !format_of_path(path) || text_ends_with(path, ".txt") || (is_json && text_ends_with(path, ".json"));
}

static bool wants_profile(const struct invocation *invocation)
{
	const struct output_options *output = &invocation->output;
	if (output->format || output->open)
		return true;
	return output->paths.count && !(invocation->tool->always_reports && output->paths.count == 1 &&
					names_report(invocation, output->paths.items[0]));
}

static struct command_line describe(struct invocation *invocation, struct arena *arena, const char *ending)
{
	const struct tool *tool = invocation->tool;
	struct option_group groups[] = {
		{ "Options", tool->specs, invocation->flags },
		{ "Tracing", tracing_specs, invocation },
		{ "Privilege", root_specs, &invocation->root },
		OUTPUT_OPTION_GROUPS(&invocation->output),
		{ 0 },
	};
	if (!tool->stacks) {
		groups[3] = (struct option_group){ "Output", report_specs, invocation };
		groups[4] = (struct option_group){ 0 };
	}
	return (struct command_line){
		.name = tool->name,
		.usage = make_usage(arena, tool, ending),
		.summary = tool->summary,
		.groups = (const struct option_group *)arena_copy(arena, groups, sizeof(groups)) + !tool->specs,
		.operand_ends_options = !tool->operands,
	};
}

static struct error *parse(struct invocation *invocation, int argc, char **argv, bool *showed_help)
{
	const struct tool *tool = invocation->tool;
	struct command_line line =
		describe(invocation, &invocation->arena,
			 takes_all(tool) ? "(-p PID | --all | -- COMMAND...)" : "(-p PID | -- COMMAND...)");
	TRY(options_parse(&line, &invocation->arena, argc, argv));
	*showed_help = line.showed_help;

	size_t own = tool->operands ? line.before_dashes : 0;
	invocation->flags->operands = (struct string_list){ line.operands.items, own };
	if (own < line.operands.count)
		invocation->command = (char *const *)line.operands.items + own;
	if (invocation->command || invocation->pid)
		invocation->flags->program =
			invocation->command ? invocation->command[0]
					    : arena_printf(&invocation->arena, "/proc/%u/exe", invocation->pid);
	const struct output_options *output = &invocation->output;
	invocation->flags->has_profile = tool->stacks && wants_profile(invocation);
	if (!tool->stacks && output->paths.count > 1)
		return error_usage("%s has one report, so it takes one -o", tool->name);
	invocation->flags->is_attached = invocation->pid;
	invocation->flags->thread_ids = output->thread_ids;
	invocation->flags->no_threads = output->transforms.no_threads;
	return line.showed_help ? NULL : check_output_options(invocation, &line);
}

/* It also goes at the end of the script, where it wins over the script's own pragmas, and --show shows it. */
static struct error *apply_setting(struct d_options *options, const char *setting, struct buf *script)
{
	size_t variables = options->environment.count;
	TRY(d_options_assign(options, setting));
	if (!printer_has_format(options->oformat))
		return error_usage("a tool's profile is chosen with -o or --format, not with oformat");
	if (options->environment.count == variables)
		buf_printf(script, "\n#pragma D option %s\n", setting);
	return NULL;
}

static const char *text_of(const char *file)
{
	return embedded_find(embedded_tools, file)->data;
}

static void fill_in(const char *text, const struct tool_script *script, bool traces_all, struct buf *out)
{
	for (const char *at = text; *at; at++) {
		if (at[0] == '$' && at[1] >= '1' && at[1] < '1' + (int)ARRAY_LEN(script->arguments)) {
			buf_puts(out, script->arguments[*++at - '1']);
		} else if (text_starts_with(at, "$traced")) {
			buf_puts(out, traces_all ? "(pid != $pid)" : "progenyof($target)");
			at += strlen("traced");
		} else if (text_starts_with(at, "$processes")) {
			fill_in(text_of(traces_all ? "everyone.d" : "family.d"), script, traces_all, out);
			at += strlen("processes");
		} else if (traces_all && text_starts_with(at, "pid$target:")) {
			buf_puts(out, "pid");
			at += strlen("id$target");
		} else {
			buf_putc(out, *at);
		}
	}
}

void tool_script_add_text(const struct tool_script *script, bool traces_all, struct buf *out)
{
	fill_in(script->text ?: text_of(script->name), script, traces_all, out);
	if (script->sequel) {
		buf_putc(out, '\n');
		fill_in(text_of(script->sequel), script, traces_all, out);
	}
}

/* The script stands alone, so that what --show prints can be saved, changed and given to -s. */
static struct error *make_script(struct invocation *invocation, struct tool_script *script, struct buf *out)
{
	if (invocation->tool->check)
		return invocation->tool->check(invocation);
	VEC_FOR (setting, &invocation->settings)
		invocation->flags->children |= text_equal(*setting, "followchildren");
	TRY(invocation->tool->choose(invocation->flags, &invocation->arena, script));
	tool_script_add_text(script, invocation->flags->all, out);
	if (invocation->duration_ns && invocation->shows_script)
		buf_printf(out, "\ntick-%lluus\n{\n\texit(0);\n}\n",
			   (unsigned long long)MAX(invocation->duration_ns / 1000, 1000));
	if (invocation->flags->children)
		ARENA_PUSH(&invocation->arena, &invocation->settings, "followchildren");
	if (invocation->flags->waits)
		ARENA_PUSH(&invocation->arena, &invocation->settings, "zdefs");
	VEC_FOR (setting, &invocation->settings)
		TRY(apply_setting(&invocation->options, *setting, out));
	return NULL;
}

static struct error *run_command_line(struct console *console, struct invocation *invocation, int argc, char **argv,
				      int *status)
{
	bool showed_help;
	TRY(parse(invocation, argc, argv, &showed_help));
	if (showed_help)
		return NULL;

	struct tool_script script = { 0 };
	AUTO_BUF struct buf text = { 0 };
	TRY(make_script(invocation, &script, &text));
	if (invocation->shows_script)
		return fd_write_all(STDOUT_FILENO, "stdout", text.data, text.size);
	if (invocation->flags->all && (invocation->pid || invocation->command))
		return error_usage("--all traces every process, so it takes neither -p nor a command");
	if (!invocation->flags->all && !invocation->pid == !invocation->command)
		return error_usage("%s needs either -p PID, or a command after --", invocation->tool->name);
	if (invocation->folder && !invocation->command)
		return error_usage("--cwd needs a command");
	bool is_done;
	TRY(root_acquire(&invocation->root, argv[0], argv + 1, &is_done, status));
	if (is_done)
		return NULL;
	invocation->script = (struct d_program){ .path = script.name, .text = text.data };
	return invocation->tool->run ? invocation->tool->run(console, invocation, status)
				     : invocation_trace(console, invocation, NULL, status);
}

static void invocation_init(struct invocation *invocation, const char *name)
{
	*invocation = (struct invocation){ .tool = tool_find(name) };
	invocation->flags =
		arena_alloc(&invocation->arena, MAX(invocation->tool->flags_size, sizeof(struct tool_flags)));
	output_options_init(&invocation->output);
	d_options_init(&invocation->options);
}

static void invocation_deinit(struct invocation *invocation)
{
	d_options_deinit(&invocation->options);
	arena_deinit(&invocation->arena);
}

struct error *tool_describe(struct arena *arena, const char *name, const char *ending, struct command_line *out)
{
	struct invocation *unused = ARENA_NEW(arena, struct invocation);
	unused->tool = tool_find(name);
	*out = describe(unused, arena, ending);
	return NULL;
}

struct error *tool_check_options(int argc, char **argv, bool *needs_command)
{
	AUTO(invocation_deinit) struct invocation invocation;
	invocation_init(&invocation, argv[0]);
	bool showed_help;
	TRY(parse(&invocation, argc, argv, &showed_help));
	if (invocation.pid || invocation.flags->all)
		return error_usage("%s is only for `dowse %s`", invocation.pid ? "--pid" : "--all", argv[0]);
	*needs_command = !invocation.shows_script;
	AUTO_BUF struct buf text = { 0 };
	return make_script(&invocation, &(struct tool_script){ 0 }, &text);
}

int command_tool(struct console *console, int argc, char **argv)
{
	AUTO(invocation_deinit) struct invocation invocation;
	invocation_init(&invocation, argv[0]);
	int status = EXIT_SUCCESS;
	struct error *error = run_command_line(console, &invocation, argc, argv, &status);
	return error ? console_fail(console, error) : status;
}

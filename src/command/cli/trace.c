/* `dowse [flags]`, which is dtrace(1). */
#include "base/file.h"
#include "base/text.h"
#include "command/cli/commands.h"
#include "command/cli/output.h"
#include "command/cli/trace_flags.h"
#include "command/cli/trace_list.h"
#include "d/stub/stub.h"
#include "profile/format/destination.h"
#include "trace/output/printer.h"

static struct error *write_stdout(const struct buf *text)
{
	return fd_write_all(STDOUT_FILENO, "stdout", text->data, text->size);
}

static const char *output_name(const struct trace_flags *flags)
{
	return flags->outputs.count ? flags->outputs.items[0] : "stdout";
}

/* The file of -o, or NULL. */
static struct error *sole_output(const struct trace_flags *flags, const char **out)
{
	*out = flags->outputs.count ? flags->outputs.items[0] : NULL;
	if (flags->outputs.count < 2)
		return NULL;
	return error_usage("-o may be repeated only for a profile, as with -x oformat=svg");
}

/* The file of -o, which is added to as in DTrace, or else stdout. */
static struct error *open_output(const struct trace_flags *flags, int *out)
{
	const char *path;
	TRY(sole_output(flags, &path));
	return destination_open_stream(path ?: "-", STREAM_APPEND, out);
}

static struct error *list_probes(struct tracer *tracer, const struct trace_flags *flags)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_CLOSE int fd = -1;
	TRY(trace_list(tracer, flags->verbose, &text));
	TRY(open_output(flags, &fd));
	return fd_write_all(fd, output_name(flags), text.data, text.size);
}

/* Counts the enablings of one program, which start at `*next` if it has any. */
static size_t count_matches(const struct enabling_list *enablings, const char *name, size_t *next)
{
	const struct source *source = NULL;
	size_t count = 0;
	for (; *next < enablings->count; ++*next) {
		const struct source *found = enablings->items[*next].clause->span.source;
		if (found->kind == SOURCE_LIBRARY)
			continue;
		if (source ? found != source : !text_equal(found->name, name))
			break;
		source = found;
		count++;
	}
	return count;
}

static struct error *announce(struct tracer *tracer)
{
	const struct enabling_list *enablings = session_enablings(tracer->session);
	const struct lang_options *options = &tracer->job->options->lang;
	size_t next = 0;
	VEC_FOR (program, &tracer->job->programs) {
		const char *name = program->path ? program->path : program->text;
		size_t count = count_matches(enablings, name, &next);
		notice(&tracer->notices, NOTICE_INFO, "%s '%.*s' matched %zu probe%s",
		       program->path ? "script" : "description", (int)strcspn(name, program->path ? "" : "{/;"), name,
		       count, plural(count));
	}
	if (!enablings->count && !options->zdefs)
		return error_new("no probes matched");
	if (options->destructive)
		notice(&tracer->notices, NOTICE_INFO, "allowing destructive actions");
	return NULL;
}

static struct error *trace_to_text(struct tracer *tracer, const struct trace_flags *flags, struct session_result *out)
{
	AUTO_CLOSE int fd = -1;
	TRY(open_output(flags, &fd));
	TRY(announce(tracer));
	return tracer_run(tracer, &(struct trace_output){ fd, output_name(flags) }, out);
}

static struct error *trace_to_profile(struct tracer *tracer, const struct trace_flags *flags,
				      struct session_result *out)
{
	struct output_options options;
	output_options_init(&options);
	options.paths = flags->outputs;
	options.format = flags->options.oformat;
	AUTO(output_deinit) struct output output = { 0 };
	TRY(output_open(&output, &options, "-", &tracer->notices));
	TRY(announce(tracer));
	return tracer_run_to_profile(tracer, &output, NULL, out);
}

static struct error *check_oformat(const char *name)
{
	const struct format *format;
	struct error *error = printer_has_format(name) ? NULL : format_for_writing(name, &format);
	if (error)
		error->usage = false;
	return error_hint(error_wrap(error, "failed to set option 'oformat'"), "oformat can also be text or json");
}

static struct error *check_programs_given(const struct trace_flags *flags)
{
	if (flags->job.programs.count || flags->mode == MODE_LIST)
		return NULL;
	if (flags->job.arguments.count < 2)
		return error_hint(error_new("no probes specified"), "give a D program with -n, or a script with -s");
	const char *word = flags->job.arguments.items[1];
	const char *subcommand = trace_suggest_subcommand(word);
	if (subcommand && text_equal(subcommand, word))
		return error_usage("the subcommand '%s' must be the first argument", word);
	if (subcommand)
		return error_usage("unknown subcommand '%s' (did you mean '%s'?)", word, subcommand);
	if (text_ends_with(word, ".d"))
		return error_usage("no probes specified (did you mean '-s %s'?)", word);
	return error_usage("'%s' is no subcommand, and no probes are specified", word);
}

static struct error *compile_and_run(struct console *console, struct trace_flags *flags, int *status)
{
	TRY(check_programs_given(flags));
	bool is_done;
	TRY(root_acquire(&flags->root, NULL, flags->words, &is_done, status));
	if (is_done)
		return NULL;
	flags->job.will_not_trace = flags->mode == MODE_LIST || flags->compiles_only;
	AUTO_TRACER struct tracer tracer = { 0 };
	TRY(tracer_open(&tracer, &flags->job, console));
	if (flags->mode == MODE_LIST)
		return list_probes(&tracer, flags);

	TRY(check_oformat(flags->options.oformat));
	TRY(tracer_compile(&tracer));
	if (flags->disassembles) {
		AUTO_BUF struct buf code = { 0 };
		session_disassemble(tracer.session, &code);
		TRY(fd_write_all(STDERR_FILENO, "stderr", code.data, code.size));
	}
	if (flags->compiles_only)
		return NULL;

	struct session_result result = { 0 };
	TRY(printer_has_format(flags->options.oformat) ? trace_to_text(&tracer, flags, &result)
						       : trace_to_profile(&tracer, flags, &result));
	*status = result.exit_status;
	return NULL;
}

/* All at once, so that make never takes half a file for a finished one. */
static struct error *replace_file(const char *path, const struct buf *contents)
{
	struct destination *destination;
	TRY(destination_open(path, &destination));
	int fd;
	struct error *error = destination_begin(destination, &fd);
	if (!error)
		error = fd_write_all(fd, path, contents->data, contents->size);
	if (!error)
		error = destination_commit(destination);
	destination_close(destination);
	return error;
}

/* -h and -G. */
static struct error *write_stub(struct trace_flags *flags)
{
	enum stub_kind kind = flags->mode == MODE_HEADER ? STUB_HEADER : STUB_OBJECT;
	const struct string_list *arguments = &flags->job.arguments;
	struct stub_request request = { .options = &flags->options.lang,
					.operands = { arguments->items + 1, arguments->count - 1 } };
	VEC_FOR (program, &flags->job.programs) {
		if (program->path)
			ARENA_PUSH(&flags->arena, &request.scripts, program->path);
	}
	if (!request.scripts.count || request.scripts.count != flags->job.programs.count)
		return error_usage("-%c needs one or more scripts, given with -s", kind == STUB_HEADER ? 'h' : 'G');

	const char *given;
	TRY(sole_output(flags, &given));
	AUTO_BUF struct buf contents = { 0 };
	TRY(stub_make(kind, &request, &contents));
	AUTO_FREE char *path = given ? xstrdup(given) : stub_default_path(kind, &request);
	return replace_file(path, &contents);
}

static struct error *dispatch(struct console *console, struct trace_flags *flags, int *status)
{
	AUTO_BUF struct buf text = { 0 };
	console->verbose = flags->verbose;
	switch (flags->mode) {
	case MODE_HELP:
		trace_add_usage(&text, console->name);
		return write_stdout(&text);
	case MODE_VERSION:
		buf_printf(&text, "%s: dowse " DOWSE_VERSION ", D %d.%d\n", console->name, D_VERSION_MAJOR,
			   D_VERSION_MINOR);
		return write_stdout(&text);
	case MODE_HEADER:
	case MODE_OBJECT:
		return write_stub(flags);
	default:
		return compile_and_run(console, flags, status);
	}
}

int command_trace(struct console *console, int argc, char **argv)
{
	if (argc < 2) {
		AUTO_BUF struct buf text = { 0 };
		trace_add_usage(&text, console->name);
		error_free(fd_write_all(STDERR_FILENO, "stderr", text.data, text.size));
		return EXIT_USAGE;
	}

	AUTO(trace_flags_deinit) struct trace_flags flags;
	int status = EXIT_SUCCESS;
	struct error *error = trace_flags_parse(&flags, argc, argv);
	if (!error)
		error = dispatch(console, &flags, &status);
	if (error && error->usage)
		error = error_hint(error, "'%s --help' lists the flags and subcommands", console->name);
	return error ? console_fail(console, error) : status;
}

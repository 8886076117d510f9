/* `cargo dowse`: builds with cargo, then hands the program and the remaining options to `dowse flame` or a tool. */
#include "command/cargo/cargo.h"

#include "base/file.h"
#include "base/text.h"
#include "command/cargo/call.h"
#include "command/cli/commands.h"
#include "command/cli/flame.h"
#include "command/cli/options.h"

#ifdef __FreeBSD__
enum { NEEDS_FRAME_POINTERS = true }; /* Its DTrace walks stacks in no other way. */
#else
enum { NEEDS_FRAME_POINTERS = false };
#endif

struct cargo_command {
	struct cargo_request request;
	const char *targets[CARGO_UNIT_BENCH + 1]; /* The name given for each kind: empty if it was left out. */
	const char *folder;
	bool dev;
	bool release;
	bool verbose;
	bool version;
	bool showed_help;
	const struct subcommand *subcommand;
	struct command_line tool;     /* What the subcommand takes, if it is a tool. Otherwise `groups` is NULL. */
	struct string_list words;     /* For the subcommand, up to its "--". */
	struct string_list arguments; /* For the program. */
};

#define FIELD(member) offsetof(struct cargo_command, member)

static const struct option_spec target_specs[] = {
	{ "bin", 'b', option_text, FIELD(targets[CARGO_BIN]), "NAME", "A binary [the one that `cargo run` picks]" },
	{ "example", 0, option_text, FIELD(targets[CARGO_EXAMPLE]), "NAME", "An example" },
	{ "test", 0, option_text, FIELD(targets[CARGO_TEST]), "NAME", "An integration test" },
	{ "bench", 0, option_text, FIELD(targets[CARGO_BENCH]), "NAME", "A benchmark" },
	{ "unit-test", 0, option_optional_text, FIELD(targets[CARGO_UNIT_TEST]), "[NAME]",
	  "The unit tests of a library or binary" },
	{ "unit-bench", 0, option_optional_text, FIELD(targets[CARGO_UNIT_BENCH]), "[NAME]", "Its benchmarks" },
	{ "unit-test-kind", 0, option_text, FIELD(request.unit_kind), "KIND", "lib or bin, where both have that name" },
	{ "package", 'p', option_text, FIELD(request.package), "NAME", "The package that has the target" },
	{ "manifest-path", 0, option_text, FIELD(request.manifest_path), "FILE", "Its Cargo.toml" },
	{ "cwd", 0, option_text, FIELD(folder), "DIR", "Start the program in this folder [the one that cargo picks]" },
	{ 0 },
};

static const struct option_spec build_specs[] = {
	{ "release", 'r', option_flag, FIELD(release), NULL, "Build with the release profile, as by default" },
	{ "dev", 0, option_flag, FIELD(dev), NULL, "Build with the dev profile" },
	{ "profile", 0, option_text, FIELD(request.profile), "NAME", "Build with that profile" },
	{ "target", 0, option_text, FIELD(request.triple), "TRIPLE", "Build for that target" },
	{ "frame-pointers", 0, option_flag, FIELD(request.frame_pointers), NULL,
	  "Build with frame pointers [on FreeBSD]" },
	{ "verbose", 'v', option_flag, FIELD(verbose), NULL, "Show cargo's command, and details of the recording" },
	{ "version", 'V', option_flag, FIELD(version), NULL, "Print the version" },
	{ 0 },
};

/* These go to cargo as they were typed. The table serves to know them, and for the help. */
static const struct option_spec passed_specs[] = {
	{ "features", 'f', option_ignored, 0, "LIST", "Features to turn on" },
	{ "all-features", 0, option_ignored, 0, NULL, "Turn on every feature" },
	{ "no-default-features", 0, option_ignored, 0, NULL, "Leave the default features off" },
	{ "target-dir", 0, option_ignored, 0, "DIR", "Where to build" },
	{ "config", 0, option_ignored, 0, "KEY=VALUE", "Override a setting of cargo's" },
	{ "jobs", 'j', option_ignored, 0, "N", "How many compilers to run at once" },
	{ "color", 0, option_ignored, 0, "WHEN", "Colour cargo's messages: auto, always or never" },
	{ "locked", 0, option_ignored, 0, NULL, "Leave Cargo.lock as it is" },
	{ "offline", 0, option_ignored, 0, NULL, "Do not use the network" },
	{ "frozen", 0, option_ignored, 0, NULL, "Both of those" },
	{ 0 },
};

/* These hide a tool's options of the same names from the help. */
static const struct option_spec inapplicable_specs[] = {
	{ "pid", 0, option_ignored, 0, "PID", NULL },
	{ "all", 0, option_ignored, 0, NULL, NULL },
	{ 0 },
};

static struct error *check_words(const struct cargo_command *command, bool *needs_program)
{
	int count = (int)command->words.count;
	char **words = (char **)command->words.items;
	*needs_program = true;
	return command->tool.groups ? tool_check_options(count, words, needs_program)
				    : flame_check_options(count, words);
}

static bool takes_value(const struct cargo_command *command, const char *word)
{
	return command->tool.groups ? options_take_next_word(command->tool.groups, word)
				    : flame_option_takes_value(word);
}

static struct error *take_operand(struct arena *arena, struct cargo_command *command, const char *word)
{
	if (command->tool.groups && !command->tool.operand_ends_options) {
		WORDS_APPEND(arena, &command->words, word);
		return NULL;
	}
	/* If it is the value of a misspelt option, that is the mistake to report. */
	TRY(check_words(command, &(bool){ false }));
	struct suggestion suggestion = { .name = word };
	for (const struct subcommand *other = subcommands; other->name && !command->tool.groups; other++) {
		if (other->run == command_tool && text_equal(other->name, word))
			return error_usage("the tool's name comes first: cargo dowse %s [OPTIONS]", word);
		if (other->run == command_tool)
			suggestion_offer(&suggestion, other->name);
	}
	struct error *error = error_usage("unexpected '%s'; the program's own arguments go after --", word);
	return suggestion.best ? error_hint(error, "did you mean `cargo dowse %s`?", suggestion.best) : error;
}

static const struct option_spec *find_spec(const struct option_spec *specs, const char *word)
{
	size_t length = strcspn(word, "=");
	for (const struct option_spec *spec = specs; word[0] == '-' && word[1] && spec->name; spec++) {
		bool is_named = length == 2 + strlen(spec->name) && text_starts_with(word + 2, spec->name);
		if (word[1] == '-' ? is_named : word[1] == spec->letter)
			return spec;
	}
	return NULL;
}

/*
 * Sorts one option, with its value, into the list of whoever is to read it. Ours become "--name=value", since a name
 * after --unit-test may stand apart although it is optional.
 */
static struct error *sort_option(struct arena *arena, char ***next, struct cargo_command *command,
				 struct string_list *own)
{
	const char *word = *(*next)++;
	const char *following = **next;
	if (word[0] != '-')
		return take_operand(arena, command, word);
	const struct option_spec *passed = find_spec(passed_specs, word);
	const struct option_spec *spec = passed ?: find_spec(target_specs, word) ?: find_spec(build_specs, word);
	if (!spec) {
		bool is_help = text_equal(word, "-h") || text_equal(word, "--help");
		command->request.needs_types |= text_equal(word, "--async");
		WORDS_APPEND(arena, is_help ? own : &command->words, word,
			     following && takes_value(command, word) ? *(*next)++ : NULL);
		return NULL;
	}

	const char *joined = word + (word[1] == '-' ? strcspn(word, "=") : 2);
	const char *value = *joined ? joined + (*joined == '=') : NULL;
	if (spec->value && !value && following && following[0] != '-')
		value = *(*next)++;
	if (spec->value && !value && spec->value[0] != '[')
		return error_usage("%s%s needs a value: %s", word,
				   word[1] == '-' ? "" : arena_printf(arena, ", which is cargo's --%s,", spec->name),
				   spec->value);
	WORDS_APPEND(arena, passed ? &command->request.flags : own,
		     spec->value && value ? arena_printf(arena, "--%s=%s", spec->name, value) : word);
	return NULL;
}

static const char *make_footer(struct arena *arena)
{
	AUTO_BUF struct buf text = { 0 };
	buf_puts(&text, "Other options are those of `dowse flame --help`, such as -o FILE, -F HZ, --open, --async and "
			"--root.\n\n"
			"Tools, each of which takes --help:\n");
	for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++) {
		if (subcommand->run == command_tool)
			buf_printf(&text, "  %-14s %s\n", subcommand->name, subcommand->summary);
	}
	return arena_strdup(arena, text.data);
}

/* Cargo's options come first, so a letter that a tool has too is cargo's. */
static struct command_line describe(struct arena *arena, struct cargo_command *command)
{
	VEC(struct option_group) groups = { 0 };
	ARENA_PUSH(arena, &groups, { "What to profile", target_specs, command });
	ARENA_PUSH(arena, &groups, { "Building", build_specs, command });
	ARENA_PUSH(arena, &groups, { "Building", passed_specs, command });
	ARENA_PUSH(arena, &groups, { "", inapplicable_specs, command });
	for (const struct option_group *group = command->tool.groups; group && group->specs; group++)
		ARENA_PUSH(arena, &groups, *group);
	ARENA_PUSH(arena, &groups, { 0 });
	if (command->tool.groups)
		return (struct command_line){ .name = arena_printf(arena, "cargo dowse %s", command->tool.name),
					      .usage = command->tool.usage,
					      .summary = command->tool.summary,
					      .groups = groups.items };
	return (struct command_line){
		.name = "cargo dowse",
		.usage = "[OPTIONS] [-- ARGUMENTS...]\nTOOL [OPTIONS] [-- ARGUMENTS...]",
		.summary = "Builds a program of this cargo workspace, runs it, and draws a flame graph of where its "
			   "time went, or watches it with a tool.",
		.footer = make_footer(arena),
		.groups = groups.items,
	};
}

static struct error *parse(struct arena *arena, char **next, struct cargo_command *command)
{
	const struct subcommand *named = *next ? subcommand_find(*next) : NULL;
	bool is_named = named && (named->run == command_tool || named->run == command_flame);
	command->subcommand = is_named ? named : subcommand_find("flame");
	next += is_named;
	/* Only the built program can tell whether the function that `latency` is given is async. */
	command->request.needs_types =
		text_equal(command->subcommand->name, "async") || text_equal(command->subcommand->name, "latency");
	if (command->subcommand->run == command_tool)
		TRY(tool_describe(arena, command->subcommand->name, "[-- ARGUMENTS...]", &command->tool));

	struct string_list own = { 0 };
	WORDS_APPEND(arena, &own, "dowse");
	WORDS_APPEND(arena, &command->words, command->subcommand->name);
	while (*next && !text_equal(*next, "--"))
		TRY(sort_option(arena, &next, command, &own));
	while (*next && *++next)
		WORDS_APPEND(arena, &command->arguments, *next);

	struct command_line line = describe(arena, command);
	TRY(options_parse(&line, arena, (int)own.count, (char **)own.items));
	command->showed_help = line.showed_help;
	if (command->verbose && !command->tool.groups)
		WORDS_APPEND(arena, &command->words, "--verbose");
	return NULL;
}

static struct error *complete_request(struct cargo_command *command)
{
	struct cargo_request *request = &command->request;
	for (size_t kind = 0; kind < ARRAY_LEN(command->targets); kind++) {
		if (!command->targets[kind])
			continue;
		if (request->kind != CARGO_DEFAULT)
			return error_usage(
				"give only one of --bin, --example, --test, --bench, --unit-test and --unit-bench");
		request->kind = kind;
		request->name = *command->targets[kind] ? command->targets[kind] : NULL;
	}
	if (request->unit_kind && !text_equal(request->unit_kind, "lib") && !text_equal(request->unit_kind, "bin"))
		return error_usage("--unit-test-kind is lib or bin, not '%s'", request->unit_kind);
	if (command->dev && (command->release || request->profile))
		return error_usage("--dev cannot go with %s", command->release ? "--release" : "--profile");
	bool is_bench = request->kind == CARGO_BENCH || request->kind == CARGO_UNIT_BENCH;
	request->profile = request->profile ?: command->dev ? "dev" : is_bench ? "bench" : "release";
	return NULL;
}

/* Cargo may start the runner in another folder. Links are kept, since the last one's name is what makes it the runner.
 */
static const char *absolute_path(struct arena *arena, const char *path)
{
	AUTO_FREE char *folder = getcwd(NULL, 0);
	return path[0] == '/' || !strchr(path, '/') || !folder ? path : arena_printf(arena, "%s/%s", folder, path);
}

/* Cargo gives a benchmark --bench, which users of cargo-flamegraph are used to typing, and which may come only once. */
static void add_arguments(struct arena *arena, struct cargo_program *program, const struct string_list *arguments)
{
	bool has_bench = program->argv.count > 1 && text_equal(*VEC_LAST(&program->argv), "--bench");
	VEC_FOR (argument, arguments) {
		if (!has_bench || !text_equal(*argument, "--bench"))
			WORDS_APPEND(arena, &program->argv, *argument);
	}
}

/* Leaves in `command->words` the subcommand's whole command line, and gives dowse the program's environment. */
static struct error *prepare(struct console *console, struct arena *arena, struct cargo_command *command)
{
	struct cargo_program program;
	TRY(complete_request(command));
	bool needs_program;
	TRY(check_words(command, &needs_program));
	if (!needs_program)
		return NULL;
	TRY(cargo_build(arena, &command->request, &console->notices, &program));
	add_arguments(arena, &program, &command->arguments);
	enum cargo_target_kind kind = command->request.kind;
	if (kind != CARGO_DEFAULT && kind != CARGO_BIN && kind != CARGO_EXAMPLE && cargo_filter_is_empty(&program))
		notice(&console->notices, NOTICE_WARNING, "%s; the %s will show only the test harness",
		       command->arguments.count ? "no test matches the filter" : "the target has no tests",
		       command->tool.groups ? "report" : "graph");

	VEC_FOR (variable, &program.environment) {
		const char *equals = strchr(*variable, '=');
		if (equals)
			setenv(arena_strndup(arena, *variable, equals - *variable), equals + 1, true);
	}
	if (command->folder) {
		/* Cargo names the program from its own choice of folder. */
		const char **path = &program.argv.items[0];
		*path = **path == '/' ? *path : arena_printf(arena, "%s/%s", program.folder, *path);
		program.folder = command->folder;
	}
	AUTO_FREE char *here = getcwd(NULL, 0);
	if (!here || !text_equal(here, program.folder))
		WORDS_APPEND(arena, &command->words, "--cwd", program.folder);
	WORDS_APPEND(arena, &command->words, "--");
	words_append(arena, &command->words, program.argv.items, program.argv.count);
	return NULL;
}

int command_cargo(struct console *console, UNUSED int argc, char **argv)
{
	if (cargo_is_runner())
		return console_fail(console, cargo_runner_report(argv + 1));

	AUTO(arena_deinit) struct arena arena = { 0 };
	struct cargo_command command = {
		.request = { .frame_pointers = NEEDS_FRAME_POINTERS, .runner = absolute_path(&arena, argv[0]) },
	};
	/* Cargo repeats the subcommand's name. */
	struct error *error = parse(&arena, argv + 1 + (argv[1] && text_equal(argv[1], "dowse")), &command);
	if (error || command.showed_help)
		return console_fail(console, error);
	if (command.version) {
		static const char version[] = "cargo-dowse " DOWSE_VERSION "\n";
		return console_fail(console, fd_write_all(STDOUT_FILENO, "stdout", version, strlen(version)));
	}
	console->verbose |= command.verbose;
	error = prepare(console, &arena, &command);
	return error ? console_fail(console, error)
		     : command.subcommand->run(console, (int)command.words.count, (char **)command.words.items);
}

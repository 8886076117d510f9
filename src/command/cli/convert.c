/* dowse convert: any profile to any other. */
#include "command/cli/commands.h"
#include "command/cli/output.h"
#include "profile/format/read.h"

struct convert_options {
	struct read_options read;
	struct output_options output;
	bool diff;
};

#define FIELD(name) offsetof(struct convert_options, name)

static struct error *set_input_format(const struct option_value *value)
{
	return format_for_reading(value->text, value->field);
}

static struct error *set_decimal_mark(const struct option_value *value)
{
	bool is_comma = text_equal(value->text, "comma") || text_equal(value->text, ",");
	if (!is_comma && !text_equal(value->text, "point") && !text_equal(value->text, "."))
		return error_usage("'%s' is neither point nor comma", value->text);
	*(enum comma_meaning *)value->field = is_comma ? COMMA_DECIMAL : COMMA_GROUPS;
	return NULL;
}

static struct error *set_counts(const struct option_value *value)
{
	bool is_valid = text_equal(value->text, "1") || text_equal(value->text, "2");
	return is_valid ? option_unsigned(value) : error_usage("'%s' is neither 1 nor 2", value->text);
}

static const struct option_spec input_specs[] = {
	{ "diff", 0, option_flag, FIELD(diff), NULL, "Compare two profiles, the older first" },
	{ "normalize", 0, option_flag, FIELD(output.transforms.normalize), NULL,
	  "In a comparison, scale the older profile to the total of the newer" },
	{ "from", 0, set_input_format, FIELD(read.format), "FORMAT",
	  "dowse, dtrace, perf, bpftrace, folded, instruments, xctrace, sample, pprof or speedscope [told by the "
	  "content]" },
	{ "event", 0, option_text, FIELD(read.event), "NAME",
	  "Which perf event, bpftrace map, pprof sample type or speedscope unit to read, where there are several" },
	{ "samples", 0, option_flag, FIELD(read.count_samples), NULL,
	  "Count samples, instead of adding up their weights" },
	{ "no-wakers", 0, option_flag, FIELD(output.transforms.no_wakers), NULL,
	  "Leave out the stacks that --wakers recorded" },
	{ "unit", 0, option_text, FIELD(read.unit), "UNIT",
	  "What the numbers in folded, DTrace or bpftrace text are: ns, us, ms, s, bytes, cycles or any word "
	  "[samples]" },
	{ "counts", 0, set_counts, FIELD(read.counts), "N",
	  "How many counts end a folded line: 1, or 2 for a comparison" },
	{ "decimal-mark", 0, set_decimal_mark, FIELD(read.comma), "MARK",
	  "point or comma: settles what a number such as 1,234 means" },
	{ 0 },
};

static const struct option_spec message_specs[] = {
	{ "quiet", 'q', option_flag, offsetof(struct console, quiet), NULL, "Report only problems" },
	{ "verbose", 'v', option_flag, offsetof(struct console, verbose), NULL, "Say how each input is read" },
	{ 0 },
};

static struct error *check_inputs(const struct convert_options *options, const struct string_list *paths)
{
	if (!paths->count)
		return error_usage("name a profile to convert, or - for stdin; `dowse convert --help` says more");
	if (options->diff && paths->count != 2)
		return error_usage("--diff takes two profiles, BEFORE and AFTER, not %zu", paths->count);
	if (options->diff && options->output.render.flamechart)
		return error_usage("--diff and --flamechart cannot be used together");
	size_t stdin_uses = 0;
	VEC_FOR (path, paths)
		stdin_uses += text_equal(*path, "-");
	return stdin_uses > 1 ? error_usage("stdin can be read only once") : NULL;
}

static struct error *read_inputs(const struct convert_options *options, const struct string_list *paths,
				 struct profile *profile)
{
	if (!options->diff) {
		VEC_FOR (path, paths)
			TRY(profile_read_path(*path, &options->read, profile));
		return NULL;
	}
	AUTO_PROFILE struct profile before;
	profile_init(&before, profile->keep & (KEEP_NAMES_ONLY | KEEP_THREAD_IDS));
	TRY(profile_read_path(paths->items[0], &options->read, &before));
	TRY(profile_read_path(paths->items[1], &options->read, profile));
	bool lacks_rate = profile_lacks_rate(&before) || profile_lacks_rate(profile);
	TRY(error_wrap(profile_diff(profile, &before, options->read.notices), "cannot compare %s with %s",
		       paths->items[0], paths->items[1]));
	if (lacks_rate && !options->output.transforms.normalize)
		notice(options->read.notices, NOTICE_INFO,
		       "comparing counts, since a sampling rate is unknown; if the rates differ, add --normalize");
	return NULL;
}

static struct error *convert(struct console *console, int argc, char **argv)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct convert_options options = { .read.notices = &console->notices };
	output_options_init(&options.output);
	const struct option_group groups[] = {
		{ "Input", input_specs, &options },
		OUTPUT_OPTION_GROUPS(&options.output),
		{ "Messages", message_specs, console },
		{ 0 },
	};
	struct command_line line = {
		.name = "convert",
		.usage = "[OPTIONS] FILE... [-o FILE]\n[OPTIONS] --diff BEFORE AFTER [-o FILE]",
		.summary = "Turn profiles, plain or gzip, into a flame graph or another format. Several files are "
			   "merged, and - "
			   "is stdin. Without -o, folded stacks go to stdout.",
		.footer = "Examples:\n"
			  "  dowse convert run.dowse --lines -o run.html\n"
			  "  perf script | dowse convert - -o profile.svg\n"
			  "  dowse convert --diff old.folded new.folded -o change.html\n"
			  "  dowse convert cpu.pb.gz --format top\n",
		.groups = groups,
	};
	TRY(options_parse(&line, &arena, argc, argv));
	if (line.showed_help)
		return NULL;
	if (!line.operands.count && !isatty(STDIN_FILENO))
		ARENA_PUSH(&arena, &line.operands, "-");
	TRY(check_inputs(&options, &line.operands));

	AUTO(output_deinit) struct output output = { 0 };
	TRY(output_open(&output, &options.output, options.output.open ? "flamegraph.svg" : "-", &console->notices));
	TRY(output_refuse_recording(&output, "convert"));
	options.read.no_inline = options.output.transforms.no_inline;
	options.read.lines = options.output.lines;
	AUTO_PROFILE struct profile profile;
	profile_init(&profile, output_keep(&output));
	TRY(read_inputs(&options, &line.operands, &profile));
	return output_write(&output, &profile);
}

int command_convert(struct console *console, int argc, char **argv)
{
	return console_fail(console, convert(console, argc, argv));
}

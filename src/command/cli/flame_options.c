/* The command line of `dowse flame`. Portable. */
#include "command/cli/flame.h"

#include <limits.h>

#include "base/text.h"
#include "command/cli/flame_steps.h"

/* The kernel's timer for perf events fires no more often than this. */
enum { FREQUENCY_MAX = 100000 };

#define FIELD(name) offsetof(struct flame_options, name)

static struct error *add_pids(const struct option_value *value)
{
	struct pid_list *pids = value->field;
	for (const char *at = value->text;;) {
		char *end;
		long pid = strtol(at, &end, 10);
		if (pid <= 0 || pid > INT_MAX || !strchr(", \n", *end))
			return error_usage("'%s' is not a process id, or a list of them", value->text);
		bool is_new = true;
		VEC_FOR (known, pids)
			is_new &= *known != pid;
		if (is_new)
			ARENA_PUSH(value->arena, pids, pid);
		at = end + strspn(end, ", \n");
		if (*at == '\0')
			return NULL;
	}
}

static struct error *refuse_custom_command(UNUSED const struct option_value *value)
{
	return error_hint(error_usage("dowse does not run perf record"),
			  "Use -F or --probe, or record with perf yourself and give its file to --perfdata.");
}

static const struct option_spec target_specs[] = {
	{ "pid", 'p', add_pids, FIELD(sampling.pids), "PID[,PID...]", "Profile running processes; may be repeated" },
	{ "no-children", 0, option_flag, FIELD(sampling.no_children), NULL,
	  "Leave out child processes, those that exist and those to come" },
	{ "all", 'a', option_flag, FIELD(sampling.all), NULL,
	  "Profile the whole system; a command or -p then only says when to stop" },
	{ "perfdata", 0, option_text, FIELD(perf_data), "FILE", "Draw what `perf record` wrote, instead of recording" },
	{ "event", 0, option_text, FIELD(event), "NAME", "Which event of --perfdata to draw [the first]" },
	{ "duration", 'd', option_duration, FIELD(sampling.duration_ns), "TIME",
	  "Stop after this long, as in 30, 1.5s or 2m. A command that still runs is terminated" },
	{ "cwd", 0, option_text, FIELD(directory), "DIR", "Start the command in this folder" },
	{ "ignore-status", 0, option_flag, FIELD(ignore_status), NULL, "Exit with 0, whatever the command's status" },
	{ 0 },
};

static const struct option_spec sampling_specs[] = {
	{ "freq", 'F', option_unsigned, FIELD(sampling.frequency), "HZ", "Samples a second [997]" },
	{ "off-cpu", 0, option_flag, FIELD(off_cpu), NULL, "Show where threads wait, instead of where they run" },
	{ "wall", 0, option_flag, FIELD(wall), NULL, "Show both: where the time on the clock goes" },
	{ "wakers", 0, option_flag, FIELD(sampling.wakers), NULL,
	  "With either of those, add the stack that ended each blocked wait" },
	{ "async", 0, option_flag, FIELD(async), NULL,
	  "Show the lives of an async Rust program's tasks: what they await, and where they run" },
	{ "probe", 0, option_text, FIELD(sampling.probe), "DESCRIPTION",
	  "Count the stacks of a D probe, such as syscall::write:entry. A /predicate/ may follow" },
	{ "sampler", 0, option_text, FIELD(sampler), "NAME",
	  "bpf, perf or ptrace; xctrace or dtrace on macOS and FreeBSD [the best that is allowed]" },
	{ "max-depth", 0, option_unsigned, FIELD(sampling.max_depth), "FRAMES", "Cut stacks deeper than this [4096]" },
	{ "cmd", 'c', refuse_custom_command, 0, "COMMAND", NULL },
	{ 0 },
};

static const struct option_spec message_specs[] = {
	{ "quiet", 'q', option_flag, offsetof(struct console, quiet), NULL, "Report only problems" },
	{ "verbose", 'v', option_flag, offsetof(struct console, verbose), NULL,
	  "Say how to get a sampler that was passed over, and which debug files are used" },
	{ 0 },
};

/* clang-format off */
#define FLAME_OPTION_GROUPS(options, console)              \
	{ "What to profile", target_specs, (options) },    \
	{ "Privilege", root_specs, &(options)->root },     \
	{ "Sampling", sampling_specs, (options) },         \
	OUTPUT_OPTION_GROUPS(&(options)->output),          \
	{ "Messages", message_specs, (console) },          \
	{ 0 }
/* clang-format on */

static struct error *check_async(const struct flame_options *options)
{
	const struct sampler_options *sampling = &options->sampling;
	if (sampling->all || sampling->pids.count > 1)
		return error_usage("--async probes the code of one program; give one -p PID, or a command");
	if (sampling->wakers)
		return error_usage("--wakers is for the waits of threads; `dowse async` shows who wakes each task");
	if (options->sampler && !text_equal(options->sampler, "bpf"))
		return error_usage("--async needs BPF, so it cannot be used with --sampler %s", options->sampler);
	if (options->output.render.flamechart)
		return error_usage("--async adds up stacks without their times, so it cannot make a --flamechart");
	if (options->output.thread_ids)
		return error_usage("--async draws tasks, which move between threads, so it has no use for --tid");
	return NULL;
}

static struct error *check_combination(const struct flame_options *options)
{
	const struct sampler_options *sampling = &options->sampling;
	if (sampling->command && sampling->pids.count)
		return error_usage("give either a command or -p, not both");
	if (options->perf_data && (sampling->command || sampling->pids.count || sampling->all))
		return error_usage("--perfdata draws an earlier recording, so it takes no command, -p or --all");
	if (sampling->no_children && (sampling->all || options->perf_data))
		return error_usage("--no-children is for a command or -p, not for %s",
				   sampling->all ? "--all" : "--perfdata");
	if (options->event && !options->perf_data)
		return error_usage("--event chooses among the events of --perfdata; to record one, use --probe");
	if (options->off_cpu + options->wall + options->async + (sampling->probe != NULL) +
		    (options->perf_data != NULL) >
	    1)
		return error_usage("choose one of --off-cpu, --wall, --async, --probe and --perfdata");
	if (options->async)
		TRY(check_async(options));
	if (sampling->wakers && !options->off_cpu && !options->wall)
		return error_usage("--wakers tells what ended each wait, so it needs --off-cpu or --wall");
	if (sampling->probe && options->sampler && !text_equal(options->sampler, "bpf"))
		return error_usage("--probe needs BPF, so it cannot be used with --sampler %s", options->sampler);
	if (sampling->probe && options->output.render.flamechart)
		return error_usage("--probe counts stacks without their times, so it cannot make a --flamechart");
	if (sampling->frequency > FREQUENCY_MAX)
		return error_usage("-F %u is more than the limit of %d samples a second", sampling->frequency,
				   FREQUENCY_MAX);
	TRY(transforms_check(&options->output.transforms));
	return render_check_options(&options->output.render);
}

static enum sample_mode mode_of(const struct flame_options *options)
{
	if (options->sampling.probe)
		return SAMPLE_PROBE;
	if (options->async)
		return SAMPLE_ASYNC;
	if (options->off_cpu)
		return SAMPLE_OFF_CPU;
	return options->wall ? SAMPLE_WALL : SAMPLE_ON_CPU;
}

struct error *flame_parse(struct console *console, struct arena *arena, int argc, char **argv,
			  struct flame_options *out)
{
	*out = (struct flame_options){ 0 };
	struct sampler_options *sampling = &out->sampling;
	sampling->frequency = DEFAULT_FREQUENCY;
	sampling->max_depth = DEFAULT_MAX_DEPTH;
	output_options_init(&out->output);
	const struct option_group groups[] = { FLAME_OPTION_GROUPS(out, console) };
	struct command_line line = {
		.name = "flame",
		.usage = "[OPTIONS] [--] COMMAND [ARGUMENT...]\n[OPTIONS] -p PID\n[OPTIONS] --all",
		.summary = "Profile a program, with its threads and children, and write flamegraph.svg.",
		.footer = "Examples:\n"
			  "  dowse flame --open -- ./program input.txt\n"
			  "  dowse flame -p 1234 --duration 30s -o server.html\n"
			  "  dowse flame --root --off-cpu -- make\n"
			  "  dowse flame --root --async -- target/release/server\n"
			  "  dowse flame --root --probe syscall::write:entry -- ./program\n",
		.groups = groups,
		.operand_ends_options = true,
	};
	TRY(options_parse(&line, arena, argc, argv));
	out->showed_help = line.showed_help;

	sampling->command = line.operands.count ? (char *const *)line.operands.items : NULL;
	sampling->as_invoking_user = !out->root.as_root;
	sampling->mode = mode_of(out);
	sampling->inlines = !out->output.transforms.no_inline;
	sampling->lines = out->output.lines;
	sampling->notices = &console->notices;
	return out->showed_help ? NULL : check_combination(out);
}

bool flame_option_takes_value(const char *word)
{
	struct flame_options options;
	const struct option_group groups[] = { FLAME_OPTION_GROUPS(&options, NULL) };
	return options_take_next_word(groups, word);
}

struct error *flame_check_options(int argc, char **argv)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct console console = { 0 };
	struct flame_options options;
	TRY(flame_parse(&console, &arena, argc, argv, &options));
	if (options.sampling.pids.count || options.perf_data)
		return error_usage("%s is only for `dowse flame`", options.perf_data ? "--perfdata" : "--pid");
	AUTO(output_deinit) struct output output = { 0 };
	const struct sampler *sampler;
	struct error *error = output_open(&output, &options.output, FLAME_DEFAULT_PATH, &console.notices);
	if (!error && options.sampler)
		error = sampler_find(options.sampler, &sampler);
	/* Other failures may pass: the build can make the output's folder, and --root brings privileges. */
	if (error && !error->usage)
		error_free(TAKE(error));
	return error;
}

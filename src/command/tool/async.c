/* `dowse async`: its options. */
#include "command/tool/async/listener.h"
#include "command/tool/invocation.h"
#include "sampler/sampler.h"

enum { USUAL_TOP = 10, USUAL_OVER_NS = 1000000 };

struct async_flags {
	struct tool_flags common;
	uint64_t over_ns;
};

static const struct option_spec specs[] = {
	{ "over", 0, option_duration, offsetof(struct async_flags, over_ns), "TIME",
	  "List the polls that block a worker for this long or longer [1ms]" },
	TOOL_SPEC("top", 'n', option_unsigned, top, "N", "Print N rows of each list [10]"),
	CHILDREN_SPEC,
	ZDEFS_SPEC,
	{ 0 },
};

static struct async_settings settings_of(const struct tool_flags *common)
{
	return (struct async_settings){ .over = ((const struct async_flags *)common)->over_ns ?: USUAL_OVER_NS,
					.frequency = DEFAULT_FREQUENCY,
					.max_depth = DEFAULT_MAX_DEPTH,
					.is_attached = common->is_attached };
}

static struct error *choose(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	if (flags->thread_ids)
		return error_usage("tasks move between threads, so async has no use for --tid");
	const struct async_settings settings = settings_of(flags);
	async_choose_script(&settings, arena, out);
	return NULL;
}

static struct error *run(struct console *console, struct invocation *invocation, int *status)
{
	const struct tool_flags *flags = invocation->flags;
	const struct transforms *transforms = &invocation->output.transforms;
	if (!flags->has_profile && (transforms->focus.count || transforms->ignore.count ||
				    transforms->skip_after.count || transforms->fold_recursion))
		return error_usage("of the options for stacks, the report of async takes only --lines and --no-inline; "
				   "add -o FILE or --format");
	invocation->edits_stacks = false;

	const struct async_settings settings = settings_of(flags);
	AUTO(async_listener_deinit) struct async_listener async;
	async_listener_init(&async, &settings, &console->notices);
	TRY(async_follow_launcher(&async, flags->program, &invocation->options));
	async.report.top = flags->top ?: USUAL_TOP;
	async.report.lines = invocation->output.lines;
	async.report.no_inline = transforms->no_inline;
	struct error *error = invocation_trace(console, invocation, &async.listener, status);
	if (!async.error)
		return error;
	error_free(error); /* It follows from the listener's. */
	return TAKE(async.error);
}

const struct tool tool_async = {
	.name = "async",
	.summary = "Show the tasks of an async Rust program: where they wait, the polls that block a worker, and who "
		   "wakes whom. -o also draws their lives, or writes the report if its file ends in .txt or names no "
		   "format.",
	.flags_size = sizeof(struct async_flags),
	.specs = specs,
	.stacks = "samples",
	.always_reports = true,
	.choose = choose,
	.run = run,
};

/* --async: the graph of `dowse async`, without its report. */
#include "command/cli/flame_steps.h"
#include "command/cli/trace.h"
#include "command/tool/async/listener.h"

struct error *flame_record_async(struct console *console, const struct sampler_options *options,
				 struct sampling_result *result)
{
	AUTO(d_options_deinit) struct d_options d_options;
	d_options_init(&d_options);
	d_options.noblankline = true;
	struct arena *arena = &d_options.arena;
	struct trace_target target = { .argv = options->command, .pid = options->command ? 0 : options->pids.items[0] };
	const char *program = target.argv ? target.argv[0] : arena_printf(arena, "/proc/%d/exe", target.pid);
	const struct async_settings settings = { .over = INT64_MAX,
						 .frequency = options->frequency,
						 .max_depth = options->max_depth,
						 .is_attached = !target.argv };
	AUTO(async_listener_deinit) struct async_listener async;
	async_listener_init(&async, &settings, options->notices);
	if (!options->no_children)
		TRY(async_follow_launcher(&async, program, &d_options));

	struct tool_script script;
	async_choose_script(&settings, arena, &script);
	AUTO_BUF struct buf text = { 0 };
	tool_script_add_text(&script, false, &text);
	struct trace_job job = { .options = &d_options,
				 .programs = { &(struct d_program){ .path = script.name, .text = text.data }, 1 },
				 .targets = { &target, 1 },
				 .arguments = { &script.name, 1 },
				 .as_sudo_user = options->as_invoking_user,
				 .origin = &(struct script_origin){ 0 },
				 .listener = &async.listener,
				 .duration_ns = options->duration_ns };
	if (!target.argv && !options->duration_ns && console->is_terminal)
		job.greeting = arena_printf(arena, "tracing pid %d; Ctrl-C ends", target.pid);
	TRY(flame_run_job(console, &job, result));
	result->cut = async.cut_count;
	return TAKE(async.error);
}

#include "command/tool/invocation.h"

#include "base/file.h"
#include "base/text.h"
#include "profile/format/destination.h"

static struct error *trace_to_report(struct tracer *tracer, const struct string_list *paths, struct session_result *out)
{
	const char *path = paths->count ? paths->items[0] : "-";
	AUTO_CLOSE int fd = -1;
	TRY(destination_open_stream(path, STREAM_REPLACE, &fd));
	return tracer_run(tracer, &(struct trace_output){ fd, text_equal(path, "-") ? "stdout" : path }, out);
}

static struct error *trace_to_picture(struct tracer *tracer, struct invocation *invocation, struct session_result *out)
{
	const struct tool *tool = invocation->tool;
	if (!invocation->output.render.title)
		invocation->output.render.title = arena_printf(&invocation->arena, "dowse %s", tool->name);
	AUTO(output_deinit) struct output output = { 0 };
	TRY(output_open(&output, &invocation->output, arena_printf(&invocation->arena, "%s.svg", tool->name),
			&tracer->console->notices));
	return tracer_run_to_profile(tracer, &output, tool->stacks, out);
}

/* It tells the user when to start the load that is to be traced. */
static const char *greeting_of(struct invocation *invocation)
{
	if (invocation->duration_ns || invocation->command)
		return NULL;
	return invocation->pid ? arena_printf(&invocation->arena, "tracing pid %u; Ctrl-C ends", invocation->pid)
			       : "tracing every process; Ctrl-C ends";
}

struct error *invocation_trace(struct console *console, struct invocation *invocation, struct listener *listener,
			       int *status)
{
	struct trace_target target = { invocation->command, (pid_t)invocation->pid };
	const struct string_list *operands = &invocation->flags->operands;
	const bool names_function = operands->count == 1 && strstr(invocation->tool->operands, "FUNCTION");
	const struct script_origin origin = { .has_operands = operands->count,
					      .function = names_function ? operands->items[0] : NULL,
					      .waits = invocation->options.lang.zdefs };
	struct trace_job job = {
		.options = &invocation->options,
		.programs = { &invocation->script, 1 },
		.targets = { &target, invocation->command || invocation->pid },
		.arguments = { &invocation->script.path, 1 },
		.folder = invocation->folder,
		.as_sudo_user = !invocation->root.as_root,
		.duration_ns = invocation->duration_ns,
		.greeting = console->is_terminal ? greeting_of(invocation) : NULL,
		.inlines = (invocation->flags->has_profile || invocation->edits_stacks) &&
			   !invocation->output.transforms.no_inline,
		.lines = invocation->output.lines,
		.edits = invocation->edits_stacks ? &invocation->output.transforms : NULL,
		.origin = &origin,
		.listener = listener,
	};

	AUTO_TRACER struct tracer tracer = { 0 };
	TRY(tracer_open(&tracer, &job, console));
	struct session_result result = { 0 };
	TRY(invocation->flags->has_profile ? trace_to_picture(&tracer, invocation, &result)
					   : trace_to_report(&tracer, &invocation->output.paths, &result));
	if (result.target_status != -1)
		*status = exit_status_of(result.target_status);
	return NULL;
}

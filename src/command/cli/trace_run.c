#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "command/cli/trace.h"
#include "stack/recorder.h"
#include "stack/stacks.h"
#include "trace/output/editor.h"
#include "trace/output/listener.h"
#include "trace/output/printer.h"

/* A pragma or setopt() can change `quiet` at any time. */
static void show_notice(struct notices *notices, enum notice_kind kind, const char *message)
{
	struct tracer *tracer = CONTAINER_OF(notices, struct tracer, notices);
	if (kind != NOTICE_INFO || !tracer->job->options->quiet)
		notice(&tracer->console->notices, kind, "%s", message);
}

static struct error *add_program(struct lang *lang, const struct d_program *program)
{
	if (!program->path)
		return lang_add_specifier(lang, program->text, program->last_field);
	if (program->text)
		return lang_add_script_text(lang, program->path, program->text, strlen(program->text));
	return lang_add_script(lang, program->path);
}

struct error *tracer_open(struct tracer *tracer, const struct trace_job *job, struct console *console)
{
	*tracer = (struct tracer){ .job = job, .console = console, .notices.show = show_notice };
	struct session_config config = {
		.options = job->options,
		.notices = &tracer->notices,
		.macro_arguments = job->arguments.items,
		.macro_argument_count = job->arguments.count,
		.will_not_trace = job->will_not_trace,
		.inlines = job->inlines || (job->listener && job->listener->reads_sources),
		.lines = job->lines || (job->listener && job->listener->reads_sources),
		.forgives_timers = job->listener && job->listener->forgives_timers,
		.hides_stacks = job->listener && job->listener->hides_stacks,
		.origin = job->origin,
		.duration_ns = job->duration_ns,
		.greeting = job->greeting,
		.ends_at_first_signal = job->ends_at_first_signal,
	};
	TRY(session_open(&config, &tracer->session));
	VEC_FOR (target, &job->targets) {
		TRY(target->argv ? session_launch(tracer->session, target->argv, job->folder, job->as_sudo_user)
				 : session_attach(tracer->session, target->pid));
	}
	job->options->has_launched = true;
	VEC_FOR (program, &job->programs)
		TRY(add_program(session_lang(tracer->session), program));
	return session_check(tracer->session);
}

void tracer_deinit(struct tracer *tracer)
{
	if (tracer->session)
		session_close(TAKE(tracer->session));
}

struct error *tracer_compile(struct tracer *tracer)
{
	if (tracer->is_compiled)
		return NULL;
	tracer->is_compiled = true;
	return session_prepare(tracer->session);
}

/* Blocked rather than ignored, since the programs that dowse starts get a clear mask but would inherit the ignoring. */
static void block_sigpipe(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	sigprocmask(SIG_BLOCK, &signals, NULL);
}

static void finish_recording(struct recorder *recorder, const struct listener *listener,
			     const struct session_result *result)
{
	const char *own = listener ? listener->loss : NULL;
	struct recording_end end = { .elapsed_ns = result->elapsed_ns, .lost = result->drops };
	snprintf(end.losses, sizeof(end.losses), "%s%s%s", result->losses ?: "", result->losses && own ? ", " : "",
		 own ?: "");
	recorder_finish(recorder, &end);
}

struct error *tracer_run(struct tracer *tracer, const struct trace_output *output, struct session_result *out)
{
	struct session *session = tracer->session;
	*out = (struct session_result){ .target_status = -1 };
	if (output->sinks && !tracer->job->listener && !printer_can_collect(session_script(session)))
		return error_hint(error_new("a profile needs an aggregation that has a stack among its keys"),
				  "for example: @[ustack()] = count();");
	TRY(tracer_compile(tracer));

	const struct trace_job *job = tracer->job;
	struct editor *editor = NULL;
	if (job->edits)
		TRY(editor_new(job->edits, job->lines, stacks_store(session_stacks(session)), &editor));
	struct recorder *recorder =
		output->sinks ? recorder_new(stacks_store(session_stacks(session)), output->sinks) : NULL;
	if (job->listener)
		job->listener->session = session;
	struct printer *printer = printer_new(&(struct printer_config){
		.script = session_script(session),
		.stacks = session_stacks(session),
		.options = tracer->job->options,
		.notices = &tracer->notices,
		.target = session_target(session),
		.fd = output->fd,
		.name = output->name,
		.recorder = recorder,
		.only = output->only,
		.editor = editor,
		.listener = job->listener,
		.prints_as_dtrace = job->prints_as_dtrace,
	});
	block_sigpipe();
	struct error *error = session_run(session, printer_consumer(printer), out);
	printer_free(printer);
	if (editor && !error)
		editor_report(editor, &tracer->notices);
	editor_free(editor);
	if (error && error->code == EPIPE)
		error_free(TAKE(error));
	if (recorder && !error)
		finish_recording(recorder, job->listener, out);
	recorder_free(recorder);
	return error;
}

struct error *tracer_run_to_profile(struct tracer *tracer, struct output *output, const char *only,
				    struct session_result *out)
{
	AUTO_PROFILE struct profile profile;
	profile_init(&profile, output_keep(output));
	bool is_stdout_taken = output_uses_stdout(output);
	struct trace_output text = { .fd = is_stdout_taken ? STDERR_FILENO : STDOUT_FILENO,
				     .name = is_stdout_taken ? "stderr" : "stdout",
				     .sinks = output_sinks(output, &profile),
				     .only = only };
	TRY(tracer_run(tracer, &text, out));
	output->is_recording = true;
	return output_write(output, &profile);
}

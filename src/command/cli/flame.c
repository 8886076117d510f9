/* dowse flame: profile a program and draw it. Portable. */
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/text.h"
#include "command/cli/commands.h"
#include "command/cli/flame_steps.h"

static struct error *record(struct console *console, const struct flame_options *options,
			    struct sampling_result *result)
{
	const struct sampler_options *sampling = &options->sampling;
	if (options->perf_data)
		return flame_read_perf_data(options, result);
	if (sampling->mode == SAMPLE_PROBE)
		return flame_record_probe(console, sampling, result);
	if (sampling->mode == SAMPLE_ASYNC)
		return flame_record_async(console, sampling, result);
	return sampler_record(options->sampler, sampling, result);
}

/* dowse itself moves for the time being, which serves every way of starting a command. */
static struct error *record_in_directory(struct console *console, const struct flame_options *options,
					 struct sampling_result *result)
{
	if (!options->directory)
		return record(console, options, result);
	AUTO_FREE char *home = getcwd(NULL, 0);
	if (!home || chdir(options->directory) < 0)
		return error_errno(errno, "cannot change to %s", options->directory);
	AUTO_FREE char *here = getcwd(NULL, 0);
	if (here)
		setenv("PWD", here, true);
	TRY(record(console, options, result));
	setenv("PWD", home, true);
	return chdir(home) < 0 ? error_errno(errno, "cannot return to %s", home) : NULL;
}

static void report_command(const struct sampler_options *options, const struct sampling_result *result)
{
	int status = result->wait_status;
	if (!options->command || !result->command_ended || status == 0)
		return;
	if (WIFSIGNALED(status))
		notice(options->notices, NOTICE_INFO, "%s was ended by a signal: %s", options->command[0],
		       strsignal(WTERMSIG(status)));
	else
		notice(options->notices, NOTICE_INFO, "%s exited with status %d", options->command[0],
		       WEXITSTATUS(status));
}

struct error *flame_record(struct console *console, const struct flame_options *options, struct sampling_result *result,
			   int *status)
{
	/* After `2>&1 | head`, a message must not cost the recording. The command gets the default action back. */
	signal(SIGPIPE, SIG_IGN);
	struct flame_options with_progress = *options;
	struct margin_progress progress;
	margin_progress_init(&progress, &console->notices);
	if (options->sampling.command && console->is_terminal && !console->quiet)
		with_progress.sampling.notices = &progress.notices;
	TRY(record_in_directory(console, &with_progress, result));
	report_command(&options->sampling, result);
	if (result->command_ended && !options->ignore_status)
		*status = exit_status_of(result->wait_status);
	return NULL;
}

struct error *flame_record_and_draw(struct console *console, const struct flame_options *options,
				    const char *default_path, int *status)
{
	AUTO(output_deinit) struct output output = { 0 };
	TRY(output_open(&output, &options->output, default_path, &console->notices));
	AUTO_PROFILE struct profile profile;
	profile_init(&profile, output_keep(&output));
	if (options->perf_data)
		TRY(output_refuse_recording(&output, "--perfdata"));
	else if (!options->sampling.probe && !options->async && sampler_is_another_tool(options->sampler))
		TRY(output_refuse_recording(&output, "this system's sampler"));
	struct sampling_result result = { .sinks = output_sinks(&output, &profile), .profile = &profile };
	TRY(flame_record(console, options, &result, status));
	if (profile_totals(&profile).weight == 0)
		return flame_explain_no_samples(&options->sampling, &result);

	if (!console->quiet)
		flame_show_top(&output, &profile);
	flame_summarize(options, &result);
	output.is_recording = true;
	return output_write(&output, &profile);
}

static struct error *flame(struct console *console, int argc, char **argv, int *status)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct flame_options options;
	TRY(flame_parse(console, &arena, argc, argv, &options));
	if (options.showed_help)
		return NULL;
	const struct sampler_options *sampling = &options.sampling;
	if (!sampling->command && !sampling->pids.count && !sampling->all && !options.perf_data)
		return error_usage("name a command to profile, or give -p PID; `dowse flame --help` says more");

	bool is_done;
	TRY(root_acquire(&options.root, "flame", argv + 1, &is_done, status));
	if (is_done)
		return NULL;
	if (!options.output.render.title && sampling->probe)
		options.output.render.title = arena_printf(&arena, "Flame Graph of %s", sampling->probe);
	return flame_record_and_draw(console, &options, FLAME_DEFAULT_PATH, status);
}

int command_flame(struct console *console, int argc, char **argv)
{
	int status = 0;
	int failure = console_fail(console, flame(console, argc, argv, &status));
	return status ? status : failure;
}

#include "sampler/system.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "system/process/interrupt.h"
#include "system/process/utility.h"

/* Nothing portable wakes a process when another has ended. */
enum { POLL_MS = 10, COMMAND_GRACE_MS = 2000, MESSAGES_MAX = 1 << 16, FOLDERS_OPEN_MAX = 16 };

struct driving {
	struct system_run run;
	const struct system_driver *driver;
	struct interrupts *interrupts;
	struct child command, tool, minder;
	int lifeline, far_end;
};

/* Sleeps a little, and says whether the user has interrupted since it last said so. */
static bool is_interrupted(const struct driving *driving)
{
	poll(&(struct pollfd){ .fd = interrupts_fd(driving->interrupts), .events = POLLIN }, 1, POLL_MS);
	bool has_come = false;
	for (struct interrupt interrupt; interrupts_take(driving->interrupts, &interrupt);)
		has_come = true;
	return has_come;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind, UNUSED struct FTW *place)
{
	remove(path);
	return 0;
}

static void remove_folder(const char *folder)
{
	if (folder)
		nftw(folder, remove_entry, FOLDERS_OPEN_MAX, FTW_DEPTH | FTW_PHYS);
}

static struct error *make_folder(struct system_run *run)
{
	const char *base = getenv("TMPDIR");
	char *folder = arena_printf(&run->arena, "%s/dowse-XXXXXX", base && *base ? base : "/tmp");
	if (!mkdtemp(folder))
		return error_errno(errno, "cannot make %s", folder);
	run->folder = folder;
	run->output = arena_printf(&run->arena, "%s/output", folder);
	run->messages = arena_printf(&run->arena, "%s/messages", folder);
	return NULL;
}

static struct error *start_tool(struct driving *driving)
{
	struct system_run *run = &driving->run;
	struct string_list words = { 0 };
	TRY(driving->driver->prepare(run, &words));
	ARENA_PUSH(&run->arena, &words, NULL);
	AUTO_CLOSE int output = open(run->output, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	AUTO_CLOSE int messages = open(run->messages, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (output < 0 || messages < 0)
		return error_errno(errno, "cannot write in %s", run->folder);
	return utility_spawn(words.items, &output, &messages, &driving->tool);
}

/* If dowse is killed, its end of the lifeline closes, and this process lets the command go and stops the tools. */
static int mind(void *argument)
{
	const struct driving *driving = argument;
	setsid();
	close(driving->lifeline);
	for (char byte; read(driving->far_end, &byte, 1) < 0 && errno == EINTR;)
		continue;
	if (driving->command.pid)
		kill(driving->command.pid, SIGCONT);
	if (driving->run.listener.pid)
		kill(driving->run.listener.pid, SIGINT);
	kill(driving->tool.pid, SIGINT);
	remove_folder(driving->run.folder);
	return EXIT_SUCCESS;
}

static struct error *start_minder(struct driving *driving)
{
	TRY(pipe_open(&driving->far_end, &driving->lifeline));
	int code = child_fork(mind, driving, &driving->minder);
	close(take_fd(&driving->far_end));
	return code ? error_errno(code, "cannot start a process") : NULL;
}

static struct error *tool_failure(const struct driving *driving, const char *what)
{
	AUTO_BUF struct buf said = { 0 };
	error_free(file_read_all(driving->run.messages, MESSAGES_MAX, &said));
	if (!said.size)
		error_free(file_read_all(driving->run.output, MESSAGES_MAX, &said));
	while (said.size && said.data[said.size - 1] == '\n')
		buf_resize(&said, said.size - 1);
	struct error *error =
		error_new("%s %s%s%s", driving->driver->name, what, said.size ? ":\n" : "", buf_text(&said));
	if (geteuid() != 0 && strstr(buf_text(&said), "privileges"))
		return error_hint(error, "Add --root, which leaves the program running as you.");
	return error_hint(error, "`dowse doctor --explain` knows the causes of many such messages.");
}

static struct error *wait_until_recording(struct driving *driving)
{
	for (;;) {
		/* In this order, since a tool may start and finish between two looks. */
		bool has_tool_ended = child_has_ended(&driving->tool);
		if (driving->driver->is_recording(&driving->run))
			return NULL;
		if (has_tool_ended)
			return sampling_refuse(driving->run.result, tool_failure(driving, "did not start recording"));
		if (is_interrupted(driving))
			return error_new("interrupted before %s was recording", driving->driver->name);
	}
}

static bool have_targets_ended(struct driving *driving)
{
	const struct sampler_options *options = driving->run.options;
	if (options->command)
		return child_has_ended(&driving->command);
	VEC_FOR (pid, &options->pids) {
		if (kill(*pid, 0) == 0 || errno == EPERM)
			return false;
	}
	return options->pids.count > 0;
}

/* Returns whether it was the duration that ended the run. */
static bool wait_for_end(struct driving *driving)
{
	const struct sampler_options *options = driving->run.options;
	const uint64_t start = monotonic_ns();
	bool is_over = false;
	while (!is_over && !is_interrupted(driving) && !have_targets_ended(driving) && !child_has_ended(&driving->tool))
		is_over = options->duration_ns && monotonic_ns() - start >= options->duration_ns;
	driving->run.result->elapsed_ns = monotonic_ns() - start;
	return is_over;
}

/* A tool whose targets have gone is saving its work already, and would take a signal for impatience. */
static struct error *finish_tool(struct driving *driving)
{
	if (!child_has_ended(&driving->tool) && (driving->run.options->all || !have_targets_ended(driving)))
		kill(driving->tool.pid, SIGINT);
	notice(driving->run.options->notices, NOTICE_PROGRESS, "waiting for %s", driving->driver->name);
	while (!child_has_ended(&driving->tool)) {
		child_has_ended(&driving->command);
		if (is_interrupted(driving))
			return error_new("interrupted while %s was saving its recording", driving->driver->name);
	}
	notice(driving->run.options->notices, NOTICE_PROGRESS, "%s", "");
	return NULL;
}

static void end_command(struct driving *driving)
{
	if (!child_has_ended(&driving->command))
		kill(driving->command.pid, SIGTERM);
	for (int waited = 0; waited < COMMAND_GRACE_MS && !child_has_ended(&driving->command); waited += POLL_MS)
		poll(NULL, 0, POLL_MS);
	child_kill(&driving->command);
}

/* xctrace reports a target's failure as its own, so a recording that can be read counts for more than a status. */
static struct error *read_recording(struct driving *driving)
{
	struct error *error = driving->driver->read(&driving->run);
	if (driving->tool.status == 0)
		return error;
	if (error || profile_totals(driving->run.result->profile).weight == 0) {
		error_free(error);
		return tool_failure(driving, "failed");
	}
	if (driving->command.status == 0)
		notice_error(driving->run.options->notices, tool_failure(driving, "failed, so samples may be missing"));
	return NULL;
}

static struct error *drive(struct driving *driving)
{
	struct system_run *run = &driving->run;
	const struct sampler_options *options = run->options;
	TRY(interrupts_catch(&driving->interrupts));
	TRY(make_folder(run));
	if (options->command)
		TRY(system_launch_stopped(options, &driving->command));
	if (options->command && !options->all)
		ARENA_PUSH(&run->arena, &run->pids, driving->command.pid);
	else if (!options->all)
		run->pids = options->pids;
	TRY(sampling_refuse(run->result, start_tool(driving)));
	TRY(start_minder(driving));
	TRY(wait_until_recording(driving));
	sampling_announce(run->result, options);

	if (options->command)
		kill(driving->command.pid, SIGCONT);
	bool is_over = wait_for_end(driving);
	/* The tool goes first, because it reads names from the live process. */
	TRY(finish_tool(driving));
	end_command(driving);
	run->result->command_ended = options->command && !is_over;
	run->result->wait_status = driving->command.status;
	interrupts_release(TAKE(driving->interrupts));
	return read_recording(driving);
}

struct error *system_record(const struct system_driver *driver, const struct sampler_options *options,
			    struct sampling_result *result)
{
	struct driving driving = { .run = { options, result }, .driver = driver, .lifeline = -1, .far_end = -1 };
	struct error *error = drive(&driving);
	child_kill(&driving.minder);
	child_kill(&driving.tool);
	child_kill(&driving.command);
	child_kill(&driving.run.listener);
	close_at_scope_end(&driving.lifeline);
	interrupts_release(driving.interrupts);
	remove_folder(driving.run.folder);
	arena_deinit(&driving.run.arena);
	return error;
}

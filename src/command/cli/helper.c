#include "command/cli/helper.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "profile/format/read.h"
#include "profile/render/render.h"
#include "system/process/child.h"
#include "system/process/invoker.h"

enum { EXIT_NOT_FOUND = 127 };

#ifdef __APPLE__
#define DESKTOP_OPENER "open"
#else
#define DESKTOP_OPENER "xdg-open"
#endif

/* Runs in the child, so it makes only system calls. */
static void exec_as_user(const struct child_options *options)
{
	if (invoker_become(options->context))
		execv(options->argv[0], (char *const *)options->argv);
}

/* The script sees `argument` as $1, so that no file name is ever parsed by the shell. */
static struct error *start_shell(const char *script, const char *argument, const int *input, const int *output,
				 struct child *out)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	const struct invoker_account *user = invoker_look_up(&arena);
	struct string_list words = { 0 };
	if (user) {
		ARENA_PUSH(&arena, &words, "/usr/bin/env");
		VEC_FOR (variable, &user->variables)
			ARENA_PUSH(&arena, &words, *variable);
	}
	const char *const shell[] = { "/bin/sh", "-c", script, "sh", argument, NULL };
	for (size_t i = 0; i < ARRAY_LEN(shell); i++)
		ARENA_PUSH(&arena, &words, shell[i]);
	const struct child_options options = {
		.argv = words.items,
		.input = input,
		.output = output,
		.exec = user ? exec_as_user : NULL,
		.context = user,
	};
	int code = child_start(&options, out);
	return code ? error_errno(code, "failed to start a shell") : NULL;
}

struct feed {
	const struct profile *profile;
	int fd;
};

static void *feed_filter(void *argument)
{
	struct feed *feed = argument;
	AUTO_CLOSE int fd = feed->fd;
	/* A filter such as head(1) may stop reading. Its exit status tells whether that is a failure. */
	sigset_t broken_pipe;
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL);
	struct render_options in_order = { .flamechart = true };
	error_free(format_write(&format_folded, feed->profile, &in_order, fd, "the filter", false));
	return NULL;
}

/* Closes both descriptors. */
static struct error *exchange(const struct profile *profile, int to_filter, int from_filter, struct notices *notices,
			      struct profile *out)
{
	struct feed feed = { profile, to_filter };
	pthread_t feeder;
	int code = pthread_create(&feeder, NULL, feed_filter, &feed);
	if (code) {
		close(to_filter);
		close(from_filter);
		return error_errno(code, "failed to start a thread");
	}
	struct read_options options = {
		.format = &format_folded, .unit = profile->unit_name, .counts = 1 + profile->is_diff, .notices = notices
	};
	struct error *error = profile_read_fd(from_filter, "its output", &options, out);
	close(from_filter);
	pthread_join(feeder, NULL);
	out->period_ns = profile->period_ns;
	out->has_waits = profile->has_waits;
	profile_add_losses(out, out->losses ? NULL : profile->losses);
	out->elapsed_ns = profile->elapsed_ns;
	return error;
}

struct error *helper_filter(const char *command, const struct profile *profile, struct notices *notices,
			    struct profile *out)
{
	AUTO_CLOSE int filter_in = -1;
	AUTO_CLOSE int to_filter = -1;
	AUTO_CLOSE int from_filter = -1;
	AUTO_CLOSE int filter_out = -1;
	struct child filter;
	TRY(pipe_open(&filter_in, &to_filter));
	TRY(pipe_open(&from_filter, &filter_out));
	TRY(start_shell(command, NULL, &filter_in, &filter_out, &filter));
	close(take_fd(&filter_in));
	close(take_fd(&filter_out));

	struct error *error = exchange(profile, take_fd(&to_filter), take_fd(&from_filter), notices, out);
	int status = child_wait(&filter);
	if (status && !(error && WIFSIGNALED(status))) {
		error_free(error);
		error = child_status_error(status);
	}
	return error;
}

struct error *helper_open(const char *path)
{
	/* Long enough to hear of a failure. An opener that runs longer has become the browser. */
	enum { PATIENCE_MS = 1000, POLL_MS = 5 };
	AUTO_FREE char *not_an_option = xasprintf("%s%s", path[0] == '-' ? "./" : "", path);
	struct child shell;
	TRY(start_shell("exec ${BROWSER:-" DESKTOP_OPENER "} \"$1\" 2>&1", not_an_option, CHILD_NOWHERE, CHILD_NOWHERE,
			&shell));

	for (int waited = 0; waited < PATIENCE_MS && !child_has_ended(&shell); waited += POLL_MS)
		nanosleep(&(struct timespec){ .tv_nsec = POLL_MS * NS_PER_MS }, NULL);
	const char *opener = getenv("BROWSER");
	opener = opener && *opener ? opener : DESKTOP_OPENER;
	bool missing = WIFEXITED(shell.status) && WEXITSTATUS(shell.status) == EXIT_NOT_FOUND;
	struct error *error = missing ? error_new("it is not installed") : child_status_error(shell.status);
	return error_hint(error_wrap(error, "could not open %s with %s", path, opener),
			  "Set BROWSER to the program to use.");
}

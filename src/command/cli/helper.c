#include "command/cli/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "profile/format/read.h"
#include "profile/render/render.h"
#include "system/process/invoker.h"
#include "system/process/utility.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

#ifdef __APPLE__
#define DESKTOP_OPENER "open"
#else
#define DESKTOP_OPENER "xdg-open"
#endif

/* Runs in the child, so it makes only system calls. */
static bool prepare_child(const struct invoker *user, int in, int out)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	if (dup2(in, STDIN_FILENO) < 0 || dup2(out, STDOUT_FILENO) < 0)
		return false;
	return !user || (setgroups(1, &user->gid) == 0 && setgid(user->gid) == 0 && setuid(user->uid) == 0);
}

/* The script sees `argument` as $1, so that no file name is ever parsed by the shell. */
static struct error *start_shell(const char *script, const char *argument, int in, int out, pid_t *pid)
{
	struct invoker invoker;
	const struct invoker *user = invoker_find(&invoker) ? &invoker : NULL;
	const struct passwd *account = user ? getpwuid(user->uid) : NULL;
	AUTO_FREE char *home = account ? xasprintf("HOME=%s", account->pw_dir) : NULL;
	const char *words[] = { "/usr/bin/env", home, "/bin/sh", "-c", script, "sh", argument, NULL };
	char *const *argv = (char *const *)(home ? words : words + 2);

	*pid = fork();
	if (*pid < 0)
		return error_errno(errno, "failed to start a shell");
	if (*pid == 0) {
		if (prepare_child(user, in, out))
			execv(argv[0], argv);
		_exit(EXIT_CANNOT_RUN);
	}
	return NULL;
}

static struct error *check_status(int status)
{
	if (WIFSIGNALED(status))
		return error_new("it was killed by signal %d", WTERMSIG(status));
	return WEXITSTATUS(status) ? error_new("it exited with status %d", WEXITSTATUS(status)) : NULL;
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
	return error;
}

struct error *helper_filter(const char *command, const struct profile *profile, struct notices *notices,
			    struct profile *out)
{
	AUTO_CLOSE int filter_in = -1;
	AUTO_CLOSE int to_filter = -1;
	AUTO_CLOSE int from_filter = -1;
	AUTO_CLOSE int filter_out = -1;
	pid_t pid;
	TRY(pipe_open(&filter_in, &to_filter));
	TRY(pipe_open(&from_filter, &filter_out));
	TRY(start_shell(command, NULL, filter_in, filter_out, &pid));
	close(take_fd(&filter_in));
	close(take_fd(&filter_out));

	struct error *error = exchange(profile, take_fd(&to_filter), take_fd(&from_filter), notices, out);
	int status = 0;
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		;
	if (status && !(error && WIFSIGNALED(status))) {
		error_free(error);
		error = check_status(status);
	}
	return error;
}

struct error *helper_open(const char *path)
{
	/* Long enough to hear of a failure. An opener that runs longer has become the browser. */
	enum { PATIENCE_MS = 1000, POLL_MS = 5 };
	AUTO_FREE char *not_an_option = xasprintf("%s%s", path[0] == '-' ? "./" : "", path);
	AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	pid_t pid;
	TRY(start_shell("exec ${BROWSER:-" DESKTOP_OPENER "} \"$1\" 2>&1", not_an_option, nothing, nothing, &pid));

	int status = 0;
	for (int waited = 0; waited < PATIENCE_MS && waitpid(pid, &status, WNOHANG) == 0; waited += POLL_MS)
		nanosleep(&(struct timespec){ .tv_nsec = POLL_MS * NS_PER_MS }, NULL);
	const char *opener = getenv("BROWSER");
	opener = opener && *opener ? opener : DESKTOP_OPENER;
	bool missing = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_FOUND;
	struct error *error = missing ? error_new("it is not installed") : check_status(status);
	return error_hint(error_wrap(error, "could not open %s with %s", path, opener),
			  "Set BROWSER to the program to use.");
}

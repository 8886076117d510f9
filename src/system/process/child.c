#include "system/process/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/alloc.h"

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it. */

enum { EXIT_NOT_RUN = 127 };

struct error *pipe_open(int *read_end, int *write_end)
{
	int ends[2];
	if (pipe(ends) != 0)
		return error_errno(errno, "cannot make a pipe");
	fcntl(*read_end = ends[0], F_SETFD, FD_CLOEXEC);
	fcntl(*write_end = ends[1], F_SETFD, FD_CLOEXEC);
	return NULL;
}

int child_fork(int (*function)(void *argument), void *argument, struct child *out)
{
	pid_t pid = fork();
	if (pid == 0)
		_exit(function(argument));
	*out = (struct child){ .pid = MAX(pid, 0) };
	return pid < 0 ? errno : 0;
}

static const int *source_of(const struct child_options *options, int stream)
{
	return stream == STDIN_FILENO ? options->input : stream == STDOUT_FILENO ? options->output : options->errors;
}

static void set_attributes(const struct child_options *options, posix_spawnattr_t *attributes)
{
	sigset_t signals;
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(attributes, &signals);
	sigaddset(&signals, SIGPIPE);
	if (options->has_own_group)
		sigaddset(&signals, SIGINT);
	posix_spawnattr_setsigdefault(attributes, &signals);
	posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						     (options->has_own_group ? POSIX_SPAWN_SETPGROUP : 0));
}

/* The usual way, since a fork takes time in proportion to dowse's memory, and D's system() may be called often. */
static int spawn(const struct child_options *options, struct child *out)
{
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	set_attributes(options, &attributes);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
		const int *source = source_of(options, stream);
		if (source && *source >= 0)
			posix_spawn_file_actions_adddup2(&actions, *source, stream);
		else if (source)
			posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
	}
	pid_t pid = 0;
	int code = posix_spawnp(&pid, options->path ?: options->argv[0], &actions, &attributes,
				(char *const *)options->argv, (char *const *)options->environment ?: environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	*out = (struct child){ .pid = code ? 0 : pid };
	return code;
}

/* What spawn() has posix_spawn() do. */
static bool prepare_fork(const struct child_options *options)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	if (options->has_own_group && (signal(SIGINT, SIG_DFL) == SIG_ERR || setpgid(0, 0) < 0))
		return false;
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
		const int *source = source_of(options, stream);
		if (!source)
			continue;
		int fd = *source >= 0 ? *source : open("/dev/null", O_RDWR | O_CLOEXEC);
		if (fd < 0 || dup2(fd, stream) < 0 || fcntl(stream, F_SETFD, 0) < 0)
			return false;
	}
	return true;
}

struct forked_exec {
	const struct child_options *options;
	int failure; /* Gets the errno, or is closed by the exec. */
};

static int exec_in_fork(void *argument)
{
	const struct forked_exec *exec = argument;
	if (prepare_fork(exec->options))
		exec->options->exec(exec->options);
	int code = errno;
	(void)!write(exec->failure, &code, sizeof(code));
	return EXIT_NOT_RUN;
}

static int fork_and_exec(const struct child_options *options, struct child *out)
{
	*out = (struct child){ 0 };
	AUTO_CLOSE int failure = -1;
	struct forked_exec exec = { .options = options, .failure = -1 };
	struct error *error = pipe_open(&failure, &exec.failure);
	int code = error ? error->code : child_fork(exec_in_fork, &exec, out);
	error_free(error);
	close_at_scope_end(&exec.failure);
	while (out->pid && read(failure, &code, sizeof(code)) < 0 && errno == EINTR)
		continue;
	if (code)
		child_wait(out);
	return code;
}

int child_start(const struct child_options *options, struct child *out)
{
	return options->exec ? fork_and_exec(options, out) : spawn(options, out);
}

/* One that is being traced also reports its stops. */
static void reap(struct child *child, int flags)
{
	int status = 0;
	pid_t found = waitpid(child->pid, &status, flags);
	if (found > 0 ? !WIFSTOPPED(status) : found < 0 && errno != EINTR)
		*child = (struct child){ .status = status };
}

bool child_has_ended(struct child *child)
{
	if (child->pid)
		reap(child, WNOHANG);
	return !child->pid;
}

int child_wait(struct child *child)
{
	while (child->pid)
		reap(child, 0);
	return child->status;
}

void child_kill(struct child *child)
{
	if (child->pid && kill(child->pid, SIGKILL) == 0)
		child_wait(child);
	child->pid = 0;
}

/* Waits for one of the signals. Gives its number if the child has not had it too, and otherwise 0. */
static int take_signal(const sigset_t *awaited)
{
#ifdef __linux__
	siginfo_t info;
	int number = sigwaitinfo(awaited, &info);
	return number > 0 && number != SIGCHLD && info.si_code != SI_KERNEL ? number : 0;
#else
	int number = 0;
	return sigwait(awaited, &number) == 0 && (number == SIGTERM || number == SIGHUP) ? number : 0;
#endif
}

/* macOS drops a signal that nothing would handle, even one that is blocked and waited for. */
static void on_child(UNUSED int number)
{
}

int child_run_in_foreground(const struct child_options *options, int *wait_status)
{
	static const int numbers[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGCHLD };
	sigset_t awaited;
	sigemptyset(&awaited);
	for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
		sigaddset(&awaited, numbers[i]);
	signal(SIGCHLD, on_child);
	sigprocmask(SIG_BLOCK, &awaited, NULL);

	struct child child;
	int code = child_start(options, &child);
	while (!child_has_ended(&child)) {
		int number = take_signal(&awaited);
		if (number)
			kill(child.pid, number);
	}
	*wait_status = child.status;
	return code;
}

struct error *child_status_error(int status)
{
	if (WIFSIGNALED(status))
		return error_new("it was killed by signal %d", WTERMSIG(status));
	return WEXITSTATUS(status) ? error_new("it exited with status %d", WEXITSTATUS(status)) : NULL;
}

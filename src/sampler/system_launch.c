/* Starting a program that stays stopped, after its exec, until a tool has attached. Portable. */
#include "sampler/system.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "system/process/invoker.h"
#include "system/process/launch.h"
#include "system/process/utility.h"

#ifdef __APPLE__

extern char **environ;

/* With POSIX_SPAWN_SETEXEC, posix_spawn() is an exec that takes flags. */
static void exec_stopped(const char *path, char *const *argv)
{
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETEXEC | POSIX_SPAWN_START_SUSPENDED);
	errno = posix_spawn(NULL, path, NULL, &attributes, argv, environ);
}

static bool leave_stopped(UNUSED pid_t pid)
{
	return true;
}

#else

#include <sys/ptrace.h>

static void exec_stopped(const char *path, char *const *argv)
{
	if (ptrace(PT_TRACE_ME, 0, NULL, 0) == 0)
		execv(path, argv);
}

/* The exec has stopped it for us. It must be free for another tracer, so that stop is swapped for an ordinary one. */
static bool leave_stopped(pid_t pid)
{
	caddr_t where_it_was = (caddr_t)1;
	int status = utility_wait(pid);
	return WIFSTOPPED(status) && ptrace(PT_DETACH, pid, where_it_was, SIGSTOP) == 0;
}

#endif

struct error *system_launch_stopped(const struct sampler_options *options, pid_t *out)
{
	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int failure = -1;
	AUTO_CLOSE int child_end = -1;
	TRY(launch_find_program(options->command[0], &path));
	TRY(pipe_open(&failure, &child_end));
	pid_t pid = fork();
	if (pid < 0)
		return error_errno(errno, "cannot start %s", path);
	int code = 0;
	if (pid == 0) {
		if (!options->as_invoking_user || invoker_become())
			exec_stopped(path, options->command);
		code = errno;
		_exit(write(child_end, &code, sizeof(code)) < 0 ? 126 : 127);
	}
	close(take_fd(&child_end));
	if (read(failure, &code, sizeof(code)) == sizeof(code)) {
		utility_wait(pid);
		return error_errno(code, "failed to execute %s", path);
	}
	if (!leave_stopped(pid))
		return error_new("%s ended before it could be sampled", path);
	*out = pid;
	return NULL;
}

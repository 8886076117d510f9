/* Starting a program that stays stopped, after its exec, until a tool has attached. Portable. */
#include "sampler/system.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "system/process/invoker.h"
#include "system/process/launch.h"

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
	int status = 0;
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return WIFSTOPPED(status) && ptrace(PT_DETACH, pid, where_it_was, SIGSTOP) == 0;
}

#endif

static void exec_command(const struct child_options *child)
{
	const struct invoker_account *user = child->context;
	for (size_t i = 0; user && i < user->variables.count; i++)
		putenv((char *)user->variables.items[i]);
	if (invoker_become(user))
		exec_stopped(child->path, (char *const *)child->argv);
}

struct error *system_launch_stopped(const struct sampler_options *options, struct child *out)
{
	AUTO_FREE char *path = NULL;
	TRY(launch_find_program(options->command[0], &path));
	AUTO(arena_deinit) struct arena arena = { 0 };
	const struct child_options command = { .argv = (const char *const *)options->command,
					       .path = path,
					       .exec = exec_command,
					       .context = options->as_invoking_user ? invoker_look_up(&arena) : NULL };
	struct child child;
	int code = child_start(&command, &child);
	if (code)
		return error_errno(code, "failed to execute %s", path);
	if (!leave_stopped(child.pid))
		return error_new("%s ended before it could be sampled", path);
	*out = child;
	return NULL;
}

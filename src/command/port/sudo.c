/* --root on macOS and FreeBSD. */
#ifndef __linux__

#include "command/cli/sudo.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "command/doctor/running.h"

extern char **environ;

/* mkstemp() gives the file to its owner alone. */
struct error *sudo_file_open(struct sudo_file *out)
{
	const char *folder = getenv("TMPDIR");
	AUTO_FREE char *path = xasprintf("%s/dowse-XXXXXX", folder && *folder ? folder : "/tmp");
	out->fd = mkstemp(path);
	if (out->fd < 0)
		return error_errno(errno, "cannot save the environment in %s", path);
	out->path = TAKE(path);
	return NULL;
}

void sudo_file_close(struct sudo_file *file)
{
	if (file->path)
		unlink(file->path);
	close_at_scope_end(&file->fd);
	free(file->path);
}

struct error *sudo_find_self(struct arena *arena, const char **out)
{
	struct running self;
	TRY(running_describe(arena, getpid(), &self));
	*out = self.path;
	return self.path ? NULL : error_new("the system does not say");
}

/* macOS drops a signal that nothing would handle, even one that is blocked and waited for. */
static void on_child(UNUSED int number)
{
}

struct error *sudo_run(char *const *argv, int *wait_status)
{
	static const int numbers[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGCHLD };
	sigset_t awaited, before;
	sigemptyset(&awaited);
	for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
		sigaddset(&awaited, numbers[i]);
	signal(SIGCHLD, on_child);
	sigprocmask(SIG_BLOCK, &awaited, &before);

	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &before);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	pid_t sudo;
	int code = posix_spawnp(&sudo, argv[0], NULL, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	if (code)
		return error_errno(code, "cannot run %s", argv[0]);
	for (int number; waitpid(sudo, wait_status, WNOHANG) == 0 && sigwait(&awaited, &number) == 0;) {
		if (number == SIGTERM || number == SIGHUP)
			kill(sudo, number);
	}
	return NULL;
}

void sudo_clear_environment(void)
{
	environ[0] = NULL;
}

#endif

#include "system/process/utility.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/file.h"

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it. */

enum { OUTPUT_MAX = 1 << 20 };

void words_append(struct arena *arena, struct string_list *list, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (words[i])
			ARENA_PUSH(arena, list, words[i]);
	}
	ARENA_PUSH(arena, list, NULL);
	list->count--;
}

/* A utility must be able to catch the signal that ends it, even where dowse was started with that one ignored. */
static void set_attributes(posix_spawnattr_t *attributes)
{
	sigset_t signals;
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(attributes, &signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGPIPE);
	posix_spawnattr_setsigdefault(attributes, &signals);
	posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

struct error *utility_spawn(const char *const *argv, int output, int errors, pid_t *out)
{
	static const char *const system_folders[] = { "/usr/bin", "/usr/sbin", "/sbin" };
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	set_attributes(&attributes);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

	int code = posix_spawnp(out, argv[0], &actions, &attributes, (char *const *)argv, environ);
	for (size_t i = 0; code == ENOENT && !strchr(argv[0], '/') && i < ARRAY_LEN(system_folders); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", system_folders[i], argv[0]);
		code = posix_spawn(out, path, &actions, &attributes, (char *const *)argv, environ);
	}
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code ? error_errno(code, "cannot run %s", argv[0]) : NULL;
}

int utility_wait(pid_t pid)
{
	int status = 0;
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return status;
}

struct error *pipe_open(int *read_end, int *write_end)
{
	int ends[2];
	if (pipe(ends) != 0)
		return error_errno(errno, "cannot make a pipe");
	fcntl(*read_end = ends[0], F_SETFD, FD_CLOEXEC);
	fcntl(*write_end = ends[1], F_SETFD, FD_CLOEXEC);
	return NULL;
}

struct error *utility_start(const char *const *argv, struct utility *out)
{
	AUTO_CLOSE int read_end = -1;
	AUTO_CLOSE int write_end = -1;
	TRY(pipe_open(&read_end, &write_end));
	TRY(utility_spawn(argv, write_end, write_end, &out->pid));
	out->output = take_fd(&read_end);
	return NULL;
}

struct error *utility_finish(struct utility *utility, struct buf *output)
{
	struct error *error = fd_read_all(utility->output, "a utility's output", OUTPUT_MAX, output);
	close(take_fd(&utility->output));
	int status = utility_wait(utility->pid);
	while (output->size && output->data[output->size - 1] == '\n')
		buf_resize(output, output->size - 1);
	if (error || status == 0)
		return error;
	if (output->size)
		return error_new("%s", output->data);
	return WIFSIGNALED(status) ? error_new("it was ended by signal %d", WTERMSIG(status))
				   : error_new("it exited with status %d", WEXITSTATUS(status));
}

struct error *utility_run(const char *const *argv, struct buf *output)
{
	struct utility utility;
	TRY(utility_start(argv, &utility));
	return utility_finish(&utility, output);
}

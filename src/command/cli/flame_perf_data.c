/* --perfdata: only perf knows every version of its own file, so `perf script` reads it for us. Portable. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "command/cli/flame_steps.h"
#include "profile/format/read.h"

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it. */

static struct error *start_perf(const struct flame_options *options, int output, pid_t *pid)
{
	const char *perf = getenv("PERF");
	/* --force, since a file recorded under sudo is not the user's own. */
	const char *words[8] = { perf && *perf ? perf : "perf", "script", "--force", "-i", options->perf_data };
	const char **next = words + 5;
	if (!options->sampling.inlines)
		*next++ = "--no-inline";
	if (options->sampling.lines)
		*next = "--fields=+srcline";
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	int code = posix_spawnp(pid, words[0], &actions, NULL, (char *const *)words, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (code == 0)
		return NULL;
	return error_hint(error_errno(code, "--perfdata cannot run %s", words[0]),
			  "Install it (Debian's package is linux-perf), or set PERF to its path.");
}

struct error *flame_read_perf_data(const struct flame_options *options, struct sampling_result *result)
{
	if (access(options->perf_data, R_OK) < 0)
		return error_errno(errno, "cannot read %s", options->perf_data);
	int ends[2];
	if (pipe(ends) < 0)
		return error_errno(errno, "cannot read %s", options->perf_data);
	AUTO_CLOSE int from_perf = ends[0];
	AUTO_CLOSE int perf_output = ends[1];
	fcntl(from_perf, F_SETFD, FD_CLOEXEC);
	pid_t pid;
	TRY(start_perf(options, perf_output, &pid));
	close(take_fd(&perf_output));

	struct read_options reading = { .format = &format_perf,
					.event = options->event,
					.notices = options->sampling.notices };
	struct error *error = profile_read_fd(from_perf, "the output of perf script", &reading, result->profile);
	close(take_fd(&from_perf));
	int status = 0;
	waitpid(pid, &status, 0);
	/* If our reading failed first, perf has only died of the closed pipe. */
	if (status == 0 || (error && WIFSIGNALED(status)))
		return error;
	error_free(error);
	return error_new("perf script could not read %s", options->perf_data);
}

/* --perfdata: only perf knows every version of its own file, so `perf script` reads it for us. Portable. */
#include <errno.h>
#include <sys/wait.h>

#include "command/cli/flame_steps.h"
#include "profile/format/read.h"
#include "system/process/child.h"

static struct error *start_perf(const struct flame_options *options, int output, struct child *out)
{
	const char *perf = getenv("PERF");
	/* --force, since a file recorded under sudo is not the user's own. */
	const char *words[8] = { perf && *perf ? perf : "perf", "script", "--force", "-i", options->perf_data };
	const char **next = words + 5;
	if (!options->sampling.inlines)
		*next++ = "--no-inline";
	if (options->sampling.lines)
		*next = "--fields=+srcline";
	int code = child_start(&(struct child_options){ .argv = words, .output = &output }, out);
	if (code == 0)
		return NULL;
	return error_hint(error_errno(code, "--perfdata cannot run %s", words[0]),
			  "Install it (Debian's package is linux-perf), or set PERF to its path.");
}

struct error *flame_read_perf_data(const struct flame_options *options, struct sampling_result *result)
{
	if (access(options->perf_data, R_OK) < 0)
		return error_errno(errno, "cannot read %s", options->perf_data);
	AUTO_CLOSE int from_perf = -1;
	AUTO_CLOSE int perf_output = -1;
	TRY(pipe_open(&from_perf, &perf_output));
	struct child perf;
	TRY(start_perf(options, perf_output, &perf));
	close(take_fd(&perf_output));

	struct read_options reading = { .format = &format_perf,
					.event = options->event,
					.notices = options->sampling.notices };
	struct error *error = profile_read_fd(from_perf, "the output of perf script", &reading, result->profile);
	close(take_fd(&from_perf));
	int status = child_wait(&perf);
	/* If our reading failed first, perf has only died of the closed pipe. */
	if (status == 0 || (error && WIFSIGNALED(status)))
		return error;
	error_free(error);
	return error_new("perf script could not read %s", options->perf_data);
}

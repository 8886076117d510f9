/* The last words of `dowse flame`: what was recorded, or why nothing was. Portable. */
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "command/cli/flame_steps.h"
#include "profile/render/amount.h"
#include "system/process/launch.h"

static bool is_setuid(const char *program)
{
	AUTO_FREE char *path = NULL;
	error_free(launch_find_program(program, &path));
	struct stat status;
	return path && stat(path, &status) == 0 && (status.st_mode & (S_ISUID | S_ISGID));
}

struct error *flame_explain_no_samples(const struct sampler_options *options, const struct sampling_result *result)
{
	double seconds = (double)result->elapsed_ns / NS_PER_SECOND;
	if (result->lost)
		return error_new("no samples: all %" PRIu64 " were lost", result->lost);
	if (options->mode == SAMPLE_PROBE)
		return error_new("no samples: %s never fired", options->probe);
	if (options->command && is_setuid(options->command[0])) {
		return error_hint(
			error_new("no samples: the kernel stops sampling when it runs a setuid or setgid program"),
			"Start %s first, and then use --root -p PID.", options->command[0]);
	}
	if (options->mode == SAMPLE_OFF_CPU)
		return error_new("no samples: no thread waited in those %.3f s", seconds);
	if (options->command && result->command_ended && seconds * options->frequency < 20) {
		return error_hint(error_new("no samples: %s ended after %.3f s", options->command[0], seconds),
				  "Give it more work, or sample more often with -F.");
	}
	return error_hint(error_new("no samples: too little time was spent on a CPU%s in those %.3f s",
				    result->misses_kernel ? " outside the kernel" : "", seconds),
			  "To see where it waits, use --off-cpu or --wall.");
}

void flame_summarize(const struct flame_options *options, const struct sampling_result *result)
{
	struct notices *notices = options->sampling.notices;
	AUTO_BUF struct buf line = { 0 };
	amount_add_summary(&line, measure_of(result->profile, &options->output.render), result->profile);
	if (result->elapsed_ns)
		buf_printf(&line, " over %.2f s", (double)result->elapsed_ns / NS_PER_SECOND);
	if (!options->perf_data)
		buf_printf(&line, ", %" PRIu64 " lost, %" PRIu64 " cut", result->lost, result->cut);
	if (result->misses_kernel)
		buf_puts(&line, "; time in the kernel is left out (--root includes it)");
	notice(notices, result->lost ? NOTICE_WARNING : NOTICE_INFO, "%s", line.data);
}

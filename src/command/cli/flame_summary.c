/* The last words of `dowse flame`: what was recorded, or why nothing was. Portable. */
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "command/cli/flame_steps.h"
#include "profile/render/amount.h"
#include "system/process/launch.h"

/* Percentages of the CPU time. Below the first, the unsampled time is explained; below the second, as a warning. */
enum { GOOD_SHARE = 90, POOR_SHARE = 50 };
/* Less unsampled time than so many periods is not worth a word. */
enum { FEW_PERIODS = 20 };

#define SETUID_CAUSE "the kernel stops sampling when it runs a setuid or setgid program"
#define SETUID_REMEDY "Start %s first, and then use --root -p PID."

/* Only a sampler that follows each thread is shaken off. */
static bool is_lost_at_setuid(const struct sampler_options *options, const struct sampling_result *result)
{
	if (!options->command || !result->misses_short_threads)
		return false;
	AUTO_FREE char *path = NULL;
	error_free(launch_find_program(options->command[0], &path));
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
	if (options->mode == SAMPLE_ASYNC)
		return error_new("no samples: no task was seen in those %.3f s", seconds);
	if (is_lost_at_setuid(options, result)) {
		return error_hint(error_new("no samples: " SETUID_CAUSE), SETUID_REMEDY, options->command[0]);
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

static void add_cause(struct buf *out, const struct sampler_options *options, const struct sampling_result *result,
		      double unsampled_periods)
{
	if (is_lost_at_setuid(options, result)) {
		buf_printf(out, ": " SETUID_CAUSE ". " SETUID_REMEDY, options->command[0]);
	} else if ((double)result->lost > unsampled_periods / 2) {
		buf_puts(out, ", mostly because samples were lost. Sample less often, with -F.");
	} else if (result->misses_short_threads) {
		buf_printf(out, ". This sampler misses %sthreads and processes that end within %.3g ms of CPU time. %s",
			   result->misses_kernel ? "time in the kernel, and " : "", 1000.0 / options->frequency,
			   "BPF catches them: use --root, without --sampler.");
	}
}

static void explain_unsampled(const struct sampler_options *options, const struct sampling_result *result,
			      double samples, double periods)
{
	const double share = percent_of(samples, periods);
	if (samples && (share >= GOOD_SHARE || periods - samples < FEW_PERIODS))
		return;
	AUTO_BUF struct buf text = { 0 };
	if (!result->misses_short_threads)
		buf_printf(&text, "%.0f%% of the CPU time has no samples", 100 - share);
	else if (samples)
		buf_printf(&text, "%.0f%% of the CPU time is [unsampled]", 100 - share);
	else
		buf_puts(&text, "no samples: all of the CPU time is [unsampled]");
	add_cause(&text, options, result, periods - samples);
	notice(options->notices, share < POOR_SHARE ? NOTICE_WARNING : NOTICE_INFO, "%s", text.data);
}

void flame_summarize(const struct flame_options *options, const struct sampling_result *result)
{
	const struct sampler_options *sampling = &options->sampling;
	const double cpu_seconds = (double)result->cpu_ns / NS_PER_SECOND, periods = cpu_seconds * sampling->frequency;
	const double samples = (double)profile_totals(result->profile).count;
	const bool has_share = result->cpu_ns && sampling->mode == SAMPLE_ON_CPU;
	AUTO_BUF struct buf line = { 0 };
	if (has_share)
		amount_add(&line, (struct measure){ .unit = UNIT_SAMPLES, .name = "samples" }, samples);
	else
		amount_add_summary(&line, measure_of(result->profile, &options->output.render), result->profile);
	if (result->elapsed_ns)
		buf_printf(&line, " over %.2f s", (double)result->elapsed_ns / NS_PER_SECOND);
	if (result->cpu_ns)
		buf_printf(&line, "; %.2f s of CPU", cpu_seconds);
	if (has_share)
		buf_printf(&line, ", %.0f%% sampled", MIN(percent_of(samples, periods), 100));
	if (!options->perf_data)
		buf_printf(&line, "%c %" PRIu64 " lost, %" PRIu64 " cut", result->cpu_ns ? ';' : ',', result->lost,
			   result->cut);
	notice(sampling->notices, result->lost ? NOTICE_WARNING : NOTICE_INFO, "%s", line.data);
	if (has_share)
		explain_unsampled(sampling, result, samples, periods);
}

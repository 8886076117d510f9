/* The sampler of macOS: Xcode's `xctrace record`, and then `xctrace export`. It needs no root. Portable. */
#include <fcntl.h>

#include "base/clock.h"
#include "profile/format/read.h"
#include "sampler/system.h"
#include "system/process/apple.h"
#include "system/process/utility.h"

static const char table[] = "/trace-toc/run[@number=\"1\"]/data/table[@schema=\"time-profile\"]";

static const char *trace_path(struct system_run *run)
{
	return arena_printf(&run->arena, "%s/run.trace", run->folder);
}

static struct error *prepare(struct system_run *run, struct string_list *words)
{
	AUTO_BUF struct buf xctrace = { 0 };
	TRY(apple_find_xctrace(&xctrace));
	/* `notifyutil -1` ends when the notification has been posted once. */
	const char *notification = arena_printf(&run->arena, "dowse.recording.%d", getpid());
	TRY(utility_spawn(UTILITY_WORDS("notifyutil", "-1", notification), CHILD_NOWHERE, CHILD_NOWHERE,
			  &run->listener));

	WORDS_APPEND(&run->arena, words, arena_strdup(&run->arena, xctrace.data), "record", "--template",
		     "Time Profiler", "--output", trace_path(run), "--no-prompt", "--notify-tracing-started",
		     notification);
	if (run->pids.count)
		WORDS_APPEND(&run->arena, words, "--attach", arena_printf(&run->arena, "%d", run->pids.items[0]));
	else
		WORDS_APPEND(&run->arena, words, "--all-processes");
	return NULL;
}

static bool is_recording(struct system_run *run)
{
	return child_has_ended(&run->listener);
}

static struct error *export(struct system_run *run)
{
	AUTO_BUF struct buf xctrace = { 0 };
	AUTO_BUF struct buf said = { 0 };
	TRY(apple_find_xctrace(&xctrace));
	const char *xml = arena_printf(&run->arena, "%s/run.xml", run->folder);
	TRY(error_wrap(utility_run(UTILITY_WORDS(xctrace.data, "export", "--input", trace_path(run), "--xpath", table,
						 "--output", xml),
				   &said),
		       "xctrace export failed"));

	struct read_options reading = { .format = &format_xctrace,
					.count_samples = true,
					.notices = run->options->notices };
	TRY(error_wrap(profile_read_path(xml, &reading, run->result->profile), "what xctrace exported"));
	run->result->profile->period_ns = NS_PER_MS;
	return NULL;
}

static struct error *check(const struct sampler_options *options)
{
	if (options->mode != SAMPLE_ON_CPU)
		return error_new("it sees only time on the CPU");
	if (options->pids.count > 1 && !options->all)
		return error_new("it attaches to only one process");
	if (options->frequency != DEFAULT_FREQUENCY && options->frequency != NS_PER_SECOND / NS_PER_MS)
		return error_new("it samples once a millisecond, so it takes no -F");
	AUTO_BUF struct buf xctrace = { 0 };
	return apple_find_xctrace(&xctrace);
}

static struct error *record(const struct sampler_options *options, struct sampling_result *result)
{
	static const struct system_driver driver = { "xctrace", prepare, is_recording, export };
	return system_record(&driver, options, result);
}

const struct sampler sampler_xctrace = { "xctrace", "xctrace", check, record };

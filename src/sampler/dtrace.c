/* The sampler of FreeBSD, and of a Mac without Xcode: the system's dtrace, which walks frame pointers. Portable. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/format/read.h"
#include "sampler/system.h"
#include "system/process/apple.h"
#include "system/process/utility.h"

/* Each distinct stack takes this many words of the kernel's buffer, however shallow it is. */
enum { DEPTH_MAX = 512 };

/* The reader of DTrace's output passes over lines that start with the name of a tool. */
#define GREETING "dowse: recording"

const char *dtrace_program(void)
{
	const char *chosen = getenv("DTRACE");
	return chosen && *chosen ? chosen : "dtrace";
}

/* One frame more than may be kept, which tells a stack that was cut from one that just fits. */
static unsigned frames_asked(const struct sampler_options *options)
{
	return MIN(options->max_depth, DEPTH_MAX) + 1;
}

static const char *script_for(struct system_run *run)
{
	AUTO_BUF struct buf script = { 0 };
	buf_printf(&script, "BEGIN { printf(\"" GREETING "\\n\"); } profile-%u /", run->options->frequency);
	VEC_FOR (pid, &run->pids)
		buf_printf(&script, run->options->no_children ? "%spid == %d" : "%sprogenyof(%d)",
			   pid == run->pids.items ? "" : " || ", *pid);
	if (run->pids.count == 0)
		buf_puts(&script, "pid != 0 && execname != \"idle\"");
	buf_printf(&script, "/ { @[execname, ustack(%u)] = count(); }", frames_asked(run->options));
	return arena_strdup(&run->arena, script.data);
}

static struct error *prepare(struct system_run *run, struct string_list *words)
{
	if (run->result->profile->keep & KEEP_ORDER)
		return error_usage("dtrace counts stacks without their times, so it cannot make a --flamechart");
	/* Whatever has started dowse may have set the x86 preference, under which dtrace cannot work. */
	if (apple_has_arm_cpu())
		WORDS_APPEND(&run->arena, words, "arch", "-arm64");
	WORDS_APPEND(&run->arena, words, dtrace_program(), "-q", "-x", "aggsize=16m", "-x", "aggrate=10hz", "-n",
		     script_for(run));
	/* With -p it holds on to a process's symbols, and ends when the last process does. */
	VEC_FOR (pid, &run->pids)
		WORDS_APPEND(&run->arena, words, "-p", arena_printf(&run->arena, "%d", *pid));
	return NULL;
}

static off_t output_size(const struct system_run *run)
{
	struct stat status;
	return stat(run->output, &status) == 0 ? status.st_size : 0;
}

static bool is_recording(struct system_run *run)
{
	return output_size(run) > 0;
}

/* dtrace reports "N aggregation drops on CPU C", "N errors on CPU C", and each other walk that has failed. */
static void count_losses(struct system_run *run)
{
	FILE *messages = fopen(run->messages, "r");
	if (!messages)
		return;
	AUTO_FREE char *line = NULL;
	for (size_t room = 0; getline(&line, &room, messages) > 0;) {
		const char *colon = strstr(line, ": ");
		if (strstr(line, "error on enabled probe"))
			run->result->lost++;
		else if (colon && strstr(colon, " on CPU "))
			run->result->lost += strtoull(colon + 1, NULL, 10);
		notice(run->options->notices, NOTICE_DETAIL, "%.*s", (int)strcspn(line, "\n"), line);
	}
	fclose(messages);
}

/* The first frame of each stack is the process's name. In one that was cut, the mark replaces the extra frame. */
static void add_stacks(struct system_run *run, const struct profile *counted)
{
	struct profile *profile = run->result->profile;
	AUTO_VEC struct index_list frames = { 0 };
	for (uint32_t leaf = 0; leaf < counted->nodes.count; leaf++) {
		double count = counted->nodes.items[leaf].weight;
		if (count == 0)
			continue;
		profile_stack(counted, leaf, &frames);
		bool is_cut = frames.count > frames_asked(run->options);
		uint32_t node = PROFILE_ROOT;
		for (size_t i = 0; i < frames.count; i++) {
			struct frame frame = is_cut && i == 1 ? (struct frame){ .name = "[truncated]" }
							      : counted->frames.items[frames.items[i]];
			node = profile_child(profile, node, profile_frame(profile, &frame));
		}
		profile_add(profile, node, &(struct profile_sample){ .weight = count, .count = count });
		run->result->cut += is_cut ? count : 0;
	}
}

static struct error *read_stacks(struct system_run *run)
{
	/* With no samples, it prints only a few blank lines more. */
	enum { BLANK_LINES_MAX = 4 };
	count_losses(run);
	if (output_size(run) <= (off_t)sizeof(GREETING) + BLANK_LINES_MAX)
		return NULL;
	AUTO_PROFILE struct profile counted;
	profile_init(&counted, KEEP_TREE);
	struct read_options reading = { .format = &format_dtrace, .notices = run->options->notices };
	TRY(error_wrap(profile_read_path(run->output, &reading, &counted), "what dtrace printed"));
	add_stacks(run, &counted);
	run->result->profile->period_ns = NS_PER_SECOND / run->options->frequency;
	return NULL;
}

/* Only dtrace itself can tell whether it may run. */
static struct error *check(const struct sampler_options *options)
{
	return options->mode == SAMPLE_ON_CPU ? NULL : error_new("it sees only time on the CPU");
}

static struct error *record(const struct sampler_options *options, struct sampling_result *result)
{
	static const struct system_driver driver = { "dtrace", prepare, is_recording, read_stacks };
	return system_record(&driver, options, result);
}

const struct sampler sampler_dtrace = { "dtrace", "dtrace", check, record };

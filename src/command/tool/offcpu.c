/* `dowse offcpu`: the recording of `dowse flame --off-cpu`, with a text report in place of the picture. */
#include <errno.h>

#include "base/file.h"
#include "base/text.h"
#include "command/cli/flame_steps.h"
#include "command/tool/invocation.h"
#include "command/tool/offcpu_report.h"
#include "profile/fold.h"
#include "trace/output/printer.h"

enum { DEFAULT_TOP = 10 };

struct offcpu_flags {
	struct tool_flags common;
	bool wakers;
};

static const struct option_spec specs[] = {
	TOP_SPEC,
	{ "wakers", 0, option_flag, offsetof(struct offcpu_flags, wakers), NULL,
	  "Add the stack that ended each blocked wait" },
	ALL_SPEC,
	{ 0 },
};

static struct error *check(struct invocation *invocation)
{
	if (invocation->shows_script)
		return error_hint(
			error_usage("offcpu runs on the sampler of `dowse flame --off-cpu`, and has no D script"),
			"docs/waits.md has a script to start from.");
	invocation->options.ustackframes = DEFAULT_MAX_DEPTH;
	VEC_FOR (setting, &invocation->settings) {
		if (!text_starts_with(*setting, "oformat=") && !text_starts_with(*setting, "ustackframes="))
			return error_usage(
				"offcpu runs no D script, so -x takes only oformat and ustackframes, not '%s'",
				*setting);
		TRY(d_options_assign(&invocation->options, *setting));
	}
	if (!printer_has_format(invocation->options.oformat))
		return error_usage("a tool's profile is chosen with -o or --format, not with oformat");
	return NULL;
}

static struct error *print_report(const struct invocation *invocation, const struct profile *whole,
				  struct notices *notices)
{
	struct transforms transforms = invocation->output.transforms;
	transforms.keeps_threads = true;
	AUTO_PROFILE struct profile shown = { 0 };
	TRY(profile_transform(whole, &transforms, IDENTITY_EXACT, &shown));
	transforms_warn_of_absent_roots(&transforms, whole, notices);
	AUTO(wait_report_deinit)
	struct wait_report report = { .profile = &shown,
				      .top = invocation->flags->top ?: DEFAULT_TOP,
				      .lines = invocation->output.lines,
				      .shows_inlined = invocation->output.lines || transforms.hide_runtime };
	wait_report_gather(&report);

	AUTO_BUF struct buf text = { 0 };
	const char *oformat = invocation->options.oformat;
	if (text_equal(oformat, "text"))
		wait_report_add_text(&report, &text);
	else
		wait_report_add_json(&report, text_ends_with(oformat, "pretty"), &text);
	if (!profile_totals(whole).weight)
		notice(notices, NOTICE_INFO, "no thread waited while tracing");
	else if (!report.stacks.count)
		notice(notices, NOTICE_WARNING, "%s left no stacks", transforms_name_filters(&transforms));
	struct error *error = fd_write_all(STDOUT_FILENO, "stdout", text.data, text.size);
	if (error && error->code == EPIPE)
		error_free(TAKE(error)); /* That reader wants no more. */
	return error;
}

static struct error *record_and_report(struct console *console, const struct invocation *invocation,
				       const struct flame_options *options, int *status)
{
	AUTO_PROFILE struct profile profile;
	profile_init(&profile, KEEP_ADDRESSES | (options->output.thread_ids ? KEEP_THREAD_IDS : 0));
	AUTO(fold_free) struct recording_sink *fold = fold_new(&profile, &(struct fold_options){ .offsets = true });
	struct sampling_result result = { .sinks = fold, .profile = &profile };
	TRY(flame_record(console, options, &result, status));
	TRY(print_report(invocation, &profile, &console->notices));
	flame_summarize(options, &result);
	return NULL;
}

static struct error *run(struct console *console, struct invocation *invocation, int *status)
{
	const struct offcpu_flags *flags = CONTAINER_OF(invocation->flags, struct offcpu_flags, common);
	const struct output_options *output = &invocation->output;
	pid_t pid = (pid_t)invocation->pid;
	struct flame_options options = {
		.sampling = { .command = invocation->command,
			      .pids = { .items = &pid, .count = pid != 0 },
			      .all = flags->common.all,
			      .as_invoking_user = !invocation->root.as_root,
			      .mode = SAMPLE_OFF_CPU,
			      .wakers = flags->wakers,
			      .frequency = DEFAULT_FREQUENCY,
			      .max_depth = invocation->options.ustackframes,
			      .duration_ns = invocation->duration_ns,
			      .inlines = (flags->common.has_profile || invocation->edits_stacks) &&
					 !output->transforms.no_inline,
			      .lines = output->lines,
			      .notices = &console->notices },
		.directory = invocation->folder,
		.output = *output,
		.sampler = sampler_bpf.name,
	};
	options.output.render.title = output->render.title ?: "dowse offcpu";
	return flags->common.has_profile ? flame_record_and_draw(console, &options, "offcpu.svg", status)
					 : record_and_report(console, invocation, &options, status);
}

const struct tool tool_offcpu = {
	.name = "offcpu",
	.summary = "Show where a program and its children wait, and for how long.",
	.stacks = "ns",
	.specs = specs,
	.flags_size = sizeof(struct offcpu_flags),
	.check = check,
	.run = run,
};

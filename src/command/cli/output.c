#include "command/cli/output.h"

#include <errno.h>
#include <signal.h>

#include "base/text.h"
#include "command/cli/helper.h"
#include "profile/format/destination.h"

static bool is_stream(const char *path)
{
	return text_equal(path, "-") || text_starts_with(path, "/dev/") || text_starts_with(path, "/proc/self/fd/");
}

static struct error *choose_format(struct output *output, const char *default_path)
{
	const struct output_options *options = output->options;
	if (options->format)
		return format_for_writing(options->format, &output->format);
	const char *path = options->path ? options->path : default_path;
	output->format = format_of_path(path);
	if (!output->format && is_stream(path))
		output->format = &format_folded;
	/* flamegraph-rs writes its picture under any name. */
	if (!output->format && !strchr(path_basename(path), '.'))
		output->format = format_of_path(default_path);
	if (output->format)
		return NULL;
	return error_hint(error_usage("the name %s does not tell which format to write", path),
			  "End it in .svg, .html, .folded, .pb.gz or .speedscope.json, or add --format.");
}

static char *choose_path(const struct output *output, const char *default_path)
{
	if (output->options->path)
		return xstrdup(output->options->path);
	if (output->format->for_terminal || text_equal(default_path, "-"))
		return xstrdup("-");
	const char *name = path_basename(default_path);
	int stem_length = name - default_path + strcspn(name, ".");
	return xasprintf("%.*s%s", stem_length, default_path, output->format->endings[0]);
}

static bool is_gzip(const struct output *output)
{
	return output->format->is_compressed || text_ends_with(output->path, ".gz");
}

struct error *output_open(struct output *output, const struct output_options *options, const char *default_path,
			  struct notices *notices)
{
	*output = (struct output){ .options = options, .notices = notices };
	TRY(transforms_check(&options->transforms));
	TRY(render_check_options(&options->render));
	if (options->render.flamechart && options->transforms.reverse)
		return error_usage("--flamechart and --reverse cannot be used together");
	TRY(choose_format(output, default_path));
	output->path = choose_path(output, default_path);
	TRY(destination_open(output->path, &output->destination));
	if (options->open && !destination_is_file(output->destination))
		return error_usage("--open needs a file to open; name one with -o");
	if (is_gzip(output) && destination_is_terminal(output->destination))
		return error_usage("%s is binary, and stdout is a terminal; name a file with -o",
				   output->format->title);
	return NULL;
}

void output_deinit(struct output *output)
{
	destination_close(output->destination);
	free(output->path);
	*output = (struct output){ 0 };
}

static enum frame_identity identity_for(const struct output *output)
{
	if (output->format->keeps_lines && !output->options->post_process)
		return IDENTITY_EXACT;
	return output->options->lines ? IDENTITY_LINE : IDENTITY_FUNCTION;
}

unsigned output_keep(const struct output *output)
{
	return output->format->keep | (output->options->render.flamechart ? KEEP_ORDER : 0) |
	       (identity_for(output) == IDENTITY_FUNCTION ? KEEP_NAMES_ONLY : 0);
}

/* The profile so far: the caller's own, until a step makes another. */
struct draft {
	const struct profile *profile;
	struct profile owned;
};

static void draft_deinit(struct draft *draft)
{
	profile_deinit(&draft->owned);
}

static void draft_replace(struct draft *draft, struct profile *next)
{
	profile_deinit(&draft->owned);
	*draft = (struct draft){ .profile = &draft->owned, .owned = *next };
	*next = (struct profile){ 0 };
}

static struct error *transform(struct draft *draft, const struct transforms *transforms, enum frame_identity identity)
{
	if (transforms_are_idle(draft->profile, transforms, identity))
		return NULL;
	struct profile next;
	TRY(profile_transform(draft->profile, transforms, identity, &next));
	if (next.nodes.count == 1 && draft->profile->nodes.count > 1 &&
	    (transforms->focus.count || transforms->ignore.count)) {
		profile_deinit(&next);
		return error_new("%s left no stacks", !transforms->ignore.count ? "--focus"
						      : transforms->focus.count ? "--focus and --ignore"
										: "--ignore");
	}
	draft_replace(draft, &next);
	return NULL;
}

static void warn_of_absent_roots(const struct output *output, const struct profile *profile)
{
	VEC_FOR (name, &output->options->transforms.skip_after) {
		bool is_there = false;
		VEC_FOR (frame, &profile->frames)
			is_there |= text_equal(frame->name, *name);
		if (!is_there)
			notice(output->notices, NOTICE_WARNING, "--skip-after: no function has the whole name '%s'",
			       *name);
	}
}

static struct error *prepare(const struct output *output, struct draft *draft)
{
	const struct output_options *options = output->options;
	if (!options->post_process)
		return transform(draft, &options->transforms, identity_for(output));

	/* As with flamegraph-rs, the filter sees stacks from the root, even if they are to be drawn reversed. */
	struct transforms forwards = options->transforms;
	forwards.reverse = false;
	TRY(transform(draft, &forwards, identity_for(output)));
	AUTO_PROFILE struct profile filtered;
	profile_init(&filtered, draft->profile->keep);
	TRY(error_wrap(helper_filter(options->post_process, draft->profile, output->notices, &filtered),
		       "--post-process '%s'", options->post_process));
	draft_replace(draft, &filtered);
	return transform(draft, &(struct transforms){ .reverse = options->transforms.reverse }, IDENTITY_EXACT);
}

static struct error *write_document(const struct output *output, const struct profile *profile)
{
	int fd;
	TRY(destination_begin(output->destination, &fd));
	const char *name = text_equal(output->path, "-") ? "stdout" : output->path;
	/* Passing `ulimit -f` is then an error like a full disk, and leaves no temporary file. */
	void (*old_action)(int) = signal(SIGXFSZ, SIG_IGN);
	struct error *error =
		format_write(output->format, profile, &output->options->render, fd, name, is_gzip(output));
	signal(SIGXFSZ, old_action);
	return error ? error : destination_commit(output->destination);
}

static struct error *keep_unfiltered(const struct output *output, const struct profile *profile, struct error *cause)
{
	AUTO_FREE char *path =
		xasprintf("%s.unfiltered.folded", destination_is_file(output->destination) ? output->path : "dowse");
	AUTO(output_deinit) struct output raw = { output->options, output->notices, &format_folded, xstrdup(path) };
	struct error *error = destination_open(path, &raw.destination);
	if (!error)
		error = write_document(&raw, profile);
	if (!error)
		cause = error_hint(cause, "The stacks are kept in %s, for `dowse convert`.", path);
	notice_error(output->notices, error);
	return cause;
}

struct error *output_write(struct output *output, const struct profile *profile)
{
	if (profile->is_diff && !output->format->shows_diffs)
		return error_hint(error_new("the %s format cannot hold a comparison", output->format->name),
				  "Write svg, html, folded, top or tree.");
	AUTO(draft_deinit) struct draft draft = { .profile = profile };
	warn_of_absent_roots(output, profile);
	struct error *error = prepare(output, &draft);
	if (error)
		return output->is_recording ? keep_unfiltered(output, profile, error) : error;
	error = write_document(output, draft.profile);
	if (error && error->code != EPIPE)
		return error;
	error_free(error); /* A reader that has left wants no more. */
	if (destination_is_file(output->destination))
		notice(output->notices, NOTICE_INFO, "wrote %s", output->path);
	if (output->options->open)
		notice_error(output->notices, helper_open(output->path));
	return NULL;
}

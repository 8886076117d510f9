#include "command/cli/output.h"

#include <errno.h>
#include <signal.h>

#include "base/text.h"
#include "command/cli/helper.h"
#include "profile/fold.h"
#include "profile/format/destination.h"

static bool is_stream(const char *path)
{
	return text_equal(path, "-") || text_starts_with(path, "/dev/") || text_starts_with(path, "/proc/self/fd/");
}

static struct error *choose_format(const struct output_options *options, const char *path, const char *default_path,
				   const struct format **out)
{
	*out = format_of_path(path);
	if (options->format && (!*out || options->paths.count < 2))
		return format_for_writing(options->format, out);
	if (!*out && is_stream(path))
		*out = &format_folded;
	/* flamegraph-rs writes its picture under any name. */
	if (!*out && !strchr(path_basename(path), '.'))
		*out = format_of_path(default_path);
	if (*out)
		return NULL;
	return error_hint(error_usage("the name %s does not tell which format to write", path),
			  "End it in .svg, .html, .dowse, .folded, .pb.gz or .speedscope.json, or add --format.");
}

static char *make_path(const struct format *format, const char *default_path)
{
	if (format->for_terminal || text_equal(default_path, "-"))
		return xstrdup("-");
	const char *name = path_basename(default_path);
	int stem_length = name - default_path + strcspn(name, ".");
	return xasprintf("%.*s%s", stem_length, default_path, format->endings[0]);
}

static bool is_gzip(const struct output_file *file)
{
	return file->format->is_compressed || text_ends_with(file->path, ".gz");
}

/* `path` is NULL if there was no -o. */
static struct error *add_file(struct output *output, const char *path, const char *default_path)
{
	const struct format *format;
	TRY(choose_format(output->options, path ?: default_path, default_path, &format));
	struct output_file *file = VEC_PUSH(
		&output->files, { .format = format, .path = path ? xstrdup(path) : make_path(format, default_path) });
	TRY(destination_open(file->path, &file->destination));
	if (format->is_recording && is_gzip(file))
		return error_usage("a recording is compressed already; leave .gz off %s", file->path);
	if ((is_gzip(file) || format->is_recording) && destination_is_terminal(file->destination))
		return error_usage("%s is binary, and stdout is a terminal; name a file with -o", format->title);
	for (const struct output_file *other = output->files.items; other < file; other++) {
		if (destination_is_same(other->destination, file->destination))
			return error_usage("-o %s and -o %s are the same file", other->path, file->path);
	}
	return NULL;
}

static struct error *check_format_is_used(const struct output *output)
{
	const struct format *format;
	TRY(format_for_writing(output->options->format, &format));
	VEC_FOR (file, &output->files) {
		if (file->format == format)
			return NULL;
	}
	return error_hint(error_usage("none of the files would be written as %s", format->name),
			  "With several files, each one's ending picks its format. Add -o - for stdout, or -o FILE%s.",
			  format->endings[0]);
}

/* The first picture, or else the first file; NULL if there are only streams. */
static const struct output_file *file_to_open(const struct output *output)
{
	const struct output_file *first = NULL;
	VEC_FOR (file, &output->files) {
		if (!destination_is_file(file->destination) || file->format->is_recording)
			continue;
		if (file->format->render && !file->format->for_terminal)
			return file;
		first = first ?: file;
	}
	return first;
}

/* A recording holds everything, so on its own it would drop these without a word. */
static struct error *check_filters_are_used(const struct output *output)
{
	const struct output_options *options = output->options;
	const struct transforms *transforms = &options->transforms;
	VEC_FOR (file, &output->files) {
		if (!file->format->is_recording)
			return NULL;
	}
	if (!options->post_process && !transforms->focus.count && !transforms->ignore.count &&
	    !transforms->skip_after.count && !transforms->factor && !transforms->no_threads &&
	    !transforms->hide_runtime && !transforms->fold_recursion && !transforms->reverse)
		return NULL;
	return error_hint(error_usage("a recording keeps every stack whole, so it takes no filters"),
			  "Give them to `dowse convert %s`, or add another -o.", output->files.items[0].path);
}

struct error *output_open(struct output *output, const struct output_options *options, const char *default_path,
			  struct notices *notices)
{
	*output = (struct output){ .options = options, .notices = notices, .render = options->render };
	TRY(transforms_check(&options->transforms));
	TRY(render_check_options(&options->render));
	if (options->render.flamechart && options->transforms.reverse)
		return error_usage("--flamechart and --reverse cannot be used together");
	if (!options->paths.count)
		TRY(add_file(output, NULL, default_path));
	VEC_FOR (path, &options->paths)
		TRY(add_file(output, *path, default_path));
	TRY(check_filters_are_used(output));
	if (options->open && !file_to_open(output))
		return error_usage("--open needs a file to open; name one with -o");
	return options->format ? check_format_is_used(output) : NULL;
}

static void file_deinit(struct output_file *file)
{
	if (file->saver)
		saver_deinit(file->saver);
	free(file->saver);
	destination_close(file->destination);
	free(file->path);
}

void output_deinit(struct output *output)
{
	VEC_FOR (file, &output->files)
		file_deinit(file);
	vec_deinit(&output->files);
	fold_free(&output->fold);
	*output = (struct output){ 0 };
}

static enum frame_identity identity_for(const struct output_options *options, const struct format *format)
{
	if (format->keeps_lines && !options->post_process)
		return IDENTITY_EXACT;
	return options->lines ? IDENTITY_LINE : IDENTITY_FUNCTION;
}

unsigned output_keep(const struct output *output)
{
	const struct output_options *options = output->options;
	unsigned keep = options->thread_ids ? KEEP_THREAD_IDS : 0;
	bool names_only = true;
	VEC_FOR (file, &output->files) {
		keep |= file->format->keep | (options->render.flamechart && file->format->shows_order ? KEEP_ORDER : 0);
		names_only &= identity_for(options, file->format) == IDENTITY_FUNCTION;
	}
	return names_only ? (keep & ~KEEP_ADDRESSES) | KEEP_NAMES_ONLY : keep;
}

bool output_uses_stdout(const struct output *output)
{
	VEC_FOR (file, &output->files) {
		if (text_equal(file->path, "-"))
			return true;
	}
	return false;
}

static const char *name_of(const struct output_file *file)
{
	return text_equal(file->path, "-") ? "stdout" : file->path;
}

struct recording_sink *output_sinks(struct output *output, struct profile *profile)
{
	struct recording_sink *sinks = output->fold = fold_new(profile, &(struct fold_options){ 0 });
	VEC_FOR (file, &output->files) {
		if (!file->format->is_recording)
			continue;
		file->saver = NEW(struct saver);
		saver_init(file->saver, file->destination, name_of(file), output->notices);
		file->saver->sink.next = sinks;
		sinks = &file->saver->sink;
	}
	return sinks;
}

struct error *output_refuse_recording(const struct output *output, const char *source)
{
	VEC_FOR (file, &output->files) {
		if (file->format->is_recording)
			return error_hint(
				error_usage(
					"%s cannot write a recording to %s: only dowse's own samplers and tools can",
					source, name_of(file)),
				"To keep a profile with its modules and lines, write pprof (.pb.gz).");
	}
	return NULL;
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
		return error_new("%s left no stacks", transforms_name_filters(transforms));
	}
	draft_replace(draft, &next);
	return NULL;
}

/* As with flamegraph-rs, the filter sees stacks from the root, even if they are to be drawn reversed. */
static struct error *post_process(const struct output *output, struct draft *draft)
{
	const struct output_options *options = output->options;
	struct transforms forwards = options->transforms;
	forwards.reverse = false;
	TRY(transform(draft, &forwards, identity_for(options, &format_folded)));
	AUTO_PROFILE struct profile filtered;
	profile_init(&filtered, draft->profile->keep);
	TRY(error_wrap(helper_filter(options->post_process, draft->profile, output->notices, &filtered),
		       "--post-process '%s'", options->post_process));
	draft_replace(draft, &filtered);
	return NULL;
}

static struct error *prepare(const struct output_options *options, const struct format *format, struct draft *draft)
{
	struct transforms transforms = options->transforms;
	if (options->post_process)
		transforms = (struct transforms){ .reverse = transforms.reverse };
	transforms.no_order = !format->shows_order;
	return transform(draft, &transforms, options->post_process ? IDENTITY_EXACT : identity_for(options, format));
}

static struct error *write_document(const struct output *output, const struct output_file *file,
				    const struct profile *profile)
{
	int fd;
	TRY(destination_begin(file->destination, &fd));
	/* Passing `ulimit -f` is then an error like a full disk, and leaves no temporary file. */
	void (*old_action)(int) = signal(SIGXFSZ, SIG_IGN);
	struct error *error = format_write(file->format, profile, &output->render, fd, name_of(file), is_gzip(file));
	signal(SIGXFSZ, old_action);
	return error ? error : destination_commit(file->destination);
}

static struct error *keep_unfiltered(const struct output *output, const struct profile *profile, struct error *cause)
{
	if (!output->is_recording)
		return cause;
	const struct output_file *first = &output->files.items[0];
	AUTO(file_deinit)
	struct output_file raw = {
		.format = &format_folded,
		.path = xasprintf("%s.unfiltered.folded",
				  destination_is_file(first->destination) ? first->path : "dowse"),
	};
	struct error *error = destination_open(raw.path, &raw.destination);
	if (!error)
		error = write_document(output, &raw, profile);
	if (!error)
		cause = error_hint(cause, "The stacks are kept in %s, for `dowse convert`.", raw.path);
	notice_error(output->notices, error);
	return cause;
}

static struct error *write_file(const struct output *output, const struct output_file *file,
				const struct profile *profile)
{
	if (profile->is_diff && !file->format->shows_diffs)
		return error_hint(error_new("the %s format cannot hold a comparison", file->format->name),
				  "Write svg, html, folded, top or tree.");
	/* With other files to write, a reader that has left must not end dowse. */
	void (*old_action)(int) = signal(SIGPIPE, SIG_IGN);
	struct error *error = file->saver ? saver_finish(file->saver) : write_document(output, file, profile);
	signal(SIGPIPE, old_action);
	if (error && error->code != EPIPE)
		return error;
	error_free(error); /* That reader wants no more. */
	if (destination_is_file(file->destination))
		notice(output->notices, NOTICE_INFO, "wrote %s", file->path);
	if (output->options->open && file == file_to_open(output))
		notice_error(output->notices, helper_open(file->path));
	return NULL;
}

/* Only the last of several failures is returned, and the user hears of the others at once. */
static void note_failure(const struct output *output, struct error *failure, struct error **last)
{
	if (failure) {
		notice_error(output->notices, *last);
		*last = failure;
	}
}

struct error *output_write(struct output *output, const struct profile *profile)
{
	struct error *last_failure = NULL;
	VEC_FOR (file, &output->files) {
		if (file->saver)
			note_failure(output, write_file(output, file, profile), &last_failure);
	}
	output->render.title = output->render.title ?: profile->title;
	transforms_warn_of_absent_roots(&output->options->transforms, profile, output->notices);
	AUTO(draft_deinit) struct draft common = { .profile = profile };
	struct error *error = output->options->post_process ? post_process(output, &common) : NULL;
	for (size_t i = 0; !error && i < output->files.count; i++) {
		const struct output_file *file = &output->files.items[i];
		if (file->saver)
			continue;
		AUTO(draft_deinit) struct draft draft = { .profile = common.profile };
		error = prepare(output->options, file->format, &draft);
		if (!error)
			note_failure(output, write_file(output, file, draft.profile), &last_failure);
	}
	note_failure(output, error ? keep_unfiltered(output, profile, error) : NULL, &last_failure);
	return last_failure;
}

#include "profile/format/format.h"

#include <strings.h>

#include "base/text.h"
#include "profile/format/sink.h"
#include "profile/render/options.h"
#include "record/recording.h"

static const struct format format_svg = {
	.name = "svg",
	.title = "an SVG flame graph",
	.endings = { ".svg" },
	.render = render_svg,
	.shows_order = true,
	.shows_diffs = true,
};

static const struct format format_html = {
	.name = "html",
	.title = "the HTML viewer",
	.endings = { ".html", ".htm" },
	.render = render_html,
	.keep = KEEP_STRIP,
	.shows_order = true,
	.shows_diffs = true,
};

static const struct format format_top = {
	.name = "top",
	.title = "a list of functions",
	.endings = { ".top" },
	.render = render_top,
	.shows_diffs = true,
	.for_terminal = true,
};

static const struct format format_tree = {
	.name = "tree",
	.title = "a call tree",
	.endings = { ".tree" },
	.render = render_tree,
	.shows_diffs = true,
	.for_terminal = true,
};

/* Formats with a firm signature come first, and folded text, which almost anything resembles, comes last. */
const struct format *const formats[] = {
	&format_svg,	    &format_html,	 &format_dowse,	 &format_pprof,	   &format_xctrace,
	&format_speedscope, &format_instruments, &format_sample, &format_bpftrace, &format_perf,
	&format_dtrace,	    &format_folded,	 &format_top,	 &format_tree,	   NULL,
};

static bool is_able(const struct format *format, bool reading)
{
	return reading ? format->read != NULL : format->write || format->render || format->is_recording;
}

void format_list_names(bool readable, struct buf *out)
{
	const char *separator = "";
	for (const struct format *const *format = formats; *format; format++) {
		if (is_able(*format, readable)) {
			buf_printf(out, "%s%s", separator, (*format)->name);
			separator = ", ";
		}
	}
}

static struct error *find_format(const char *name, bool reading, const struct format **out)
{
	struct suggestion suggestion = { .name = name };
	for (const struct format *const *format = formats; *format; format++) {
		if (!is_able(*format, reading))
			continue;
		if (strcasecmp((*format)->name, name) == 0) {
			*out = *format;
			return NULL;
		}
		suggestion_offer(&suggestion, (*format)->name);
	}
	const char *verb = reading ? "read" : "write";
	if (suggestion.best)
		return error_usage("cannot %s the format '%s'; did you mean '%s'?", verb, name, suggestion.best);
	AUTO_BUF struct buf names = { 0 };
	format_list_names(reading, &names);
	return error_usage("cannot %s the format '%s'; the choices are %s", verb, name, names.data);
}

struct error *format_for_reading(const char *name, const struct format **out)
{
	return find_format(name, true, out);
}

struct error *format_for_writing(const char *name, const struct format **out)
{
	return find_format(name, false, out);
}

static bool has_ending(const char *path, size_t length, const char *ending)
{
	return length >= strlen(ending) && strncasecmp(path + length - strlen(ending), ending, strlen(ending)) == 0;
}

const struct format *format_of_path(const char *path)
{
	size_t length = strlen(path);
	size_t inner_length = has_ending(path, length, ".gz") ? length - strlen(".gz") : length;
	for (const struct format *const *format = formats; *format; format++) {
		for (size_t i = 0; i < ARRAY_LEN((*format)->endings) && (*format)->endings[i]; i++) {
			const char *ending = (*format)->endings[i];
			if (has_ending(path, length, ending) || has_ending(path, inner_length, ending))
				return *format;
		}
	}
	return NULL;
}

/* In the headings, which are the first thing that a reader sees. */
static struct render_options mark_losses(const struct profile *profile, struct render_options options,
					 struct arena *arena)
{
	if (!profile->losses)
		return options;
	options.title = arena_printf(arena, "%s (incomplete)", render_options_resolve(&options).title);
	options.subtitle = arena_printf(arena, INCOMPLETE_MARK "%s%s%s", profile->losses, options.subtitle ? ". " : "",
					options.subtitle ?: "");
	return options;
}

struct error *format_write(const struct format *format, const struct profile *profile,
			   const struct render_options *options, int fd, const char *name, bool compress)
{
	AUTO(sink_deinit) struct sink sink;
	sink_init(&sink, fd, name, compress || format->is_compressed);
	AUTO(arena_deinit) struct arena arena = { 0 };
	const struct render_options marked = mark_losses(profile, *options, &arena);
	TRY(format->render ? format->render(profile, &marked, &sink.text) : format->write(profile, &marked, &sink));
	return sink_finish(&sink);
}

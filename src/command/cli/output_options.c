/* The options of flamegraph-rs and flamegraph.pl keep their names and meanings here. */
#include "command/cli/output.h"

#include <strings.h>

#include "base/text.h"

#define FIELD(name) offsetof(struct output_options, name)

void output_options_init(struct output_options *options)
{
	*options = (struct output_options){ 0 };
}

static struct error *set_min_width(const struct option_value *value, bool is_percent)
{
	struct render_options *render = value->field;
	bool has_sign = text_ends_with(value->text, "%");
	AUTO_FREE char *number = xstrndup(value->text, strlen(value->text) - has_sign);
	render->has_min_width = true;
	render->min_width_is_percent = is_percent || has_sign;
	return option_number(&(struct option_value){ .text = number, .field = &render->min_width });
}

static struct error *set_min_percent(const struct option_value *value)
{
	return set_min_width(value, true);
}

static struct error *set_min_pixels(const struct option_value *value)
{
	return set_min_width(value, false);
}

static struct error *set_palette_file(const struct option_value *value)
{
	*(const char **)value->field = value->text ? value->text : "palette.map";
	return NULL;
}

static struct error *set_factor(const struct option_value *value)
{
	TRY(option_number(value));
	double factor = *(double *)value->field;
	return factor >= 1e-12 && factor <= 1e12 ? NULL : error_usage("'%s' is not from 1e-12 to 1e12", value->text);
}

static struct error *check_encoding(const struct option_value *value)
{
	bool is_utf8 = strcasecmp(value->text, "utf-8") == 0 || strcasecmp(value->text, "utf8") == 0;
	return is_utf8 ? NULL : error_usage("pictures are always UTF-8, not '%s'", value->text);
}

const struct option_spec output_file_specs[] = {
	{ "output", 'o', option_list, FIELD(paths), "FILE",
	  "Where to write; - is stdout. The ending picks the format: .svg, .html, .dowse, .folded, .pb.gz or "
	  ".speedscope.json. May be repeated" },
	{ "format", 0, option_text, FIELD(format), "FORMAT",
	  "svg, html, dowse, folded, pprof, speedscope, top or tree" },
	{ "open", 0, option_flag, FIELD(open), NULL, "Open the result in a browser" },
	{ "post-process", 0, option_text, FIELD(post_process), "COMMAND",
	  "Filter the stacks through a shell command, as folded text" },
	{ "limit", 0, option_unsigned, FIELD(render.limit), "N", "List only the first N functions in top" },
	{ 0 },
};

const struct option_spec output_stack_specs[] = {
	{ "focus", 0, option_list, FIELD(transforms.focus), "REGEX",
	  "Keep only the stacks that have a matching frame. May be repeated" },
	{ "ignore", 0, option_list, FIELD(transforms.ignore), "REGEX",
	  "Drop the stacks that have a matching frame. May be repeated" },
	{ "skip-after", 0, option_list, FIELD(transforms.skip_after), "FUNCTION",
	  "Start stacks at this function, dropping its callers. May be repeated" },
	{ "hide-runtime", 0, option_flag, FIELD(transforms.hide_runtime), NULL,
	  "Hide the frames of Rust's std and executors that only lead to the program's code" },
	{ "fold-recursion", 0, option_flag, FIELD(transforms.fold_recursion), NULL, "Show recursive calls once" },
	{ "no-inline", 0, option_flag, FIELD(transforms.no_inline), NULL, "Count inlined functions as their callers" },
	{ "no-threads", 0, option_flag, FIELD(transforms.no_threads), NULL, "Drop thread names, merging all threads" },
	{ "tid", 0, option_flag, FIELD(thread_ids), NULL, "Add ids to thread names, which keeps namesakes apart" },
	{ "lines", 0, option_flag, FIELD(lines), NULL, "Keep the source lines of a function apart" },
	{ "reverse", 0, option_flag, FIELD(transforms.reverse), NULL,
	  "Reverse the stacks, so that leaves merge first" },
	{ "factor", 0, set_factor, FIELD(transforms.factor), "NUMBER", "Multiply every weight" },
	{ "flamechart", 0, option_flag, FIELD(render.flamechart), NULL, "Keep samples in time order" },
	{ 0 },
};

const struct option_spec output_picture_specs[] = {
	{ "title", 0, option_text, FIELD(render.title), "TEXT", "The heading" },
	{ "subtitle", 0, option_text, FIELD(render.subtitle), "TEXT", "A second heading" },
	{ "notes", 0, option_text, FIELD(render.notes), "TEXT", "Notes to keep in the file" },
	{ "inverted", 'i', option_flag, FIELD(render.inverted), NULL, "Put the root at the top" },
	{ "image-width|width", 0, option_unsigned, FIELD(render.width), "PIXELS", "The width [that of the window]" },
	{ "height", 0, option_unsigned, FIELD(render.frame_height), "PIXELS", "The height of a frame" },
	{ "min-width", 0, set_min_percent, FIELD(render), "PERCENT", "Leave out narrower frames" },
	{ "minwidth", 0, set_min_pixels, FIELD(render), "PIXELS", "The same, in pixels unless it ends in %" },
	{ "palette|colors|color", 0, option_text, FIELD(render.palette), "NAME",
	  "The colours, such as hot, mem, io, rust, java, js, red, green or blue" },
	{ "bgcolors|bgcolor", 0, option_text, FIELD(render.background), "COLOUR",
	  "The background: yellow, blue, green, grey or #rrggbb" },
	{ "search-color", 0, option_text, FIELD(render.search_color), "COLOUR", "The colour of matches: #rrggbb" },
	{ "deterministic", 0, option_clear, FIELD(render.random), NULL,
	  "Give a function the same colour in every graph, which is the default" },
	{ "hash", 0, option_flag, FIELD(render.hash), NULL, "Give like colours to names that start alike" },
	{ "random", 0, option_flag, FIELD(render.random), NULL, "Pick colours at random" },
	{ "cp", 0, set_palette_file, FIELD(render.palette_file), "[FILE]", "Take colours from a file [palette.map]" },
	{ "negate", 0, option_flag, FIELD(render.negate), NULL, "Swap red and blue in a comparison" },
	{ "fonttype", 0, option_text, FIELD(render.font_type), "FONT", "The font" },
	{ "fontsize", 0, option_number, FIELD(render.font_size), "PIXELS", "The size of the font" },
	{ "fontwidth", 0, option_number, FIELD(render.font_width), "RATIO", "A character's mean width, over the size" },
	{ "countname", 0, option_text, FIELD(render.count_name), "TEXT", "What to call the counts [their unit]" },
	{ "nametype", 0, option_text, FIELD(render.name_type), "TEXT", "The label before a name [Function:]" },
	{ "nameattr", 0, option_text, FIELD(render.attribute_file), "FILE",
	  "Take links and other attributes of frames from a file" },
	{ "encoding", 0, check_encoding, 0, "UTF-8", NULL },
	{ "total", 0, option_number, FIELD(render.total), "NUMBER", "The count that fills the width" },
	{ 0 },
};

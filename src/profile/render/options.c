#include "profile/render/options.h"

#include "profile/render/color.h"
#include "profile/render/name_file.h"

enum { DEFAULT_WIDTH = 1200 };

struct render_options render_options_resolve(const struct render_options *options)
{
	struct render_options full = *options;
	full.title = options->title
			     ?: options->flamechart ? "Flame Chart"
			: options->inverted	    ? "Icicle Graph"
						    : "Flame Graph";
	full.name_type = options->name_type ?: "Function:";
	full.font_type = options->font_type ?: "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif";
	full.font_size = options->font_size ?: 12;
	full.font_width = options->font_width ?: 0.59;
	full.frame_height = options->frame_height ?: (unsigned)(full.font_size * 1.5);
	full.width = options->width ?: DEFAULT_WIDTH;
	if (!options->has_min_width)
		full.min_width = 0.01;
	else if (!options->min_width_is_percent)
		full.min_width = 100 * options->min_width / full.width;
	full.has_min_width = full.min_width_is_percent = true;
	return full;
}

static struct error *check_range(const char *what, double value, double least, double most)
{
	if (value >= least && value <= most)
		return NULL;
	return error_usage("the %s must be from %g to %g, not %g", what, least, most, value);
}

struct error *render_check_options(const struct render_options *options)
{
	struct render_options full = render_options_resolve(options);
	TRY(check_range("image width", full.width, 100, 100000));
	TRY(check_range("font size", full.font_size, 2, 200));
	TRY(check_range("font width", full.font_width, 0.1, 10));
	TRY(check_range("frame height", full.frame_height, 2, 1000));
	TRY(check_range("minimum width, as a percentage,", full.min_width, 0, 100));
	TRY(check_range("total", full.total, 0, 1e300));

	AUTO(painter_deinit) struct painter painter = { 0 };
	AUTO(attribute_table_deinit) struct attribute_table attributes = { 0 };
	TRY(painter_init(&painter, options));
	return attribute_table_read(&attributes, options->attribute_file);
}

/* Pictures of a profile: a flame graph, the interactive viewer, and two listings for the terminal. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct profile;

/* A zeroed struct asks for the defaults, and so does each zeroed field. */
struct render_options {
	const char *title;
	const char *subtitle;
	const char *notes;

	const char *palette;	    /* --palette, --colors: see render_check_options(). */
	const char *background;	    /* --bgcolors: yellow, blue, green, grey or #rrggbb. */
	const char *search_color;   /* --search-color: #rrggbb. */
	const char *palette_file;   /* --cp: lines of NAME->rgb(R,G,B) fix those colours. It need not exist. */
	const char *attribute_file; /* --nameattr: lines of NAME, then tab-separated KEY=VALUE. */
	bool hash;		    /* --hash: names that start alike get like colours. */
	bool random; /* --random. Otherwise a colour depends on the name alone, as --deterministic asks. */
	bool negate; /* --negate: in a comparison, growth is blue and shrinkage red. */

	bool inverted;	 /* --inverted: the root is at the top. */
	bool flamechart; /* --flamechart: time runs left to right, and only neighbours merge. */

	unsigned width;	       /* --image-width, --width, in pixels. By default the picture fills the window. */
	unsigned frame_height; /* --height, in pixels. */
	const char *font_type; /* --fonttype */
	double font_size;      /* --fontsize, in pixels. */
	double font_width;     /* --fontwidth: the mean width of a character, as a share of the font size. */

	/* Narrower frames are left out. --minwidth is in pixels unless it ends in %; --min-width is a percentage. */
	bool has_min_width;
	bool min_width_is_percent;
	double min_width;

	const char *count_name; /* --countname: replaces the profile's own unit. */
	const char *name_type;	/* --nametype: the label before a name, "Function:" by default. */
	double total;		/* --total: the count that stands for the full width. */

	unsigned limit; /* The most functions that render_top() lists. By default, all. */
	bool is_brief; /* Leave out the line of totals that heads a listing, and functions with no cost of their own. */
};

/* A usage error for a palette, colour or size that cannot be drawn. Call it before the profile is recorded. */
MUST_USE struct error *render_check_options(const struct render_options *options);

/* Each adds a whole document to `out`. */
MUST_USE struct error *render_svg(const struct profile *profile, const struct render_options *options, struct buf *out);
MUST_USE struct error *render_html(const struct profile *profile, const struct render_options *options,
				   struct buf *out);
/* Functions by their own cost. */
MUST_USE struct error *render_top(const struct profile *profile, const struct render_options *options, struct buf *out);
/* The call tree, heaviest first; callees under `min_width` (by default 0.5%) are summed in one line. */
MUST_USE struct error *render_tree(const struct profile *profile, const struct render_options *options,
				   struct buf *out);

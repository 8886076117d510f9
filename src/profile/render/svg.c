/*
 * The flame graph as an SVG. It is a finished picture without its script, as it is shown in a README: labels are
 * already cut to fit, and the controls exist only once viewer/svg.js has made them.
 */
#include <math.h>

#include "base/text.h"
#include "profile/render/amount.h"
#include "profile/render/color.h"
#include "profile/render/label.h"
#include "profile/render/layout.h"
#include "profile/render/markup.h"
#include "profile/render/name_file.h"
#include "profile/render/options.h"

enum { MARGIN = 12, LABEL_PADDING = 4 };

struct picture {
	const struct profile *profile;
	struct render_options options;
	bool fills_window;
	bool is_diff;
	struct measure measure;
	struct painter painter;
	struct attribute_table attributes;

	struct box_list boxes;
	double total; /* The weight that the full width stands for. */
	uint32_t rows;
	double header_height;
	double footer_height;
	double height;
};

static void picture_deinit(struct picture *picture)
{
	painter_deinit(&picture->painter);
	attribute_table_deinit(&picture->attributes);
	vec_deinit(&picture->boxes);
}

static struct error *lay_out(struct picture *picture)
{
	const struct render_options *options = &picture->options;
	double weight = profile_totals(picture->profile).weight;
	if (options->total && options->total < weight)
		return error_usage("--total %.15g is less than the profile's own total, %.15g", options->total, weight);
	picture->total = options->total ?: weight;
	double least = MIN(picture->total * options->min_width / 100, weight);
	if (options->flamechart && picture->profile->order.count) {
		layout_chart(picture->profile, least, &picture->boxes);
	} else {
		layout_graph(picture->profile, least, &picture->boxes);
		picture->is_diff = picture->profile->is_diff;
	}

	VEC_FOR (box, &picture->boxes)
		picture->rows = MAX(picture->rows, box->depth + 1);
	picture->header_height = ceil(options->font_size * (options->subtitle ? 5.25 : 3.75));
	picture->footer_height = ceil(options->font_size * 2.75);
	picture->height =
		picture->header_height + (double)picture->rows * options->frame_height + picture->footer_height;
	return NULL;
}

/* As "%.15g" does, which is slow. Most weights are whole. */
static void add_weight(struct buf *out, double weight)
{
	buf_putc(out, ' ');
	if (weight >= 0 && !signbit(weight) && weight < 1e15 && weight == floor(weight))
		buf_add_decimal(out, (uint64_t)weight);
	else
		buf_printf(out, "%.15g", weight);
}

/* Adds nothing for a NULL value. */
static void add_attribute(struct buf *out, const char *name, const char *value)
{
	if (!value)
		return;
	buf_printf(out, " %s=\"", name);
	markup_add_text(out, value);
	buf_putc(out, '"');
}

/* Adds nothing for NULL text. */
static void add_element(struct buf *out, const char *name, const char *attributes, const char *text)
{
	if (!text)
		return;
	buf_printf(out, "<%s%s>", name, attributes);
	markup_add_text(out, text);
	buf_printf(out, "</%s>", name);
}

static void add_prologue(const struct picture *picture, struct buf *out)
{
	const struct render_options *options = &picture->options;
	const struct painter *painter = &picture->painter;
	buf_printf(out,
		   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		   "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%.0f\" viewBox=\"0 0 %u %.0f\""
		   " font-size=\"%g\" class=\"%s\" style=\"--match:#%06x;--top:#%06x;--bottom:#%06x\"",
		   options->width, picture->height, options->width, picture->height, options->font_size,
		   color_is_dark(painter->background[0]) ? "dark" : "light", painter->match, painter->background[0],
		   painter->background[1]);
	add_attribute(out, "font-family", options->font_type);
	buf_puts(out, ">\n");
	add_element(out, "desc", " id=\"notes\"", options->notes);
	buf_puts(out, "<style>\n");
	markup_add_file(out, "svg.css");
	buf_printf(out,
		   "</style>\n<linearGradient id=\"paper\" x2=\"0\" y2=\"1\"><stop stop-color=\"#%06x\"/>"
		   "<stop offset=\"1\" stop-color=\"#%06x\"/></linearGradient>\n"
		   "<rect width=\"100%%\" height=\"100%%\" fill=\"url(#paper)\"/>\n",
		   painter->background[0], painter->background[1]);
}

static void add_description(const struct picture *picture, const struct box *box, struct buf *out)
{
	label_add_marked(out, &picture->profile->frames.items[box->frame]);
	buf_puts(out, " (");
	amount_add(out, picture->measure, box->weight);
	buf_printf(out, ", %.2f%%", percent_of(box->weight, picture->total));
	if (picture->is_diff) {
		buf_puts(out, "; was ");
		amount_add(out, picture->measure, box->before);
		buf_puts(out, ", ");
		amount_add_change(out, box->before, box->weight);
	}
	buf_putc(out, ')');
}

static void add_shape(const struct picture *picture, const struct box *box, struct buf *out)
{
	const struct render_options *options = &picture->options;
	const struct frame *frame = &picture->profile->frames.items[box->frame];
	double x = percent_of(box->start, picture->total);
	double width = percent_of(box->weight, picture->total);
	double y = (double)(options->inverted ? box->depth : picture->rows - 1 - box->depth) * options->frame_height;
	uint32_t color = picture->is_diff ? painter_change_color(&picture->painter, box->before, box->weight)
					  : painter_color(&picture->painter, frame);
	buf_printf(out, "<rect x=\"%.4f%%\" y=\"%.0f\" width=\"%.4f%%\" height=\"%u\" rx=\"2\" fill=\"#%06x\"/>", x, y,
		   width, options->frame_height - 1, color);

	double room = fmax(0, width / 100 * (options->width - 2 * MARGIN) - LABEL_PADDING);
	AUTO_BUF struct buf label = { 0 };
	label_add_fitted(&label, frame, (size_t)(room / (options->font_size * options->font_width)));
	if (label.size) {
		double baseline = y + (options->frame_height - 1) / 2.0 + 0.35 * options->font_size;
		AUTO_FREE char *place = xasprintf(" x=\"%.4f%%\" dx=\"%d\" y=\"%.1f\"", x, LABEL_PADDING, baseline);
		add_element(out, "text", place, label.data);
	}
}

static void add_box(const struct picture *picture, const struct box *box, struct buf *out)
{
	static const struct name_attributes none = { 0 };
	const struct frame *frame = &picture->profile->frames.items[box->frame];
	const struct name_attributes *given = table_get(&picture->attributes.by_name, frame->name) ?: &none;
	const char *element = given->href ? "a" : "g";
	buf_printf(out, "<%s data-box=\"%u %u", element, box->frame, box->depth);
	add_weight(out, box->start);
	add_weight(out, box->weight);
	buf_putc(out, '"');
	add_attribute(out, "href", given->href);
	add_attribute(out, "target", given->href ? given->target ?: "_top" : NULL);
	add_attribute(out, "id", given->id);
	add_attribute(out, "class", given->class);
	add_attribute(out, "font-style", frame->kind == FRAME_INLINED ? "italic" : NULL);
	buf_putc(out, '>');

	AUTO_BUF struct buf description = { 0 };
	add_description(picture, box, &description);
	add_element(out, "title", "", given->title ?: description.data);
	add_shape(picture, box, out);
	buf_printf(out, "</%s>\n", element);
}

static void add_caption(struct buf *out, const char *id, double baseline, const char *text)
{
	AUTO_FREE char *attributes = xasprintf(" id=\"%s\" x=\"%d\" y=\"%.1f\"", id, MARGIN, baseline);
	add_element(out, "text", attributes, text);
}

/* Each band has a backdrop, which is seen when the script holds the band in view over a tall graph. */
static void add_bands(const struct picture *picture, struct buf *out)
{
	const struct render_options *options = &picture->options;
	buf_printf(out, "<g id=\"header\"><rect width=\"100%%\" height=\"%.0f\" fill=\"none\"/>",
		   picture->header_height);
	add_caption(out, "title", options->font_size * 2.3, options->title);
	add_caption(out, "subtitle", options->font_size * 3.9, options->subtitle);

	double top = picture->height - picture->footer_height;
	AUTO_BUF struct buf summary = { 0 };
	amount_add_summary(&summary, picture->measure, picture->profile);
	if (picture->is_diff)
		buf_puts(&summary, options->negate ? ". Blue grew, red shrank." : ". Red grew, blue shrank.");
	buf_printf(out, "</g>\n<g id=\"footer\"><rect y=\"%.0f\" width=\"100%%\" height=\"%.0f\" fill=\"none\"/>", top,
		   picture->footer_height);
	add_caption(out, "details", top + options->font_size * 1.7, summary.data);
	buf_puts(out, "</g>\n");
}

/* What the script needs to know: see SvgSettings in viewer/svg.js. */
static void add_settings(const struct picture *picture, struct buf *out)
{
	const struct profile *profile = picture->profile;
	AUTO_BUF struct buf json = { 0 };
	buf_printf(&json, "{\"total\":%.15g,\"fillsWindow\":%s,\"inverted\":%s,\"nameType\":", picture->total,
		   picture->fills_window ? "true" : "false", picture->options.inverted ? "true" : "false");
	markup_add_json(&json, picture->options.name_type);
	buf_puts(&json, ",\"names\":{");
	AUTO_FREE bool *named = xcalloc(profile->frames.count, sizeof(*named));
	VEC_FOR (box, &picture->boxes) {
		if (named[box->frame])
			continue;
		named[box->frame] = true;
		buf_printf(&json, "%s\"%u\":[", box == picture->boxes.items ? "" : ",", box->frame);
		markup_add_names(&json, &profile->frames.items[box->frame]);
		buf_putc(&json, ']');
	}
	buf_puts(&json, "}}");
	add_element(out, "metadata", " id=\"settings\"", json.data);
}

struct error *render_svg(const struct profile *profile, const struct render_options *options, struct buf *out)
{
	AUTO(picture_deinit)
	struct picture picture = {
		.profile = profile,
		.options = render_options_resolve(options),
		.fills_window = !options->width,
		.measure = measure_of(profile, options),
	};
	TRY(painter_init(&picture.painter, options));
	TRY(attribute_table_read(&picture.attributes, options->attribute_file));
	TRY(lay_out(&picture));

	add_prologue(&picture, out);
	buf_printf(out, "<svg id=\"frames\" x=\"%d\" y=\"%.0f\" width=\"%u\">\n", MARGIN, picture.header_height,
		   picture.options.width - 2 * MARGIN);
	VEC_FOR (box, &picture.boxes)
		add_box(&picture, box, out);
	buf_puts(out, "</svg>\n");
	add_bands(&picture, out);
	add_settings(&picture, out);
	buf_puts(out, "\n<script><![CDATA[\n");
	markup_add_script(out, "svg.js");
	buf_puts(out, "]]></script>\n</svg>\n");
	return NULL;
}

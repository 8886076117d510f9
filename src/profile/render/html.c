/* The viewer as one HTML file: the page, its style, the profile as JSON (ProfileData in viewer/data.js), the script. */
#include <math.h>

#include "base/text.h"
#include "profile/render/amount.h"
#include "profile/render/color.h"
#include "profile/render/label.h"
#include "profile/render/layout.h"
#include "profile/render/markup.h"
#include "profile/render/options.h"
#include "profile/strip.h"

/* Adds to a list of JSON numbers. There may be millions, and nearly all are whole, so those avoid printf(). */
static void push_number(struct buf *list, double number)
{
	if (list->size)
		buf_putc(list, ',');
	if (number >= 0 && number < 0x1p53 && number == floor(number))
		buf_add_decimal(list, (uint64_t)number);
	else
		buf_printf(list, "%.17g", isfinite(number) ? number : 0);
}

/* Adds the list as a member of the JSON object, and frees it. */
static void add_list(struct buf *out, const char *key, struct buf *list)
{
	buf_printf(out, ",\n\"%s\":[", key);
	buf_puts(out, buf_text(list));
	buf_putc(out, ']');
	buf_deinit(list);
}

static void add_string(struct buf *out, const char *key, const char *text)
{
	buf_printf(out, ",\n\"%s\":", key);
	markup_add_json(out, text);
}

static void add_settings(const struct profile *profile, const struct render_options *options,
			 const struct painter *painter, struct buf *out)
{
	struct render_options full = render_options_resolve(options);
	struct measure measure = measure_of(profile, options);
	AUTO_BUF struct buf summary = { 0 };
	amount_add_summary(&summary, measure, profile);
	buf_printf(out, "\"isDiff\":%s,\"inverted\":%s,\"fontSize\":%g,\"rowHeight\":%u",
		   profile->is_diff ? "true" : "false", options->inverted ? "true" : "false", full.font_size,
		   full.frame_height);
	buf_printf(out, ",\"hasWaits\":%s", profile->has_waits ? "true" : "false");
	buf_printf(out, ",\"matchColor\":%u,\"changeColors\":[%u,%u,%u]", painter->match,
		   painter_change_color(painter, 1, 0), painter_change_color(painter, 1, 1),
		   painter_change_color(painter, 0, 1));
	add_string(out, "title", full.title);
	add_string(out, "subtitle", options->subtitle);
	add_string(out, "notes", options->notes);
	add_string(out, "summary", summary.data);
	add_string(out, "fontFamily", full.font_type);
	add_string(out, "unitName", measure.name);
	add_string(out, "unit",
		   measure.unit == UNIT_NANOSECONDS ? "time"
		   : measure.unit == UNIT_BYTES	    ? "bytes"
		   : measure.unit == UNIT_OTHER	    ? "other"
						    : "count");
}

static void add_functions(const struct profile *profile, const struct painter *painter, struct buf *out)
{
	struct buf list = { 0 };
	VEC_FOR (frame, &profile->frames) {
		buf_puts(&list, list.size ? ",\n[" : "[");
		markup_add_names(&list, frame);
		buf_printf(&list, ",\"%s\",%u,", label_kind(frame->kind), painter_color(painter, frame));
		markup_add_json(&list, frame->file);
		buf_putc(&list, ',');
		markup_add_json(&list, path_basename(frame->module));
		if (frame->tid)
			buf_printf(&list, ",%u", frame->tid);
		buf_putc(&list, ']');
	}
	add_list(out, "functions", &list);
}

/*
 * The tree, parents before children, as chains of nodes: each chain ends at a node that has weight, so the nodes on
 * the way cost one number each. Fills `positions` with each node's place in that order.
 */
static void add_tree(const struct profile *profile, uint32_t *positions, struct buf *out)
{
	AUTO_FREE struct outline_node *outline = profile_outline(profile);
	struct buf frames = { 0 };
	struct buf chains = { 0 };
	uint32_t count = 0;
	uint32_t length = 0;
	uint32_t node = PROFILE_ROOT;
	do {
		const struct profile_node *own = &profile->nodes.items[node];
		positions[node] = count++;
		push_number(&frames, own->frame);
		length++;
		if (own->weight > 0 || own->before > 0 || outline[node].first_child == PROFILE_ROOT) {
			push_number(&chains, outline[node].depth + 1 - length);
			push_number(&chains, length);
			push_number(&chains, own->weight);
			push_number(&chains, own->before);
			length = 0;
		}
		node = outline_next(profile, outline, node);
	} while (node != PROFILE_ROOT);
	add_list(out, "frames", &frames);
	add_list(out, "chains", &chains);
}

static void add_strip(const struct time_strip *strip, const uint32_t *positions, struct buf *out)
{
	struct buf cells = { 0 };
	VEC_FOR (cell, &strip->cells) {
		push_number(&cells, cell->slice);
		push_number(&cells, positions[cell->node]);
		push_number(&cells, cell->weight);
	}
	buf_printf(out, ",\n\"sliceCount\":%u,\"sliceNs\":%llu", strip->slice_count,
		   (unsigned long long)strip->slice_ns);
	add_list(out, "cells", &cells);
}

static void add_runs(const struct profile *profile, const uint32_t *positions, struct buf *out)
{
	const struct time_strip *strip = &profile->strip;
	AUTO_VEC struct run_list runs = { 0 };
	struct buf list = { 0 };
	layout_runs(profile, &runs);
	VEC_FOR (run, &runs) {
		bool has_slice = strip->slice_count && run->time_ns >= strip->start_ns;
		/* A long wait is cut into slices, since a period may hold only some of it. */
		do {
			struct profile_run part = has_slice ? strip_take_part(strip, run) : *run;
			uint64_t slice = has_slice ? (part.time_ns - strip->start_ns) / strip->slice_ns : 0;
			push_number(&list, (double)slice);
			push_number(&list, positions[part.node]);
			push_number(&list, part.weight);
		} while (has_slice && run->duration_ns);
	}
	add_list(out, "runs", &list);
}

struct error *render_html(const struct profile *profile, const struct render_options *options, struct buf *out)
{
	AUTO(painter_deinit) struct painter painter = { 0 };
	AUTO_FREE uint32_t *positions = xcalloc(profile->nodes.count, sizeof(*positions));
	TRY(painter_init(&painter, options));

	markup_add_file(out, "head.html");
	buf_puts(out, "<style>\n");
	markup_add_file(out, "viewer.css");
	buf_puts(out, "</style>\n");
	markup_add_file(out, "body.html");
	buf_puts(out, "<script type=\"application/json\" id=\"profile\">{");
	add_settings(profile, options, &painter, out);
	add_functions(profile, &painter, out);
	add_tree(profile, positions, out);
	add_strip(&profile->strip, positions, out);
	add_runs(profile, positions, out);
	buf_puts(out, "}</script>\n<script>\n");
	markup_add_script(out, "main.js");
	buf_puts(out, "</script>\n");
	return NULL;
}

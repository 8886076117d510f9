/* DTrace's histograms, to the column: scripts and their readers parse them. */
#pragma once

#include "trace/output/report.h"

/* How long the bars of one chart are, and which way they point. */
struct bar_scale {
	long double total; /* The magnitude that fills the width. */
	bool has_positives;
	bool has_negatives;
	bool zooms; /* The longest bar nearly fills the width, rather than all of them together. */
	enum output_encoding encoding;
};

struct bar_scale bar_scale_of(const struct d_options *options);
void bar_scale_include(struct bar_scale *scale, int64_t value);

void histogram_add_heading(struct buf *out, const char *label, int label_width);
/* The rest of a line: the bar for `value`, and `shown` after it. */
void histogram_add_bar(struct buf *out, const struct bar_scale *scale, int64_t value, int64_t shown);

void histogram_add(struct buf *out, const struct d_options *options, const struct aggregate *aggregate,
		   const struct cell *cell);

/* For aggpack, which gives each key one line with one character for each bucket. */
bool histogram_can_pack(const struct aggregate *aggregate);
struct bucket_range histogram_packed_range(const struct aggregate *aggregate);
void histogram_add_packed_heading(struct buf *out, const struct aggregate *aggregate, struct bucket_range range,
				  int key_width);
void histogram_add_packed(struct buf *out, const struct d_options *options, const struct aggregate *aggregate,
			  struct bucket_range range, const struct cell *cell);

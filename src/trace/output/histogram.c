#include "trace/output/histogram.h"

#include <math.h>

#include "base/text.h"
#include "trace/output/field.h"

enum {
	BAR_WIDTH = 40,
	LABEL_WIDTH = 16,
	COUNT_WIDTH = 9,
	PACKED_LABEL_WIDTH = 8,

	/* Unicode's block elements, which come in eighths. */
	EIGHTHS = 8,
	LOWEST_BLOCK = 0x2581,
	FULL_BLOCK = 0x2588,
};

#define ZOOMED_SHARE 0.95

struct bar_scale bar_scale_of(const struct d_options *options)
{
	return (struct bar_scale){ .zooms = options->aggzoom, .encoding = options->encoding };
}

void bar_scale_include(struct bar_scale *scale, int64_t value)
{
	long double magnitude = fabsl((long double)value);
	scale->total = scale->zooms ? fmaxl(scale->total, magnitude * (1 / ZOOMED_SHARE)) : scale->total + magnitude;
	scale->has_positives |= value > 0;
	scale->has_negatives |= value < 0;
}

/* How much of `length` the value takes. */
static long double share(const struct bar_scale *scale, int64_t value, unsigned length)
{
	return value ? fabsl((long double)value) * length / scale->total : 0;
}

static unsigned rounded_share(const struct bar_scale *scale, int64_t value, unsigned length)
{
	return (unsigned)floorl(share(scale, value, length) + 0.5L);
}

void histogram_add_heading(struct buf *out, const char *label, int label_width)
{
	buf_printf(out, "\n%*s  ------------- Distribution ------------- %-*s\n", label_width, label, COUNT_WIDTH,
		   "count");
}

static void add_block_bar(struct buf *out, long double length)
{
	unsigned whole = (unsigned)length;
	unsigned eighths = (unsigned)((length - whole) * EIGHTHS);
	buf_putc(out, '|');
	for (unsigned i = 0; i < whole; i++)
		utf8_append(out, FULL_BLOCK);
	if (eighths)
		utf8_append(out, FULL_BLOCK + EIGHTHS - eighths);
	buf_repeat(out, ' ', BAR_WIDTH - whole - (eighths > 0));
}

/* Negative values point left from the axis, which is in the middle when there are both kinds. */
static void add_plain_bar(struct buf *out, const struct bar_scale *scale, int64_t value)
{
	unsigned left_room = !scale->has_negatives ? 0 : scale->has_positives ? BAR_WIDTH / 2 : BAR_WIDTH;
	unsigned right_room = BAR_WIDTH - left_room;
	unsigned left = value < 0 ? rounded_share(scale, value, left_room) : 0;
	unsigned right = value > 0 ? rounded_share(scale, value, right_room) : 0;
	buf_repeat(out, ' ', left_room - left);
	buf_repeat(out, '@', left);
	buf_putc(out, '|');
	buf_repeat(out, '@', right);
	buf_repeat(out, ' ', right_room - right);
}

void histogram_add_bar(struct buf *out, const struct bar_scale *scale, int64_t value, int64_t shown)
{
	if (scale->encoding == ENCODING_UTF8 && !scale->has_negatives)
		add_block_bar(out, share(scale, value, BAR_WIDTH));
	else
		add_plain_bar(out, scale, value);
	buf_putc(out, ' ');
	field_signed(out, shown, -COUNT_WIDTH);
	buf_putc(out, '\n');
}

static void add_label(struct buf *out, const struct aggregate *aggregate, uint32_t bucket, int width)
{
	size_t start = out->size;
	if (aggregate->aggregation->kind != AGGREGATE_QUANTIZE)
		buf_puts(out, bucket == 0 ? "< " : bucket == aggregate->bounds.count - 1 ? ">= " : "");
	field_signed(out, aggregate->bounds.items[bucket], 0);
	field_pad(out, start, width);
}

static struct bar_scale scale_for_cell(const struct d_options *options, const struct cell *cell)
{
	struct bar_scale scale = bar_scale_of(options);
	for (uint32_t i = 0; i < cell->length; i++)
		bar_scale_include(&scale, cell->buckets[i]);
	return scale;
}

void histogram_add(struct buf *out, const struct d_options *options, const struct aggregate *aggregate,
		   const struct cell *cell)
{
	struct bar_scale scale = scale_for_cell(options, cell);
	struct bucket_range range = cell_shown_buckets(aggregate, cell);
	histogram_add_heading(out, "value", LABEL_WIDTH);
	for (uint32_t bucket = range.first; bucket <= range.last; bucket++) {
		add_label(out, aggregate, bucket, LABEL_WIDTH);
		buf_putc(out, ' ');
		int64_t count = cell_bucket(cell, bucket);
		histogram_add_bar(out, &scale, count, count / aggregate->normal);
	}
}

bool histogram_can_pack(const struct aggregate *aggregate)
{
	return aggregate->aggregation->kind == AGGREGATE_QUANTIZE ||
	       aggregate->aggregation->kind == AGGREGATE_LQUANTIZE;
}

struct bucket_range histogram_packed_range(const struct aggregate *aggregate)
{
	uint32_t last = aggregate->bounds.count - 1;
	if (aggregate->aggregation->kind != AGGREGATE_QUANTIZE)
		return (struct bucket_range){ 0, last };

	struct bucket_range all = { last, 0 };
	VEC_FOR (cell, &aggregate->cells) {
		struct bucket_range used;
		if (!cell_used_buckets(cell, &used))
			used = (struct bucket_range){ QUANTIZE_ZERO_BUCKET, QUANTIZE_ZERO_BUCKET };
		all = (struct bucket_range){ MIN(all.first, used.first), MAX(all.last, used.last) };
	}
	bool has_margin = all.first != 0 && all.first != QUANTIZE_ZERO_BUCKET;
	return (struct bucket_range){ all.first - has_margin, MIN(all.last + 1, last) };
}

/* Of the label of a packed line's first or last bucket. */
static int packed_label_width(const struct aggregate *aggregate, uint32_t bucket)
{
	if (aggregate->aggregation->kind != AGGREGATE_QUANTIZE)
		return PACKED_LABEL_WIDTH;
	int64_t bound = aggregate->bounds.items[bucket];
	int width = bound < 0;
	for (; bound; bound /= 10)
		width++;
	return MAX(width, 4);
}

/* A quantize() line has a space between the keys and its first label. */
static int packed_first_width(const struct aggregate *aggregate, uint32_t bucket)
{
	return packed_label_width(aggregate, bucket) + (aggregate->aggregation->kind == AGGREGATE_QUANTIZE);
}

void histogram_add_packed_heading(struct buf *out, const struct aggregate *aggregate, struct bucket_range range,
				  int key_width)
{
	buf_printf(out, "\n%*s%*s .", key_width, key_width ? "key" : "", packed_first_width(aggregate, range.first),
		   "min");
	buf_repeat(out, '-', range.last - range.first + 1);
	buf_printf(out, ". %-*s | count\n", packed_label_width(aggregate, range.last), "max");
}

static bool packs_in_blocks(enum output_encoding encoding)
{
	if (encoding != ENCODING_DEFAULT)
		return encoding == ENCODING_UTF8;
	const char *terminal = getenv("TERM");
	return !terminal || !text_equal(terminal, "dumb");
}

void histogram_add_packed(struct buf *out, const struct d_options *options, const struct aggregate *aggregate,
			  struct bucket_range range, const struct cell *cell)
{
	static const char rising[] = "__xxxxXX";
	static const char falling[] = "vvvvVV";
	struct bar_scale scale = scale_for_cell(options, cell);
	bool blocks = packs_in_blocks(options->encoding);
	uint64_t total = 0;

	add_label(out, aggregate, range.first, packed_first_width(aggregate, range.first));
	buf_puts(out, " :");
	for (uint32_t bucket = range.first; bucket <= range.last; bucket++) {
		int64_t count = cell_bucket(cell, bucket);
		total += count;
		if (count == 0)
			buf_putc(out, ' ');
		else if (count < 0)
			buf_putc(out, falling[rounded_share(&scale, count, strlen(falling) - 1)]);
		else if (blocks)
			utf8_append(out, LOWEST_BLOCK + rounded_share(&scale, count, EIGHTHS - 1));
		else
			buf_putc(out, rising[rounded_share(&scale, count, strlen(rising) - 1)]);
	}
	buf_puts(out, ": ");
	add_label(out, aggregate, range.last, -packed_label_width(aggregate, range.last));
	buf_puts(out, " | ");
	field_signed(out, (int64_t)total / aggregate->normal, 0);
	buf_putc(out, '\n');
}

/* DTrace's text output, with its column widths. */
#include <math.h>

#include "base/text.h"
#include "record/recording.h"
#include "trace/output/dump.h"
#include "trace/output/field.h"
#include "trace/output/histogram.h"
#include "trace/output/layout.h"

enum {
	NUMBER_WIDTH = 16,
	TRACED_STRING_WIDTH = 33,
	KEY_STRING_WIDTH = 50,
	PACKED_STRING_WIDTH = 16,
	PROBE_WIDTH = 32,
	FLOW_WIDTH = 41,
};

struct text_state {
	bool is_past_heading;
};

static void add_probe(struct buf *out, const struct probe *probe, bool with_name)
{
	text_add_printable(out, probe->function, strlen(probe->function));
	if (with_name) {
		buf_putc(out, ':');
		text_add_printable(out, probe->name, strlen(probe->name));
	}
}

static void add_flow(struct buf *out, const struct record_heading *heading)
{
	static const char *const arrows[][2] = {
		[FLOW_NONE] = { "| ", "| " },
		[FLOW_ENTRY] = { " -> ", " => " },
		[FLOW_RETURN] = { " <- ", " <= " },
	};
	const struct probe *probe = heading->record->probe;
	buf_repeat(out, ' ', 2 * (size_t)heading->depth);
	buf_puts(out, arrows[heading->flow][text_equal(probe->provider, "syscall")]);
	add_probe(out, probe, heading->flow == FLOW_NONE);
}

static void begin_record(struct page *page, const struct record_heading *heading)
{
	struct text_state *state = page->state;
	struct buf *out = &page->stream.text;
	bool flows = page->options->flowindent;
	bool is_first = !state->is_past_heading;
	state->is_past_heading = true;
	if (page->options->quiet && !flows)
		return;
	if (is_first && flows)
		buf_printf(out, "CPU %-*s\n", FLOW_WIDTH, "FUNCTION");
	else if (is_first)
		buf_printf(out, "CPU     ID %*s\n", PROBE_WIDTH, "FUNCTION:NAME");

	field_unsigned(out, heading->record->header->cpu, 3);
	buf_putc(out, ' ');
	if (!flows) {
		field_unsigned(out, heading->record->probe->id, 6);
		buf_putc(out, ' ');
	}
	size_t start = out->size;
	if (flows)
		add_flow(out, heading);
	else
		add_probe(out, heading->record->probe, true);
	field_pad(out, start, flows ? -FLOW_WIDTH : PROBE_WIDTH);
	buf_putc(out, ' ');
}

static void end_record(struct page *page)
{
	if (!page->options->quiet)
		buf_putc(&page->stream.text, '\n');
}

static int scalar_width(const struct type *type)
{
	uint64_t size = type_size(type);
	return size == 1 ? 3 : size == 2 ? 5 : size == 4 ? 8 : NUMBER_WIDTH;
}

static void add_raw(struct buf *out, const struct value *value)
{
	/* A string is sent without the zeros after its end. */
	size_t size = MAX(value->size, type_size(value->type));
	AUTO_FREE char *bytes = xcalloc(size + 1, 1);
	memcpy(bytes, value->bytes, value->size);
	dump_bytes(out, bytes, size);
}

/* A `string_width` of 0 asks for no spaces at all around numbers and strings. */
static void add_value(struct page *page, const struct value *value, int string_width)
{
	struct pen pen = page_pen(page);
	struct buf *out = pen.out;
	size_t length;
	if (type_is_scalar(value->type)) {
		int width = string_width ? scalar_width(value->type) : 0;
		buf_repeat(out, ' ', width > 0);
		if (value_is_negative(value))
			field_signed(out, (int64_t)value->integer, width);
		else
			field_unsigned(out, value->integer, width);
	} else if (type_is_stack(value->type)) {
		pen_add_stack(&pen, value->stack, (int)page->options->stackindent, 0);
	} else if (type_is_opaque(value->type)) {
		buf_puts(out, "  ");
		field_text(out, value->name->text, strlen(value->name->text), -KEY_STRING_WIDTH);
	} else if (value->type->kind == TYPE_FLOAT) {
		buf_printf(out, string_width ? " %16Lg" : "%Lg", float_from_bytes(value->bytes, value->size));
	} else if (!page->options->rawbytes && value_is_text(value, &length)) {
		buf_repeat(out, ' ', string_width < 0 ? 2 : string_width > 0);
		pen_add_string(&pen, value->bytes, length, value->is_literal, string_width);
	} else {
		add_raw(out, value);
	}
}

static void trace(struct page *page, const struct value *value)
{
	add_value(page, value, page->options->quiet ? 0 : -TRACED_STRING_WIDTH);
}

static void tracemem(struct page *page, const char *bytes, size_t size)
{
	dump_bytes(&page->stream.text, bytes, size);
}

static void print(struct page *page, const struct value *value)
{
	dump_typed(&page->stream.text, value);
}

static void print_formatted(struct page *page, const struct print_format *format, const struct value_list *values)
{
	struct pen pen = page_pen(page);
	pen_add_formatted(&pen, format, values, NULL, NULL);
}

static void add_keys(struct page *page, const struct report *report, const struct row *row, int string_width)
{
	stream_flush_if_full(&page->stream);
	const char *key = row->key;
	VEC_FOR (type, &report->columns[0]->aggregation->keys) {
		struct value value;
		key = value_load(key, *type, &value);
		add_value(page, &value, string_width);
	}
}

static void add_plain_rows(struct page *page, const struct report *report)
{
	struct buf *out = &page->stream.text;
	VEC_FOR (row, &report->rows) {
		add_keys(page, report, row, -KEY_STRING_WIDTH);
		for (size_t column = 0; column < report->column_count; column++) {
			const struct aggregate *aggregate = report->columns[column];
			const struct cell *cell = report_cell(report, row, column);
			if (aggregate_is_histogram(aggregate)) {
				histogram_add(out, page->options, aggregate, cell);
			} else {
				buf_putc(out, ' ');
				field_signed(out, cell_number(aggregate, cell, aggregate->normal), NUMBER_WIDTH);
			}
		}
		buf_putc(out, '\n');
	}
}

static int packed_keys_width(const struct aggregate *aggregate)
{
	int width = 0;
	VEC_FOR (type, &aggregate->aggregation->keys)
		width += 1 + (type_is_scalar(*type) ? scalar_width(*type) : PACKED_STRING_WIDTH);
	return width;
}

/* agghist: one chart, with a bar for each key. */
static void add_bar_rows(struct page *page, const struct report *report)
{
	struct buf *out = &page->stream.text;
	const struct aggregate *aggregate = report->columns[0];
	struct bar_scale scale = bar_scale_of(page->options);
	VEC_FOR (cell, &aggregate->cells)
		bar_scale_include(&scale, cell_number(aggregate, cell, 1));
	scale.total = truncl(scale.total);

	int width = packed_keys_width(aggregate);
	histogram_add_heading(out, width ? "key" : "value", width ? width : NUMBER_WIDTH);
	VEC_FOR (row, &report->rows) {
		const struct cell *cell = report_cell(report, row, 0);
		add_keys(page, report, row, PACKED_STRING_WIDTH);
		buf_putc(out, ' ');
		histogram_add_bar(out, &scale, cell_number(aggregate, cell, 1),
				  cell_number(aggregate, cell, aggregate->normal));
	}
}

static void add_packed_rows(struct page *page, const struct report *report)
{
	struct buf *out = &page->stream.text;
	const struct aggregate *aggregate = report->columns[0];
	struct bucket_range range = histogram_packed_range(aggregate);
	histogram_add_packed_heading(out, aggregate, range, packed_keys_width(aggregate));
	VEC_FOR (row, &report->rows) {
		add_keys(page, report, row, PACKED_STRING_WIDTH);
		histogram_add_packed(out, page->options, aggregate, range, report_cell(report, row, 0));
	}
}

static bool has_bars(const struct aggregate *aggregate)
{
	enum aggregation_kind kind = aggregate->aggregation->kind;
	return !aggregate_is_histogram(aggregate) && kind != AGGREGATE_MIN && kind != AGGREGATE_MAX;
}

static void add_rows(struct page *page, const struct report *report)
{
	bool is_single = report->column_count == 1 && report->rows.count > 0;
	if (is_single && page->options->agghist && has_bars(report->columns[0]))
		add_bar_rows(page, report);
	else if (is_single && page->options->aggpack && histogram_can_pack(report->columns[0]))
		add_packed_rows(page, report);
	else
		add_plain_rows(page, report);
}

static void printa(struct page *page, const struct print_format *format, const struct report *report)
{
	struct pen pen = page_pen(page);
	if (!format) {
		buf_putc(pen.out, '\n');
		add_rows(page, report);
		return;
	}
	AUTO_VEC struct value_list keys = { 0 };
	VEC_FOR (row, &report->rows) {
		load_keys(report->columns[0], row->key, &keys);
		pen_add_formatted(&pen, format, &keys, report, row);
		stream_flush_if_full(&page->stream);
	}
}

static void incomplete(struct page *page, const char *losses)
{
	buf_printf(&page->stream.text, INCOMPLETE_MARK "%s\n", losses);
}

static void begin_summary(struct page *page)
{
	buf_putc(&page->stream.text, '\n');
}

const struct layout layout_text = {
	.state_size = sizeof(struct text_state),
	.begin_record = begin_record,
	.trace = trace,
	.tracemem = tracemem,
	.print = print,
	.printf = print_formatted,
	.printa = printa,
	.end_record = end_record,
	.incomplete = incomplete,
	.begin_summary = begin_summary,
	.summarize = add_rows,
};
